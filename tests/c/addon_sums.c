/* `addon_sums orders` prints a hash of one sum under three orders of the ranks. Five ranks have
 * operands, and any others zeros. `addon_sums check` holds every reducing collective to the sum in
 * 128-bit integers, which the compiler rounds correctly. */
#include <float.h>
#include <math.h>
#include <stdint.h>

#include "api.h"

enum { MOST = 17000 };

static uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* 24 bits anywhere among 100, so that every format holds it and none holds the sum. */
static __int128 operand(int owner, int index) {
    uint64_t bits = mix(mix(owner + 1) + index);
    __int128 magnitude = (__int128)(bits & 0xffffff) << (bits >> 24 & 0xffff) % 77;
    return bits >> 63 ? -magnitude : magnitude;
}

static __int128 exact(int first, int end, int index) {
    __int128 sum = 0;
    for (int owner = first; owner < end; owner++) sum += operand(owner, index);
    return sum;
}

static void orders(void) {
    static double out[1000], in[1000];
    for (int at = 0; at < 1000; at++) out[at] = rank < 5 ? operand(rank, at) : 0;
    int keys[] = {rank, rank * 2 % size, rank * 3 % size};
    for (int order = 0; order < 3; order++) {
        MPI_Comm comm;
        OK(MPI_Comm_split(WORLD, 0, keys[order], &comm));
        OK(MPI_Allreduce(out, in, 1000, MPI_DOUBLE, MPI_SUM, comm));
        uint64_t hash = 0, bits;
        for (int at = 0; at < 1000; at++) hash = mix(hash ^ *(uint64_t *)memcpy(&bits, &in[at], 8));
        if (rank == 0) printf("%016llx\n", (unsigned long long)hash);
    }
}

/* `n` items of `type`, which are `parts` numbers each. */
#define CHECKER(name, T)                                                                           \
    static void name(MPI_Datatype type, int parts, int n, MPI_Comm inter) {                        \
        static T out[MOST], in[MOST];                                                              \
        int numbers = n * parts, counts[64], start = 0, each = n / size;                           \
        for (int at = 0; at < numbers; at++) out[at] = operand(rank, at);                          \
        OK(MPI_Allreduce(out, in, n, type, MPI_SUM, WORLD));                                       \
        HOLDS(T, numbers, 0, size, 0);                                                             \
        OK(MPI_Reduce(out, in, n, type, MPI_SUM, size / 2, WORLD));                                \
        HOLDS(T, rank == size / 2 ? numbers : 0, 0, size, 0);                                      \
        OK(MPI_Scan(out, in, n, type, MPI_SUM, WORLD));                                            \
        HOLDS(T, numbers, 0, rank + 1, 0);                                                         \
        memcpy(in, out, numbers * sizeof(T));                                                      \
        OK(MPI_Exscan(MPI_IN_PLACE, in, n, type, MPI_SUM, WORLD));                                 \
        HOLDS(T, rank > 0 ? numbers : 0, 0, rank, 0);                                              \
        OK(MPI_Reduce_scatter_block(out, in, each, type, MPI_SUM, WORLD));                         \
        HOLDS(T, each * parts, 0, size, rank * each * parts);                                      \
        for (int owner = 0; owner < size; owner++) counts[owner] = owner == 1 ? 0 : each;          \
        for (int owner = 0; owner < rank; owner++) start += counts[owner];                         \
        memcpy(in, out, numbers * sizeof(T));                                                      \
        OK(MPI_Reduce_scatter(MPI_IN_PLACE, in, counts, type, MPI_SUM, WORLD));                    \
        HOLDS(T, counts[rank] * parts, 0, size, start * parts);                                    \
        MPI_Request request;                                                                       \
        memcpy(in, out, numbers * sizeof(T));                                                      \
        OK(MPI_Iallreduce(MPI_IN_PLACE, in, n, type, MPI_SUM, WORLD, &request));                   \
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));                                                 \
        HOLDS(T, numbers, 0, size, 0);                                                             \
        if (inter == MPI_COMM_NULL) return;                                                        \
        /* Ranks 0 and 1 face the others. */                                                       \
        int low = rank < 2, first = low ? 2 : 0, end = low ? size : 2;                             \
        OK(MPI_Allreduce(out, in, n, type, MPI_SUM, inter));                                       \
        HOLDS(T, numbers, first, end, 0);                                                          \
        int root = !low ? 1 : rank == 1 ? MPI_ROOT : MPI_PROC_NULL;                                \
        OK(MPI_Reduce(out, in, n, type, MPI_SUM, root, inter));                                    \
        HOLDS(T, rank == 1 ? numbers : 0, first, end, 0);                                          \
        each = n / (2 * (size - 2)) * (low ? size - 2 : 2);                                        \
        OK(MPI_Reduce_scatter_block(out, in, each, type, MPI_SUM, inter));                         \
        HOLDS(T, each * parts, first, end, (low ? rank : rank - 2) * each * parts);                \
    }

#define HOLDS(T, numbers, first, end, start)                                                       \
    for (int at = 0; at < (numbers); at++) {                                                       \
        CHECK(in[at] == (T)exact(first, end, (start) + at));                                       \
        in[at] = NAN;                                                                              \
    }

CHECKER(floats, float)
CHECKER(doubles, double)
CHECKER(long_doubles, long double)

/* The first three ranks give these, in a type with gaps, and the others -0. */
static void edges(void) {
    double cases[][4] = {
        {DBL_MAX, DBL_MAX, -DBL_MAX, DBL_MAX},  {DBL_MAX, DBL_TRUE_MIN, -DBL_MAX, DBL_TRUE_MIN},
        {1, DBL_EPSILON / 2, DBL_TRUE_MIN, 1 + DBL_EPSILON}, {-0.0, -0.0, -0.0, -0.0},
        {INFINITY, -DBL_MAX, -DBL_MAX, INFINITY}, {INFINITY, 1, -INFINITY, NAN}, {1, -NAN, 1, NAN},
    }, out[7][2], in[7][2] = {0};
    MPI_Datatype spaced;
    MPI_Request request;
    OK(MPI_Type_create_resized(MPI_DOUBLE, 0, sizeof out[0], &spaced));
    OK(MPI_Type_commit(&spaced));
    for (int at = 0; at < 7; at++) out[at][0] = rank < 3 ? cases[at][rank] : -0.0;
    OK(MPI_Allreduce_init(out, in, 7, spaced, MPI_SUM, WORLD, MPI_INFO_NULL, &request));
    OK(MPI_Start(&request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (int at = 0; at < 7; at++) CHECK(memcmp(&in[at][0], &cases[at][3], 8) == 0 && in[at][1] == 0);
    OK(MPI_Request_free(&request));
}

int main(int argc, char **argv) {
    begin(MPI_THREAD_SINGLE);
    CHECK(argc == 2 && size <= 64);
    if (strcmp(argv[1], "orders") == 0) {
        orders();
        return MPI_Finalize();
    }
    MPI_Comm half, inter = MPI_COMM_NULL;
    if (size >= 3) {
        OK(MPI_Comm_split(WORLD, rank < 2, 0, &half));
        OK(MPI_Intercomm_create(half, 0, WORLD, rank < 2 ? 2 : 0, 0, &inter));
        edges();
    }
    int lengths[] = {0, 1, 43, 1201};
    for (int at = 0; at < 4; at++) {
        floats(MPI_FLOAT, 1, lengths[at], inter);
        floats(MPI_C_FLOAT_COMPLEX, 2, lengths[at], inter);
        doubles(MPI_DOUBLE, 1, lengths[at], inter);
        doubles(MPI_C_DOUBLE_COMPLEX, 2, lengths[at], inter);
        long_doubles(MPI_LONG_DOUBLE, 1, lengths[at], inter);
    }
    doubles(MPI_DOUBLE, 1, MOST, inter);
    return end();
}
