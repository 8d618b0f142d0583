/* Every rank exchanges short, long and scattered messages with every rank, and checks them. Rank 0
 * prints `ok`, the job's size, its number of nodes, and whether any rank listens on a TCP port. */
#include <mpi.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

enum { LONGEST = 300000 };

static int listeners(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++) {
        int accepts = 0;
        struct sockaddr_storage address;
        socklen_t size = sizeof accepts, address_size = sizeof address;
        if (!getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &accepts, &size) && accepts
            && !getsockname(fd, (struct sockaddr *)&address, &address_size)
            && address.ss_family != AF_UNIX)
            count++;
    }
    return count;
}

/* Sends `count` numbers from every `stride`th place, and receives as many in a row. */
static void exchange(int rank, int to, int from, int count, int stride)
{
    static int out[2 * LONGEST], in[LONGEST];
    MPI_Datatype spread;
    MPI_Type_vector(count, 1, stride, MPI_INT, &spread);
    MPI_Type_commit(&spread);
    for (int i = 0; i < count; i++)
        out[i * stride] = i * 31 + rank;
    MPI_Sendrecv(out, 1, spread, to, 0, in, count, MPI_INT, from, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Type_free(&spread);
    for (int i = 0; i < count; i++)
        if (in[i] != i * 31 + from) {
            fprintf(stderr, "item %d of %d from rank %d is wrong\n", i, count, from);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
}

int main(void)
{
    int rank, size, node_rank;
    int inherited = listeners(); /* Hydra leaves its own open. */
    MPI_Comm node;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 0; step < size; step++)
        for (int count = 3; count <= LONGEST; count *= 10)
            for (int stride = 1; stride <= 2; stride++)
                exchange(rank, (rank + step) % size, (rank - step + size) % size, count, stride);

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &node_rank);
    MPI_Comm_free(&node);
    int mine[2] = {node_rank == 0, listeners() - inherited}, sums[2];
    MPI_Reduce(mine, sums, 2, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("ok ranks=%d nodes=%d %s\n", size, sums[0], sums[1] ? "listening" : "closed");
    MPI_Finalize();
}
