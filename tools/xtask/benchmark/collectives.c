/* Collectives, on any number of ranks. A size is that of one rank's block, and the root is the last rank. */
#include "harness.h"

#define ALL_SIZES SIZES(0, 8, 200, 3000, 50000, 900000, 3600000)
#define SOME_SIZES SIZES(8, 3000, 200000)
#define BLOCK(buffer) buffer, at.count, MPI_DOUBLE
#define BLOCKS(buffer) buffer, counts, places, MPI_DOUBLE
#define SUM at.out, at.in, at.count, MPI_DOUBLE, MPI_SUM
#define ROOT (ranks - 1)

enum { MOST_RANKS = 64 };

static int counts[MOST_RANKS], places[MOST_RANKS], byte_places[MOST_RANKS];
static MPI_Datatype types[MOST_RANKS];

static void lay_out(void) {
    expect(ranks <= MOST_RANKS, 1);
    for (int i = 0; i < ranks; i++)
        counts[i] = at.count, places[i] = i * at.count, byte_places[i] = 8 * places[i], types[i] = MPI_DOUBLE;
}

static void make_ring(void) { MPI_Cart_create(WORLD, 1, &ranks, (int[]){1}, 0, &at.comm); }

static void add(void *from, void *to, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((double *)to)[i] += ((double *)from)[i];
}

static void make_op(void) { MPI_Op_create(add, 1, &at.op); }

static void barrier(void) { MPI_Barrier(WORLD); }
static void bcast(void) { MPI_Bcast(BLOCK(rank == ROOT ? at.out : at.in), ROOT, WORLD); }
static void gather(void) { MPI_Gather(BLOCK(at.out), BLOCK(at.in), ROOT, WORLD); }
static void gatherv(void) { MPI_Gatherv(BLOCK(at.out), BLOCKS(at.in), ROOT, WORLD); }
static void scatter(void) { MPI_Scatter(BLOCK(at.out), BLOCK(at.in), ROOT, WORLD); }
static void scatterv(void) { MPI_Scatterv(BLOCKS(at.out), BLOCK(at.in), ROOT, WORLD); }
static void allgather(void) { MPI_Allgather(BLOCK(at.out), BLOCK(at.in), WORLD); }
static void allgatherv(void) { MPI_Allgatherv(BLOCK(at.out), BLOCKS(at.in), WORLD); }
static void alltoall(void) { MPI_Alltoall(BLOCK(at.out), BLOCK(at.in), WORLD); }
static void alltoallv(void) { MPI_Alltoallv(BLOCKS(at.out), BLOCKS(at.in), WORLD); }
static void alltoallw(void) { MPI_Alltoallw(at.out, counts, byte_places, types, at.in, counts, byte_places, types, WORLD); }
static void reduce(void) { MPI_Reduce(SUM, ROOT, WORLD); }
static void allreduce(void) { MPI_Allreduce(SUM, WORLD); }
static void reduce_scatter(void) { MPI_Reduce_scatter(at.out, at.in, counts, MPI_DOUBLE, MPI_SUM, WORLD); }
static void reduce_scatter_block(void) { MPI_Reduce_scatter_block(SUM, WORLD); }
static void scan(void) { MPI_Scan(SUM, WORLD); }
static void exscan(void) { MPI_Exscan(SUM, WORLD); }
static void neighbor_allgather(void) { MPI_Neighbor_allgather(BLOCK(at.out), BLOCK(at.in), at.comm); }
static void neighbor_alltoall(void) { MPI_Neighbor_alltoall(BLOCK(at.out), BLOCK(at.in), at.comm); }

static void maximum_in_place(void) { MPI_Allreduce(MPI_IN_PLACE, BLOCK(at.out), MPI_MAX, WORLD); }
static void or_of_ints(void) { MPI_Allreduce(at.out, at.in, 2 * at.count, MPI_INT, MPI_BOR, WORLD); }
static void own_sum(void) { MPI_Allreduce(at.out, BLOCK(at.in), at.op, WORLD); }

/* Each call has another length, up to the point's, as with objects that a program serialises. */
static void bcast_varying(void) {
    static unsigned calls;
    MPI_Bcast(rank == ROOT ? at.out : at.in, at.count - calls++ * 7 % at.count, MPI_DOUBLE, ROOT, WORLD);
}

static void wait(void) { MPI_Wait(at.requests, MPI_STATUS_IGNORE); }
static void ibarrier(void) { MPI_Ibarrier(WORLD, at.requests), wait(); }
static void ibcast(void) { MPI_Ibcast(BLOCK(rank == ROOT ? at.out : at.in), ROOT, WORLD, at.requests), wait(); }
static void iallreduce(void) { MPI_Iallreduce(SUM, WORLD, at.requests), wait(); }
static void iallgather(void) { MPI_Iallgather(BLOCK(at.out), BLOCK(at.in), WORLD, at.requests), wait(); }
static void ialltoall(void) { MPI_Ialltoall(BLOCK(at.out), BLOCK(at.in), WORLD, at.requests), wait(); }

static void join_pair(void) { MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, peer, 0, &at.comm); }
static void inter_allreduce(void) { MPI_Allreduce(SUM, at.comm); }
static void got_peers(void) { expect_pattern(at.in, at.count, peer, 0); }

static void init_allreduce(void) {
    MPI_Allreduce_init(SUM, WORLD, MPI_INFO_NULL, at.requests);
    at.persistent_requests = 1;
}

static void init_alltoall(void) {
    MPI_Alltoall_init(BLOCK(at.out), BLOCK(at.in), WORLD, MPI_INFO_NULL, at.requests);
    at.persistent_requests = 1;
}

static void got_broadcast(void) { expect_pattern(rank == ROOT ? at.out : at.in, at.count, ROOT, 0); }
static void got_share(void) { expect_pattern(at.in, at.count, ROOT, (long)rank * at.count); }

static void got_blocks_at(long first) {
    for (long i = 0; i < ranks; i++) expect_pattern(at.in + i * at.count, at.count, i, first);
}

static void got_blocks(void) { got_blocks_at(0); }
static void got_shares(void) { got_blocks_at((long)rank * at.count); }

static void root_got_blocks(void) {
    if (rank == ROOT) got_blocks();
}

static void got_sum_of(int terms, long first) {
    for (long i = 0; terms && i < at.count; i++)
        expect(at.in[i], terms * pattern(0, first + i) + terms * (terms - 1) / 2);
}

static void got_sum(void) { got_sum_of(ranks, 0); }
static void root_got_sum(void) { got_sum_of(rank == ROOT ? ranks : 0, 0); }
static void got_summed_share(void) { got_sum_of(ranks, (long)rank * at.count); }
static void got_scan(void) { got_sum_of(rank + 1, 0); }
static void got_exscan(void) { got_sum_of(rank, 0); }
static void got_maximum(void) { expect_pattern(at.out, at.count, ranks - 1, 0); }

static void got_bits(void) {
    for (long i = 0; i < at.count; i++) {
        union { double number; long long bits; } each, all = {.bits = 0};
        for (int owner = 0; owner < ranks; owner++) each.number = pattern(owner, i), all.bits |= each.bits;
        expect(at.in[i], all.number);
    }
}

static void got_neighbors(void) {
    expect_pattern(at.in, at.count, (rank + ranks - 1) % ranks, 0);
    expect_pattern(at.in + at.count, at.count, peer, 0);
}

/* Where both neighbours are one process, libraries differ in which block lands where. */
static void got_neighbors_shares(void) {
    for (long i = 0; i < at.count; i++)
        expect(at.in[i] + at.in[at.count + i], pattern((rank + ranks - 1) % ranks, at.count + i) + pattern(peer, i));
}

const struct kind collectives[] = {
    {"barrier", NULL, barrier, NULL, NO_SIZE},
    {"bcast", NULL, bcast, got_broadcast, ALL_SIZES, FRESH | APART},
    {"bcast_varying", NULL, bcast_varying, got_broadcast, SIZES(720), APART},
    {"gather", NULL, gather, root_got_blocks, ALL_SIZES, APART},
    {"gatherv", lay_out, gatherv, root_got_blocks, SOME_SIZES, APART},
    {"scatter", NULL, scatter, got_share, ALL_SIZES, APART},
    {"scatterv", lay_out, scatterv, got_share, SOME_SIZES, APART},
    {"allgather", NULL, allgather, got_blocks, ALL_SIZES, FRESH},
    {"allgatherv", lay_out, allgatherv, got_blocks, SOME_SIZES},
    {"alltoall", NULL, alltoall, got_shares, ALL_SIZES, FRESH},
    {"alltoallv", lay_out, alltoallv, got_shares, SOME_SIZES},
    {"alltoallw", lay_out, alltoallw, got_shares, SOME_SIZES},
    {"reduce", NULL, reduce, root_got_sum, ALL_SIZES, APART},
    {"allreduce", NULL, allreduce, got_sum, ALL_SIZES, FRESH},
    {"allreduce_in_place", NULL, maximum_in_place, got_maximum, SOME_SIZES},
    {"allreduce_ints", NULL, or_of_ints, got_bits, SOME_SIZES},
    {"allreduce_own_op", make_op, own_sum, got_sum, SOME_SIZES},
    {"inter_allreduce", join_pair, inter_allreduce, got_peers, SOME_SIZES},
    {"reduce_scatter", lay_out, reduce_scatter, got_summed_share, SOME_SIZES},
    {"reduce_scatter_block", NULL, reduce_scatter_block, got_summed_share, SOME_SIZES},
    {"scan", NULL, scan, got_scan, SOME_SIZES, APART},
    {"exscan", NULL, exscan, got_exscan, SOME_SIZES, APART},
    {"neighbor_allgather", make_ring, neighbor_allgather, got_neighbors, SOME_SIZES},
    {"neighbor_alltoall", make_ring, neighbor_alltoall, got_neighbors_shares, SOME_SIZES},
    {"ibarrier", NULL, ibarrier, NULL, NO_SIZE},
    {"ibcast", NULL, ibcast, got_broadcast, SOME_SIZES},
    {"iallreduce", NULL, iallreduce, got_sum, SOME_SIZES},
    {"iallgather", NULL, iallgather, got_blocks, SOME_SIZES},
    {"ialltoall", NULL, ialltoall, got_shares, SOME_SIZES},
    {"allreduce_init", init_allreduce, start_and_wait, got_sum, SOME_SIZES},
    {"alltoall_init", init_alltoall, start_and_wait, got_shares, SOME_SIZES},
    {0},
};
