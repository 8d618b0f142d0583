#include <mpi.h>
#include <stdio.h>

int main(void) {
    int ranks;
    MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    printf("%d ranks\n", ranks);
    return MPI_Finalize();
}
