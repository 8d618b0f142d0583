/* late_rank HOW: the last rank sleeps 4 times for 100 ms, each time before the others need it.
 * HOW is allreduce, receive, poll, threads or paused; or killed or stuck, for a job that fails. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static int rank, late;
static char data[1 << 20];

static void sum_up(void) {
    MPI_Allreduce(MPI_IN_PLACE, data, 512, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static void *receive(void *tag) {
    MPI_Recv(tag ? NULL : data, tag ? 0 : sizeof data, MPI_BYTE, late, tag != NULL, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void poll_for_it(void) {
    int is_there = 0;
    while (!is_there) MPI_Iprobe(late, 0, MPI_COMM_WORLD, &is_there, MPI_STATUS_IGNORE);
}

static void step(const char *how) {
    int threads = !strcmp(how, "threads");
    pthread_t other;
    if (rank == late) usleep(100000);
    if (!threads && strcmp(how, "receive") && strcmp(how, "poll")) {
        sum_up();
    } else if (rank == late) {
        MPI_Send(data, sizeof data, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        if (threads) MPI_Send(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
    } else if (rank == 0) {
        if (!strcmp(how, "poll")) poll_for_it();
        if (threads) pthread_create(&other, NULL, receive, data);
        receive(NULL);
        if (threads) pthread_join(other, NULL);
    }
}

int main(int argc, char **argv) {
    const char *how = argv[1];
    int provided;
    MPI_Init_thread(&argc, &argv, strcmp(how, "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &late);
    late--;
    for (int i = 0; i < 4; i++) {
        if (!strcmp(how, "paused")) MPI_Pcontrol(i == 2);
        step(how);
    }
    if (!strcmp(how, "killed") || !strcmp(how, "stuck")) {
        if (rank != late) receive(NULL);
        usleep(300000);
        if (!strcmp(how, "killed")) raise(SIGKILL);
        pause();
    }
    return MPI_Finalize();
}
