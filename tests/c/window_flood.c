/* Rank 0 accumulates COUNT times in one epoch, and prints the largest rank's peak memory in KiB. */
#include <sys/resource.h>

#include "api.h"

int main(int argc, char **argv) {
    long count = argc > 1 ? atol(argv[1]) : 0, total = 0, one = 1;
    struct rusage usage;
    MPI_Win win;
    begin(MPI_THREAD_SINGLE);
    OK(MPI_Win_create(&total, sizeof total, 1, MPI_INFO_NULL, WORLD, &win));
    OK(MPI_Win_fence(0, win));
    for (long i = 0; rank == 0 && i < count; i++) MPI_Accumulate(&one, 1, MPI_LONG, 1, 0, 1, MPI_LONG, MPI_SUM, win);
    OK(MPI_Win_fence(0, win));
    CHECK(rank != 1 || total == count);
    OK(MPI_Win_free(&win));
    getrusage(RUSAGE_SELF, &usage);
    OK(MPI_Allreduce(MPI_IN_PLACE, &usage.ru_maxrss, 1, MPI_LONG, MPI_MAX, WORLD));
    if (rank == 0) printf("%ld\n", usage.ru_maxrss);
    return MPI_Finalize();
}
