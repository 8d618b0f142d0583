/* Sums the ranks a few times, checks the result, and makes no other collective call. */
#include <mpi.h>

enum { COUNT = 64, CALLS = 3 };

int main(int argc, char **argv)
{
    int rank, size, mine[COUNT], sum[COUNT], wrong = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int call = 0; call < CALLS; call++) {
        for (int i = 0; i < COUNT; i++)
            mine[i] = rank + i + call;
        MPI_Allreduce(mine, sum, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        for (int i = 0; i < COUNT; i++)
            wrong |= sum[i] != size * (size - 1) / 2 + size * (i + call);
    }
    MPI_Finalize();
    return wrong;
}
