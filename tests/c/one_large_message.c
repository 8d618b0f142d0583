/* Rank 0 sends 8 MiB to rank 1, which checks them. */
#include <mpi.h>

enum { COUNT = 2 << 20 };
static int data[COUNT];

int main(int argc, char **argv) {
    int rank, wrong = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        for (int i = 0; i < COUNT; i++) data[i] = i;
        MPI_Send(data, COUNT, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else if (rank == 1) {
        MPI_Recv(data, COUNT, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < COUNT; i++) wrong |= data[i] != i;
    }
    MPI_Finalize();
    return wrong;
}
