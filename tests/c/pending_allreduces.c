/* Each rank has as many nonblocking allreduces under way as the argument says. Rank 0 prints "ok". */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, size, count = atoi(argv[1]);
    int *sums = malloc(count * sizeof *sums);
    MPI_Request *requests = malloc(count * sizeof *requests);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    /* No call of one rank can end before the next rank has started its own. */
    if (rank > 0) {
        MPI_Recv(NULL, 0, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        /* So late that the rank before asks, of each call, whether the two disagree on it. */
        sleep(1);
    }
    for (int i = 0; i < count; i++) {
        sums[i] = i;
        MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[i]);
    }
    if (rank + 1 < size)
        MPI_Send(NULL, 0, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++)
        if (sums[i] != i * size)
            MPI_Abort(MPI_COMM_WORLD, 2);
    if (rank == 0)
        puts("ok");
    free(sums);
    free(requests);
    return MPI_Finalize();
}
