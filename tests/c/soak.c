/* soak SEED ROUNDS [HARDSHIP]: mixed traffic that checks every result. All ranks draw the same
   random numbers. Rank 0 prints a line for each round, and then "ok". */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api.h"
#include "forbid.h"
#include "repeats.h"

enum { MOST = 1 << 17, BURST = 8 };

static unsigned long long state;
static int *out, *in;

static int below(int bound) {
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int)((state >> 33) % (unsigned)bound);
}

/* Every order of magnitude is as likely as any other. */
static int some_count(int most) { return 1 + below(1 + ((most - 1) >> below(18))); }

static int value(int owner, int salt, int index) { return owner * 1000003 + salt + index % 4099; }

static void fill(int *words, int count, int owner, int salt) {
    for (int i = 0; i < count; i++) words[i] = value(owner, salt, i);
}

static int holds(const int *words, int count, int owner, int salt) {
    for (int i = 0; i < count; i++)
        if (words[i] != value(owner, salt, i)) return 0;
    return 1;
}

static void messages(int salt) {
    int shift = below(size), to = (rank + shift) % size, from = (rank + size - shift) % size;
    int counts[BURST], wild = below(2);
    MPI_Request sends[BURST];
    for (int i = 0; i < BURST; i++) {
        int *words = out + i * (MOST / BURST);
        fill(words, counts[i] = some_count(MOST / BURST), rank, salt + i);
        OK((below(4) ? MPI_Isend : MPI_Issend)(words, counts[i], MPI_INT, to, salt, WORLD, &sends[i]));
    }
    for (int i = 0, count; i < BURST; i++) {
        MPI_Status status;
        OK(MPI_Recv(in, MOST, MPI_INT, wild ? MPI_ANY_SOURCE : from, salt, WORLD, &status));
        OK(MPI_Get_count(&status, MPI_INT, &count));
        CHECK(status.MPI_SOURCE == from && count == counts[i] && holds(in, count, from, salt + i));
    }
    OK(MPI_Waitall(BURST, sends, MPI_STATUSES_IGNORE));
}

static void gaps(int salt) {
    int count = some_count(MOST / 2);
    MPI_Datatype every_other;
    OK(MPI_Type_vector(count, 1, 2, MPI_INT, &every_other));
    OK(MPI_Type_commit(&every_other));
    for (int i = 0; i < count; i++) out[2 * i] = value(rank, salt, i);
    OK(MPI_Sendrecv(out, 1, every_other, right, salt, in, count, MPI_INT, left, salt, WORLD, MPI_STATUS_IGNORE));
    CHECK(holds(in, count, left, salt));
    OK(MPI_Type_free(&every_other));
}

static void collectives(int salt) {
    int count = some_count(MOST), root = below(size), each = some_count(MOST / size);
    MPI_Request request;
    fill(out, count, rank, salt);
    OK(MPI_Iallreduce(out, in, count, MPI_INT, MPI_MAX, WORLD, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(holds(in, count, size - 1, salt));
    OK(MPI_Bcast(out, count, MPI_INT, root, WORLD));
    CHECK(holds(out, count, root, salt));
    for (int peer = 0; peer < size; peer++) fill(out + peer * each, each, rank, salt + peer);
    OK(MPI_Alltoall(out, each, MPI_INT, in, each, MPI_INT, WORLD));
    for (int peer = 0; peer < size; peer++) CHECK(holds(in + peer * each, each, peer, salt + rank));
}

static void communicators(int salt) {
    int colours = 1 + below(3), sum, expected = 0;
    MPI_Comm part;
    OK(MPI_Comm_split(WORLD, rank % colours, salt - rank, &part));
    OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, part));
    for (int peer = rank % colours; peer < size; peer += colours) expected += peer;
    CHECK(sum == expected);
    OK(MPI_Comm_free(&part));
}

static void windows(int salt) {
    int count = some_count(MOST), one = 1, *words;
    MPI_Win win;
    OK(MPI_Win_allocate((count + 1) * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &words, &win));
    words[count] = 0;
    fill(out, count, rank, salt);
    OK(MPI_Win_fence(0, win));
    OK(MPI_Put(out, count, MPI_INT, right, 0, count, MPI_INT, win));
    OK(MPI_Accumulate(&one, 1, MPI_INT, 0, count, 1, MPI_INT, MPI_SUM, win));
    OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    CHECK(holds(words, count, left, salt) && words[count] == (rank == 0 ? size : 0));
    OK(MPI_Barrier(WORLD));
    OK(MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win));
    OK(MPI_Get(in, count, MPI_INT, right, 0, count, MPI_INT, win));
    OK(MPI_Win_unlock(right, win));
    CHECK(holds(in, count, rank, salt));
    OK(MPI_Win_free(&win));
}

static void files(int salt) {
    int count = some_count(MOST / 8), mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_File file;
    fill(out, count, rank, salt);
    OK(MPI_File_open(WORLD, "soak.dat", mode, MPI_INFO_NULL, &file));
    OK(MPI_File_set_atomicity(file, 1));
    OK(MPI_File_write_ordered(file, out, count, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(WORLD));
    OK(MPI_File_read_at_all(file, left * count * sizeof(int), in, count, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(holds(in, count, left, salt));
    OK(MPI_File_close(&file));
}

static volatile sig_atomic_t interruptions;

static void count_interruption(int signal) { interruptions += signal == SIGALRM; }

/* Without SA_RESTART, so that every system call that can fail with EINTR does. */
static void interrupt_often(void) {
    struct sigaction action = {.sa_handler = count_interruption};
    struct itimerval often = {{0, 500}, {0, 500}};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0 && setitimer(ITIMER_REAL, &often, NULL) == 0);
}

/* The child scribbles on its copy of the buffers, and leaves through the exit handlers. */
static void fork_a_child(void) {
    int status;
    pid_t child = fork();
    if (child == 0) exit(memset(out, 0, MOST * sizeof *out) == NULL);
    while (waitpid(child, &status, 0) < 0) CHECK(errno == EINTR);
    CHECK(status == 0);
}

int main(int argc, char **argv) {
    void (*const kinds[])(int) = {messages, gaps, collectives, communicators, windows, files};
    const char *hardship = argc > 3 ? argv[3] : "";
    int restless = strcmp(hardship, "signals-and-forks") == 0;
    if (restless) interrupt_often();
    if (strcmp(hardship, "no-shared-memory") == 0) forbid(SYS_memfd_create);
    if (strcmp(hardship, "container") == 0)
        forbid(SYS_process_vm_readv), forbid(SYS_process_vm_writev), forbid(SYS_membarrier);

    state = strtoull(argv[1], NULL, 10);
    out = malloc(MOST * sizeof *out), in = malloc(MOST * sizeof *in);
    CHECK(out && in);
    begin(below(4) ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE);
    for (int round = 0, first = below(6); round < atoi(argv[2]); round++) {
        kinds[round < 6 ? (first + round) % 6 : below(6)](round * 16);
        if (strcmp(hardship, "repeats") == 0) repeat_collectives(WORLD, 24);
        if (rank == 0) printf("round %d\n", round), fflush(stdout);
        if (restless) fork_a_child();
    }
    CHECK(!restless || interruptions > 0);
    free(out), free(in);
    return end();
}
