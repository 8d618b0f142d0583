/* Shared memory is used again, and the calls that make, fence and free a window wait for all. */
#include <sys/stat.h>
#include <unistd.h>

#include "api.h"

static long node_file_size(void) {
    for (int fd = 0; fd < 256; fd++) {
        char path[32], name[64] = "";
        struct stat status;
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (readlink(path, name, 63) > 0 && !strcmp(name, "/memfd:mortise (deleted)") && !fstat(fd, &status))
            return status.st_size;
    }
    return -1;
}

static void come_and_go(void) {
    enum { LIVE = 5, STEPS = 70, MOST = 4 << 20 };
    struct { MPI_Comm comm; MPI_Win win; MPI_File file; } live[LIVE];
    long before = node_file_size();
    CHECK(before > 0);
    srand(1);
    for (int step = 0; step < STEPS + LIVE; step++) {
        int slot = step < LIVE ? step : step >= STEPS ? step - STEPS : rand() % LIVE, sum = 1;
        if (step >= LIVE) {
            OK(MPI_Win_free(&live[slot].win));
            OK(MPI_File_close(&live[slot].file));
            OK(MPI_Comm_free(&live[slot].comm));
        }
        if (step >= STEPS) continue;
        MPI_Comm *comm = &live[slot].comm;
        OK(MPI_Comm_split(WORLD, 0, (rank + step) % size, comm));
        for (int call = 0; call < 40; call++)
            OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_MAX, *comm));
        MPI_Offset position;
        OK(MPI_File_open(*comm, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &live[slot].file));
        OK(MPI_File_seek_shared(live[slot].file, 5, MPI_SEEK_CUR));
        OK(MPI_File_get_position_shared(live[slot].file, &position));
        CHECK(position == 5);
        char *bytes;
        int len = 1 + rand() % (MOST / size);
        OK(MPI_Win_allocate_shared(len, 1, MPI_INFO_NULL, *comm, &bytes, &live[slot].win));
        for (int at = 0; at < len; at += 16384) CHECK(bytes[at] == 0), bytes[at] = 1;
    }
    CHECK(node_file_size() - before < 3L * LIVE * MOST);
    OK(MPI_Barrier(WORLD));
}

/* The rank that is late leaves a mark before it makes the call, which all must see after theirs. */
#define WAITS(call) \
    do { \
        char mark[32]; \
        snprintf(mark, sizeof mark, "mark-%d-%d", late, __LINE__); \
        if (rank == late) usleep(20000), CHECK(mkdir(mark, 0700) == 0); \
        OK(call); \
        CHECK(access(mark, F_OK) == 0); \
    } while (0)

static void wait_for(int late) {
    int cell, *base;
    MPI_Win wins[4];
    WAITS(MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, WORLD, &wins[0]));
    WAITS(MPI_Win_allocate(sizeof cell, 1, MPI_INFO_NULL, WORLD, &base, &wins[1]));
    WAITS(MPI_Win_allocate_shared(sizeof cell, 1, MPI_INFO_NULL, WORLD, &base, &wins[2]));
    WAITS(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &wins[3]));
    WAITS(MPI_Win_fence(MPI_MODE_NOPRECEDE, wins[0]));
    WAITS(MPI_Win_fence(MPI_MODE_NOSUCCEED, wins[1]));
    WAITS(MPI_Win_free(&wins[0]));
    WAITS(MPI_Win_free(&wins[1]));
    WAITS(MPI_Win_free(&wins[2]));
    WAITS(MPI_Win_free(&wins[3]));
}

int main(void) {
    begin(MPI_THREAD_SINGLE);
    come_and_go();
    wait_for(0);
    wait_for(size - 1);
    return end();
}
