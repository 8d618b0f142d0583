/* allreduces CALLS BYTES...: that many checked allreduces at each size. Prints each size's time. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size, wrong = 0, calls = atoi(argv[1]);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int next = 2; next < argc; next++) {
        int bytes = atoi(argv[next]), count = bytes / sizeof(int);
        int *mine = calloc(count, sizeof(int)), *sum = calloc(count, sizeof(int));
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int call = 0; call < calls; call++) {
            mine[count - 1] = call;
            MPI_Allreduce(mine, sum, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            wrong |= sum[count - 1] != size * call;
        }
        if (rank == 0) printf("%d bytes: %g s\n", bytes, (MPI_Wtime() - start) / calls);
        free(mine);
        free(sum);
    }
    MPI_Finalize();
    return wrong;
}
