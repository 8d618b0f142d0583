/* Rank 0 has 500 receives under way for the 100 ms that rank 1 sleeps. */
#include <mpi.h>
#include <unistd.h>

#define COUNT 500

int main(int argc, char **argv) {
    MPI_Request requests[COUNT];
    int rank, values[COUNT];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        for (int i = 0; i < COUNT; i++) MPI_Irecv(&values[i], 1, MPI_INT, 1, i, MPI_COMM_WORLD, &requests[i]);
        MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    } else {
        usleep(100000);
        for (int i = 0; i < COUNT; i++) MPI_Send(&i, 1, MPI_INT, 0, i, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
