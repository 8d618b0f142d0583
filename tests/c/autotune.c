/* autotune forms|sums|brief|unequal STEPS: what `--autotune` is tried on. */
#include "api.h"
#include "repeats.h"

/* Sums of doubles that round differently in each order, between sums of as many bytes of integers. */
static void sums(int steps) {
    double mine[64], first[64], sum[64];
    long counts[64] = {0};
    for (int i = 0; i < 64; i++) mine[i] = 1.0 / (3 + 7 * rank + i) * (rank % 2 ? 1e3 : -1);
    for (int step = 0; step < steps; step++) {
        OK(MPI_Allreduce(mine, step == 0 ? first : sum, 64, MPI_DOUBLE, MPI_SUM, WORLD));
        CHECK(step == 0 || memcmp(first, sum, sizeof sum) == 0);
        OK(MPI_Allreduce(MPI_IN_PLACE, counts, 64, MPI_LONG, MPI_SUM, WORLD));
    }
}

/* Communicators too short-lived for a race, whose ranks have each seen different ones before. */
static void brief(int steps) {
    for (int step = 0; step < steps; step++) {
        MPI_Comm pair;
        int together = step % 2 ? rank / 2 : (rank + 1) % size / 2;
        OK(MPI_Comm_split(WORLD, together, rank, &pair));
        for (int call = 0, one = 1, two; call < (together == 0 ? 40 : 2); call++) {
            OK(MPI_Allreduce(&one, &two, 1, MPI_INT, MPI_SUM, pair));
            CHECK(two == 2);
        }
        OK(MPI_Comm_free(&pair));
    }
}

/* One broadcast is longer on the other ranks than at its root, which passes without `--autotune`. */
static void unequal(int steps) {
    static int words[4000];
    for (int step = 0; step < steps; step++)
        MPI_Bcast(words, step == 20 && rank > 0 ? 4000 : 4, MPI_INT, 0, WORLD);
}

int main(int argc, char **argv) {
    begin(MPI_THREAD_SINGLE);
    CHECK(argc == 3);
    if (strcmp(argv[1], "forms") == 0) repeat_collectives(WORLD, atoi(argv[2]));
    if (strcmp(argv[1], "sums") == 0) sums(atoi(argv[2]));
    if (strcmp(argv[1], "brief") == 0) brief(atoi(argv[2]));
    if (strcmp(argv[1], "unequal") == 0) unequal(atoi(argv[2]));
    return end();
}
