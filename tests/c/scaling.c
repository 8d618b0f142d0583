/* Allreduces and exchanges with both neighbours, then prints the private and the mapped shared
 * memory, in KiB, of the rank with the most of both. */
#include <mpi.h>
#include <stdio.h>

enum { ROUNDS = 20, HALO = 128 };

static long private_kib(void)
{
    char line[256];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        sscanf(line, "RssAnon: %ld", &kib);
    fclose(status);
    return kib;
}

/* Whole mappings count, touched or not. */
static long shared_kib(void)
{
    char permissions[5];
    unsigned long start, end, bytes = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fscanf(maps, "%lx-%lx %4s%*[^\n]", &start, &end, permissions) == 3)
        if (permissions[3] == 's')
            bytes += end - start;
    fclose(maps);
    return bytes / 1024;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    for (int round = 0; round < ROUNDS; round++) {
        long own = rank + round, sum;
        MPI_Allreduce(&own, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        if (sum != (long)size * (size - 1) / 2 + (long)size * round)
            MPI_Abort(MPI_COMM_WORLD, 2);
        for (int step = -1; step <= 1; step += 2) {
            int to = (rank + size + step) % size, from = (rank + size - step) % size;
            long out[HALO] = {[HALO - 1] = own}, in[HALO];
            MPI_Sendrecv(out, HALO, MPI_LONG, to, 0, in, HALO, MPI_LONG, from, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
            if (in[HALO - 1] != from + round)
                MPI_Abort(MPI_COMM_WORLD, 3);
        }
    }

    long shared = shared_kib();
    struct { long total; int shared; } own = {private_kib() + shared, (int)shared}, most;
    MPI_Reduce(&own, &most, 1, MPI_LONG_INT, MPI_MAXLOC, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%ld %d\n", most.total - most.shared, most.shared);
    return MPI_Finalize();
}
