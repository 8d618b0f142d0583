/* Heat spreading through a square plate whose edges are kept cold, with a strip of rows per rank.
 * The start is a sine hump, for which the exact answer is known, so the program checks itself. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 240, STEPS = 2000 };
static const double PI = 3.14159265358979323846, RATE = 0.2;

typedef double row[SIDE + 2];

static double hump(int i, int j) { return sin(PI * i / (SIDE + 1)) * sin(PI * j / (SIDE + 1)); }

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int first = rank * SIDE / size, rows = (rank + 1) * SIDE / size - first;
    int above = rank > 0 ? rank - 1 : MPI_PROC_NULL, below = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;

    /* Rows 0 and rows + 1 hold the neighbours' edges. */
    row *now = calloc(rows + 2, sizeof(row)), *next = calloc(rows + 2, sizeof(row));
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= SIDE; j++) now[i][j] = hump(first + i, j);

    for (int step = 0; step < STEPS; step++) {
        MPI_Sendrecv(now[1], SIDE + 2, MPI_DOUBLE, above, 0, now[rows + 1], SIDE + 2, MPI_DOUBLE, below, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(now[rows], SIDE + 2, MPI_DOUBLE, below, 1, now[0], SIDE + 2, MPI_DOUBLE, above, 1,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 1; i <= rows; i++)
            for (int j = 1; j <= SIDE; j++)
                next[i][j] = now[i][j] + RATE * (now[i - 1][j] + now[i + 1][j] + now[i][j - 1] + now[i][j + 1] - 4 * now[i][j]);
        row *old = now;
        now = next, next = old;
    }

    double heat[2] = {0, 0};
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= SIDE; j++) heat[0] += hump(first + i, j), heat[1] += now[i][j];
    MPI_Allreduce(MPI_IN_PLACE, heat, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);

    double left = heat[1] / heat[0], exact = pow(1 - 4 * RATE * (1 - cos(PI / (SIDE + 1))), STEPS);
    if (rank == 0) printf("%d ranks: %.6f%% of the heat is left; exactly %.6f%%\n", size, 100 * left, 100 * exact);
    free(now), free(next);
    MPI_Finalize();
    return fabs(left - exact) > 1e-9;
}
