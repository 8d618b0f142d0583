/* `addon_mistakes NAME` makes one mistake with collectives, on rank 1 of three. */
#include "api.h"

static int out[16], in[16];

/* It claims to be commutative, so its result depends on the algorithm. */
static void subtract(void *lower, void *upper, int *count, MPI_Datatype *type) {
    for (int at = 0; at < *count; at++) ((int *)upper)[at] = 3 * ((int *)lower)[at] - ((int *)upper)[at];
}

int main(int argc, char **argv) {
    begin(MPI_THREAD_SINGLE);
    CHECK(argc == 2 && size == 3);
    int odd = rank == 1, counts[] = {1, 1, 1 + odd}, ones[] = {1, 1, 1}, places[] = {0, 2, 4};
    MPI_Comm other, inter;
    MPI_Request request;
#define MISTAKE(name) if (strcmp(argv[1], name) == 0)
    MISTAKE("root") MPI_Bcast(out, 1, MPI_INT, odd ? 2 : 0, WORLD);
    MISTAKE("call") odd ? MPI_Barrier(WORLD) : MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD);
    MISTAKE("form") {
        odd ? MPI_Ibarrier(WORLD, &request) : MPI_Barrier(WORLD);
        if (odd) MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MISTAKE("op") MPI_Allreduce(out, in, 1, MPI_INT, odd ? MPI_MAX : MPI_SUM, WORLD);
    MISTAKE("count") MPI_Allreduce(out, in, 2 + odd, MPI_INT, MPI_SUM, WORLD);
    MISTAKE("type") MPI_Gather(out, 1, odd ? MPI_FLOAT : MPI_INT, in, 1, MPI_INT, 0, WORLD);
    MISTAKE("block") MPI_Alltoallv(out, counts, places, MPI_INT, in, ones, places, MPI_INT, WORLD);
    MISTAKE("cut") MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD);
    MISTAKE("skip") if (!odd) MPI_Barrier(WORLD);
    MISTAKE("neighbor") {
        MPI_Cart_create(WORLD, 1, &size, ones, 0, &other);
        MPI_Neighbor_allgather(out, 1 + odd, MPI_INT, in, 1, MPI_INT, other);
    }
    MISTAKE("absent") {
        MPI_Comm_dup(WORLD, &other);
        odd ? MPI_Recv(in, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE) : MPI_Barrier(other);
    }
    MISTAKE("inter") {
        MPI_Comm_split(WORLD, rank == 2, 0, &other);
        MPI_Intercomm_create(other, 0, WORLD, rank == 2 ? 0 : 2, 0, &inter);
        MPI_Bcast(out, 1, MPI_INT, rank == 2 ? 0 : MPI_ROOT, inter);
    }
    MISTAKE("result") {
        MPI_Op op;
        MPI_Op_create(subtract, 1, &op);
        for (int at = 0; at < 9; at++) out[at] = 10 * rank * rank + at;
        MPI_Allreduce(out, in, 9, MPI_INT, op, WORLD);
    }
    return end();
}
