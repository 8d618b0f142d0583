/* Rank 1 stays outside MPI until rank 0's whole epoch on its window has ended. */
#include <sched.h>

#include "api.h"

int main(void) {
    volatile int *cells;
    MPI_Win win;
    begin(MPI_THREAD_SINGLE);
    OK(MPI_Win_allocate(2 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &cells, &win));
    cells[0] = cells[1] = 0;
    OK(MPI_Barrier(WORLD));
    for (int cell = 0; rank == 0 && cell < 2; cell++) {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win));
        OK(MPI_Accumulate(&(int){7}, 1, MPI_INT, 1, cell, 1, MPI_INT, MPI_SUM, win));
        OK(MPI_Win_unlock(1, win));
    }
    while (rank == 1 && cells[1] != 7) sched_yield();
    CHECK(rank != 1 || cells[0] == 7);
    OK(MPI_Win_free(&win));
    return end();
}
