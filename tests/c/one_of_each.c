/* An allreduce, a put and a collective write, each checked, and a grid. Rank 0 prints "ok". */
#include <mpi.h>
#include <stdio.h>

static void require(int holds)
{
    if (!holds)
        MPI_Abort(MPI_COMM_WORLD, 2);
}

int main(void)
{
    int rank, size, sum, stored, *cell;
    MPI_Comm grid;
    MPI_Win window;
    MPI_File file;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int next = (rank + 1) % size;

    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    require(sum == size * (size - 1) / 2);

    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&next, 1, MPI_INT, next, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    require(*cell == rank);
    MPI_Win_free(&window);

    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "ranks", MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, rank * sizeof(int), &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
    MPI_File_read_at(file, next * sizeof(int), &stored, 1, MPI_INT, MPI_STATUS_IGNORE);
    require(stored == next);
    MPI_File_close(&file);

    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &(int){0}, 1, &grid);
    MPI_Comm_free(&grid);

    if (rank == 0)
        puts("ok");
    return MPI_Finalize();
}
