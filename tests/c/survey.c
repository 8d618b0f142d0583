/* Sends a small and a large message between every pair of ranks and checks them. Each rank then
 * prints its rank, its processor name and how many ranks share its memory.
 * With the argument `abort`, the last rank aborts with code 7 while the others wait for it. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { LARGE = 1 << 18 };

static int out[LARGE], in[LARGE];

static void exchange(int rank, int to, int from, int count)
{
    for (int i = 0; i < count; i++)
        out[i] = i * 64 + rank;
    MPI_Sendrecv(out, count, MPI_INT, to, 0, in, count, MPI_INT, from, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        if (in[i] != i * 64 + from)
            MPI_Abort(MPI_COMM_WORLD, 2);
}

int main(int argc, char **argv)
{
    int rank, size, sharing, length;
    char name[MPI_MAX_PROCESSOR_NAME];
    MPI_Comm node;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    for (int distance = 1; distance < size; distance++) {
        int to = (rank + distance) % size, from = (rank + size - distance) % size;
        exchange(rank, to, from, 1);
        exchange(rank, to, from, LARGE);
    }
    if (argc > 1 && strcmp(argv[1], "abort") == 0 && rank == size - 1)
        MPI_Abort(MPI_COMM_WORLD, 7);

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &sharing);
    MPI_Comm_free(&node);
    MPI_Get_processor_name(name, &length);
    printf("%d %s %d\n", rank, name, sharing);
    return MPI_Finalize();
}
