/* Prints lines without flushing them, and then fails in the way that its argument names. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "api.h"

static pthread_barrier_t held;

static void *hold_streams(void *unused) {
    flockfile(stdin);
    flockfile(stdout);
    flockfile(stderr);
    pthread_barrier_wait(&held);
    for (;;) pause();
    return unused;
}

static void give_up(int signal) {
    (void)signal;
    MPI_Abort(WORLD, 3);
}

int main(int argc, char **argv) {
    const char *scene = argv[argc - 1];
    MPI_Comm other;
    printf("before %s\n", getenv("PMI_RANK"));
    begin(MPI_THREAD_MULTIPLE);
    printf("after %d\n", rank);
    OK(MPI_Barrier(WORLD));
    if (!strcmp(scene, "child")) {
        OK(MPI_Comm_get_parent(&other));
        for (int line = 0; line < 20000; line++) puts("child");
        OK(MPI_Barrier(other));
    } else if (rank != 0 || !strcmp(scene, "hang")) {
    } else if (!strcmp(scene, "kill")) {
        raise(SIGKILL);
    } else if (!strcmp(scene, "runtime-held")) {
        /* The handler runs inside a call, which holds the library's lock. */
        int room[4], position = 0;
        void *unreadable = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        signal(SIGSEGV, give_up);
        MPI_Pack(unreadable, 4, MPI_INT, room, sizeof room, &position, WORLD);
    } else {
        if (!strcmp(scene, "streams-held")) {
            pthread_t holder;
            pthread_barrier_init(&held, NULL, 2);
            pthread_create(&holder, NULL, hold_streams, NULL);
            pthread_barrier_wait(&held);
        } else if (!strcmp(scene, "spawn")) {
            char *words[] = {"child", NULL};
            OK(MPI_Comm_spawn(argv[0], words, 1, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE));
            OK(MPI_Barrier(other));
        }
        MPI_Abort(WORLD, 3);
    }
    for (;;) pause();
}
