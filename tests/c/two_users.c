/* Rank 1 has another real user than the rest, and they still share memory. Run it as root. */
#define _GNU_SOURCE
#include <unistd.h>

#include "api.h"

int main(void) {
    int *cell;
    MPI_Win win;
    if (atoi(getenv("PMI_RANK")) == 1) CHECK(setresuid(65534, 0, 0) == 0);
    begin(MPI_THREAD_SINGLE);
    OK(MPI_Win_allocate_shared(sizeof *cell, sizeof *cell, MPI_INFO_NULL, WORLD, &cell, &win));
    *cell = rank + 1;
    OK(MPI_Win_fence(0, win));
    CHECK(cell[right - rank] == right + 1);
    OK(MPI_Win_free(&win));
    return end();
}
