/* After MPI_Win_complete and a barrier, one MPI_Win_test sees the end of a window's first epoch. */
#include <mpi.h>
#include <stdio.h>

int main(void) {
    int rank, other, word = 0, has_ended = 0;
    MPI_Group world, partner;
    MPI_Win window;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    other = 1 - rank;
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_get_group(window, &world);
    MPI_Group_incl(world, 1, &other, &partner);
    if (rank == 0) MPI_Win_start(partner, 0, window);
    else MPI_Win_post(partner, 0, window), MPI_Win_test(window, &has_ended);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) MPI_Win_complete(window);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        MPI_Win_test(window, &has_ended);
        puts(has_ended ? "ok" : "the epoch is still open");
        if (!has_ended) MPI_Win_wait(window);
    }
    MPI_Group_free(&partner);
    MPI_Group_free(&world);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
