/* Everybody who waits for a lock gets it. */
#include <unistd.h>

#include "api.h"

enum { ALL = -1 };

static MPI_Win win;
static int *cell;

static void lock(int kind, int target) {
    OK(kind == ALL ? MPI_Win_lock_all(0, win) : MPI_Win_lock(kind, target, 0, win));
}

static void unlock(int kind, int target) {
    OK(kind == ALL ? MPI_Win_unlock_all(win) : MPI_Win_unlock(target, win));
}

static int read_cell(int target) {
    int value;
    OK(MPI_Fetch_and_op(NULL, &value, MPI_INT, target, 0, MPI_NO_OP, win));
    OK(MPI_Win_flush(target, win));
    return value;
}

static void write_cell(int kind, int target, int value) {
    lock(kind, target);
    OK(MPI_Accumulate(&value, 1, MPI_INT, target, 0, 1, MPI_INT, MPI_REPLACE, win));
    unlock(kind, target);
}

/* Serves other ranks' messages meanwhile. */
static void pause_for(double seconds) {
    int flag;
    for (double until = MPI_Wtime() + seconds; MPI_Wtime() < until; usleep(200))
        OK(MPI_Iprobe(MPI_ANY_SOURCE, 9, WORLD, &flag, MPI_STATUS_IGNORE));
}

/* The others hold rank 0's lock back to back, until `late` has had it too. */
static void among(int others, int kind, int late) {
    static int round;
    round++;
    OK(MPI_Barrier(WORLD));
    if (rank == late) {
        pause_for(0.02);
        write_cell(kind, 0, round);
    }
    for (int seen = 0, turns = 0; rank != late && seen != round; turns++) {
        CHECK(turns < 100);
        lock(others, 0);
        seen = read_cell(0);
        /* Readers overlap only if they hold it for much longer than a time slice. */
        usleep(others == MPI_LOCK_EXCLUSIVE ? 3000 : 20000 + 3700 * rank);
        unlock(others, 0);
    }
}

/* Rank 1 keeps its shared lock until rank 2 has had one many times, while rank 3 waits to write. */
static void readers_that_depend_on_each_other(int kind) {
    OK(MPI_Barrier(WORLD));
    if (rank == 1) lock(kind, 0), read_cell(0);
    OK(MPI_Barrier(WORLD));
    if (rank == 1) {
        OK(MPI_Recv(NULL, 0, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK(read_cell(0) != -kind - 9);
        unlock(kind, 0);
    } else if (rank == 2) {
        for (int turn = 0; turn < 40; turn++) {
            pause_for(0.001);
            lock(kind, 0), read_cell(0), unlock(kind, 0);
        }
        OK(MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD));
    } else if (rank == 3) {
        write_cell(MPI_LOCK_EXCLUSIVE, 0, -kind - 9);
    }
}

int main(void) {
    begin(MPI_THREAD_SINGLE);
    OK(MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, WORLD, &cell, &win));
    write_cell(MPI_LOCK_EXCLUSIVE, rank, 0);
    for (int late = 0; late < size; late += size - 1) {
        among(MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE, late);
        among(ALL, MPI_LOCK_EXCLUSIVE, late);
        among(MPI_LOCK_EXCLUSIVE, MPI_LOCK_EXCLUSIVE, late);
        among(MPI_LOCK_EXCLUSIVE, MPI_LOCK_SHARED, late);
        among(MPI_LOCK_EXCLUSIVE, ALL, late);
    }
    readers_that_depend_on_each_other(MPI_LOCK_SHARED);
    readers_that_depend_on_each_other(ALL);
    /* Readers take the targets' locks in different orders, while writers queue at each. */
    for (int turn = 0; turn < 10; turn++) {
        lock(ALL, 0);
        for (int step = 0; step < size; step++) read_cell((rank + step) % size), pause_for(0.0005);
        unlock(ALL, 0);
        write_cell(MPI_LOCK_EXCLUSIVE, (rank + turn) % size, turn);
    }
    OK(MPI_Win_free(&win));
    return end();
}
