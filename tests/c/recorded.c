/* Programs to record. `halo` and `transpose` print their seconds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { WORDS = 1 << 15, STEPS = 10, MOST_RANKS = 8 };

static int rank, size, left, right;
static double out[MOST_RANKS * WORDS], in[MOST_RANKS * WORDS];

/* Uses so much processor time. */
static void compute(double milliseconds) {
    for (clock_t start = clock(); clock() - start < milliseconds * CLOCKS_PER_SEC / 1000;) {}
}

static void halo(void) {
    for (int step = 0; step < STEPS; step++) {
        MPI_Request requests[4];
        MPI_Irecv(in, WORDS, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(in + WORDS, WORDS, MPI_DOUBLE, right, 1, MPI_COMM_WORLD, &requests[1]);
        MPI_Isend(out, WORDS, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, &requests[2]);
        MPI_Isend(out, WORDS, MPI_DOUBLE, left, 1, MPI_COMM_WORLD, &requests[3]);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        compute(1);
        MPI_Allreduce(out, in, WORDS, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
}

static void transpose(void) {
    for (int step = 0; step < 3 * STEPS; step++) {
        compute(1);
        MPI_Alltoall(out, WORDS / 2, MPI_DOUBLE, in, WORDS / 2, MPI_DOUBLE, MPI_COMM_WORLD);
    }
}

/* Rank 0 computes for 30 ms and sleeps, while the others wait by testing. Then they compute for 20. */
static void uneven(void) {
    MPI_Request request;
    if (rank == 0) compute(30), usleep(100000);
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (rank > 0) compute(20);
}

/* Each rank sends rank 0 one megabyte in all, in every way that there is. */
static void messages(void) {
    enum { PART = 125000 };
    MPI_Request request, cancelled;
    MPI_Message message;
    MPI_Status status;
    MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, &cancelled);
    if (rank > 0) {
        static char room[PART + MPI_BSEND_OVERHEAD];
        void *detached;
        int bytes;
        MPI_Send(out, PART, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
        MPI_Ssend(out, PART, MPI_BYTE, 0, 2, MPI_COMM_WORLD);
        MPI_Buffer_attach(room, sizeof room);
        MPI_Bsend(out, PART, MPI_BYTE, 0, 3, MPI_COMM_WORLD);
        MPI_Buffer_detach(&detached, &bytes);
        MPI_Isend(out, PART, MPI_BYTE, 0, 4, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
        MPI_Send_init(out, PART, MPI_BYTE, 0, 5, MPI_COMM_WORLD, &request);
        for (int start = 0; start < 4; start++) MPI_Start(&request), MPI_Wait(&request, &status);
        MPI_Request_free(&request);
    }
    for (int sender = 1; rank == 0 && sender < size; sender++) {
        MPI_Recv(in, PART, MPI_BYTE, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &status);
        int from = status.MPI_SOURCE;
        MPI_Probe(from, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        MPI_Recv(in, PART, MPI_BYTE, from, status.MPI_TAG, MPI_COMM_WORLD, &status);
        MPI_Mprobe(from, MPI_ANY_TAG, MPI_COMM_WORLD, &message, &status);
        MPI_Mrecv(in, PART, MPI_BYTE, &message, &status);
        MPI_Recv_init(in, PART, MPI_BYTE, from, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
        for (int start = 0, index; start < 5; start++)
            MPI_Start(&request), MPI_Waitany(1, &request, &index, &status);
        MPI_Request_free(&request);
    }
    MPI_Cancel(&cancelled);
    MPI_Wait(&cancelled, &status);
}

static void keep_left(void *first, void *second, int *count, MPI_Datatype *type) {
    memcpy(second, first, *count * 3 * sizeof(double));
}

static void collectives(void) {
    int counts[MOST_RANKS], own[MOST_RANKS], places[MOST_RANKS], periodic = 1;
    MPI_Comm half, inter, ring;
    MPI_Request requests[2];
    MPI_Datatype triple;
    MPI_Op ordered;
    for (int other = 0; other < size; other++)
        counts[other] = other, own[other] = rank, places[other] = other * size;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, size - 1 - rank % 2, 0, &inter);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, 0, &ring);
    MPI_Type_contiguous(3, MPI_DOUBLE, &triple);
    MPI_Type_commit(&triple);
    MPI_Op_create(keep_left, 0, &ordered);

    MPI_Allreduce(MPI_IN_PLACE, in, 7, triple, ordered, half);
    MPI_Bcast(in, 9, MPI_INT, rank % 2 ? 0 : rank == size - 2 ? MPI_ROOT : MPI_PROC_NULL, inter);
    MPI_Gatherv(out, rank, MPI_INT, in, counts, places, MPI_INT, 1, MPI_COMM_WORLD);
    MPI_Scatter(out, 2, MPI_INT, rank ? (void *)in : MPI_IN_PLACE, 2, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Alltoallv(out, counts, places, MPI_INT, in, own, places, MPI_INT, MPI_COMM_WORLD);
    MPI_Reduce_scatter(MPI_IN_PLACE, in, counts, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    MPI_Exscan(MPI_IN_PLACE, in, 3, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Neighbor_alltoall(out, 5, MPI_INT, in, 5, MPI_INT, ring);
    MPI_Barrier_init(MPI_COMM_WORLD, MPI_INFO_NULL, &requests[rank % 2]);
    MPI_Allgather_init(out, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1 - rank % 2]);
    for (int start = 0; start < 2; start++)
        MPI_Startall(2, requests), MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* Rank 1 computes for 30 ms, and only then can rank 0 do so. */
static void relay(void) {
    MPI_Request request;
    if (rank == 1) compute(30), MPI_Send(out, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
    if (rank != 0) return;
    MPI_Irecv(in, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, &request);
    for (int done = 0; !done;) MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    compute(30);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void window(void) {
    MPI_Win window;
    MPI_Win_create(in, sizeof in, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, 1, MPI_DOUBLE, right, 0, 1, MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc != 2 || size > MOST_RANKS) MPI_Abort(MPI_COMM_WORLD, 2);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    if (!strcmp(argv[1], "halo")) halo();
    if (!strcmp(argv[1], "transpose")) transpose();
    if (!strcmp(argv[1], "uneven")) uneven();
    if (!strcmp(argv[1], "messages")) messages();
    if (!strcmp(argv[1], "collectives")) collectives();
    if (!strcmp(argv[1], "relay")) relay();
    if (!strcmp(argv[1], "window")) window();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) printf("%f\n", MPI_Wtime() - start);
    MPI_Finalize();
}
