/* For SimGrid: prints the simulated seconds of OPERATION at each SIZE, from a common start until the
 * last rank ends. A size is that of `mortise simulate`. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* No call takes this long, so all ranks are idle at each multiple of it. */
enum { PERIOD = 10 };

static void sleep_until(double moment) {
    double left = moment - MPI_Wtime();
    struct timespec span = {(time_t)left, (long)((left - (time_t)left) * 1e9)};
    nanosleep(&span, NULL);
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int at = 2; at < argc; at++) {
        int count = atoi(argv[at]) / sizeof(int);
        int *in = SMPI_SHARED_MALLOC(count * sizeof(int));
        int *out = SMPI_SHARED_MALLOC(count * sizeof(int));
        double start = 2 * at * PERIOD, took, longest;
        sleep_until(start);
        if (!strcmp(argv[1], "allreduce"))
            MPI_Allreduce(in, out, count, MPI_INT, MPI_BOR, MPI_COMM_WORLD);
        else if (!strcmp(argv[1], "bcast"))
            MPI_Bcast(out, count, MPI_INT, 0, MPI_COMM_WORLD);
        else
            MPI_Alltoall(in, count / ranks, MPI_INT, out, count / ranks, MPI_INT, MPI_COMM_WORLD);
        took = MPI_Wtime() - start;
        sleep_until(start + PERIOD);
        MPI_Reduce(&took, &longest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
        if (rank == 0) printf("%.9f\n", longest);
        SMPI_SHARED_FREE(in);
        SMPI_SHARED_FREE(out);
    }
    MPI_Finalize();
}
