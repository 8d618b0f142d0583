/* Repeats one small operation, for `cargo xtask instructions`. Only `counted` is counted, on rank 0.
 * Before each call it lets the peer go first, so that the count need include no waiting. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { BURST = 16 };

static int rank;
static double out = 1, in;
static MPI_Win window;

static void nothing(void) {}
static void send(void) { MPI_Send(&out, 1, MPI_DOUBLE, 1 - rank, 0, WORLD); }
static void receive(void) { MPI_Recv(&in, 1, MPI_DOUBLE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE); }
static void barrier(void) { MPI_Barrier(WORLD); }
static void allreduce(void) { MPI_Allreduce(&out, &in, 1, MPI_DOUBLE, MPI_SUM, WORLD); }

static void receive_and_wait(void) {
    MPI_Request request;
    MPI_Irecv(&in, 1, MPI_DOUBLE, 1 - rank, 0, WORLD, &request);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
}

static void put(void) {
    MPI_Put(&out, 1, MPI_DOUBLE, 1, 0, 1, MPI_DOUBLE, window);
    MPI_Win_flush(1, window);
}

static void fetch_and_add(void) {
    MPI_Fetch_and_op(&out, &in, MPI_DOUBLE, 1, 0, MPI_SUM, window);
    MPI_Win_flush(1, window);
}

static void compare_and_swap(void) {
    static long one = 1, old;
    MPI_Compare_and_swap(&one, &one, &old, MPI_LONG, 1, 0, window);
    MPI_Win_flush(1, window);
}

static void get(void) {
    MPI_Get(&in, 1, MPI_DOUBLE, 1, 0, 1, MPI_DOUBLE, window);
    MPI_Win_flush(1, window);
}

static void probe(void) {
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &found, MPI_STATUS_IGNORE);
}

static void bcast(void) { MPI_Bcast(&out, 1, MPI_DOUBLE, 1, WORLD); }

static void send_burst(void) {
    MPI_Request requests[BURST];
    for (int i = 0; i < BURST; i++) MPI_Isend(&out, 1, MPI_DOUBLE, 1 - rank, 0, WORLD, &requests[i]);
    MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
}

static void receive_burst(void) {
    MPI_Request requests[BURST];
    double all[BURST];
    for (int i = 0; i < BURST; i++) MPI_Irecv(&all[i], 1, MPI_DOUBLE, 1 - rank, 0, WORLD, &requests[i]);
    MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
}

/* These wait to be asked, so that no message is there before its turn and becomes unexpected. */
static void send_on_demand(void) { receive(), send(); }
static void send_burst_on_demand(void) { receive(), send_burst(); }

static const struct operation {
    const char *name;
    void (*own)(void), (*peer)(void), (*uncounted)(void);
} operations[] = {
    {"send", send, receive, nothing},
    {"recv", receive, send_on_demand, send},
    {"irecv+waitall", receive_and_wait, send_on_demand, send},
    {"isend-burst", send_burst, receive_burst, nothing},
    {"irecv-burst", receive_burst, send_burst_on_demand, send},
    {"iprobe", probe, nothing, nothing},
    {"barrier", barrier, barrier, nothing},
    {"bcast", bcast, bcast, nothing},
    {"allreduce", allreduce, allreduce, nothing},
    {"put+flush", put, nothing, nothing},
    {"get+flush", get, nothing, nothing},
    {"fetch_and_op+flush", fetch_and_add, nothing, nothing},
    {"compare_and_swap+flush", compare_and_swap, nothing, nothing},
};

__attribute__((noinline)) void counted(const struct operation *operation) {
    operation->own();
    __asm__ volatile("");
}

int main(int argc, char **argv) {
    const struct operation *operation = NULL;
    for (size_t i = 0; argc == 4 && i < sizeof operations / sizeof *operations; i++)
        if (strcmp(operations[i].name, argv[1]) == 0) operation = &operations[i];
    if (!operation) return fputs("usage: instructions OPERATION CALLS single|multiple\n", stderr), 2;

    double *exposed;
    int provided;
    MPI_Init_thread(NULL, NULL, strcmp(argv[3], "multiple") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Win_allocate(sizeof out, sizeof out, MPI_INFO_NULL, WORLD, &exposed, &window);
    MPI_Win_lock_all(0, window);
    /* Rings and segments are made on first use. */
    for (int i = 0; i < 100; i++) {
        if (rank == 0) operation->uncounted(), operation->own();
        else operation->peer();
    }
    for (int i = atoi(argv[2]); i > 0; i--) {
        if (rank == 0) operation->uncounted(), usleep(1000), counted(operation);
        else operation->peer();
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
