/* Errors, attributes, locks, atomics and threads on windows. */
#include <pthread.h>

#include "api.h"

enum { CELLS = 8, THREADS = 3, ROUNDS = 60 };
static MPI_Win win;
static long *cells;

static void allocate(const char *key, const char *value) {
    MPI_Info info;
    OK(MPI_Info_create(&info));
    if (key) OK(MPI_Info_set(info, key, value));
    OK(MPI_Win_allocate(CELLS * sizeof *cells, sizeof *cells, info, WORLD, &cells, &win));
    OK(MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN));
    OK(MPI_Info_free(&info));
    memset(cells, 0, CELLS * sizeof *cells);
    OK(MPI_Barrier(WORLD));
}

/* Only the last rank asks, and the ranks of a node share one block. */
static void memory_is_aligned_as_asked(void) {
    allocate(rank == size - 1 ? "mpi_minimum_memory_alignment" : NULL, "4096");
    CHECK(rank < size - 1 || (size_t)cells % 4096 == 0);
    OK(MPI_Win_fence(0, win));
    long mine = rank + 1;
    OK(MPI_Put(&mine, 1, MPI_LONG, right, 0, 1, MPI_LONG, win));
    OK(MPI_Win_fence(0, win));
    CHECK(cells[0] == (rank + size - 1) % size + 1);
    OK(MPI_Win_free(&win));
}

static void misuse(void) {
    long data[2] = {1, 2};
    int *flavor, found;
    MPI_Aint *bytes;
    allocate(NULL, NULL);
    OK(MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &found));
    CHECK(found && *flavor == MPI_WIN_FLAVOR_ALLOCATE);
    OK(MPI_Win_get_attr(win, MPI_WIN_SIZE, &bytes, &found));
    CHECK(found && *bytes == 64);
    FAILS(MPI_Put(data, 1, MPI_LONG, right, 0, 1, MPI_LONG, win), MPI_ERR_RMA_SYNC, "no access epoch");
    FAILS(MPI_Win_unlock(right, win), MPI_ERR_RMA_SYNC, "not locked");
    FAILS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC, "MPI_Win_start");
    FAILS(MPI_Win_wait(win), MPI_ERR_RMA_SYNC, "MPI_Win_post");
    FAILS(MPI_Win_flush_all(win), MPI_ERR_RMA_SYNC, "MPI_Win_lock");
    FAILS(MPI_Win_lock(0, right, 0, win), MPI_ERR_LOCKTYPE, "lock_type is 0");
    FAILS(MPI_Win_lock_all(MPI_MODE_NOPUT, win), MPI_ERR_ASSERT, "assert");
    FAILS(MPI_Win_attach(win, data, 8), MPI_ERR_RMA_FLAVOR, "dynamic");
    OK(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win));
    FAILS(MPI_Put(data, 2, MPI_LONG, 0, 7, 2, MPI_LONG, win), MPI_ERR_RMA_RANGE,
          "bytes 56 to 72, but the window of target rank 0 has 64 bytes");
    FAILS(MPI_Put(data, 1, MPI_LONG, size, 0, 1, MPI_LONG, win), MPI_ERR_RANK, "target_rank");
    FAILS(MPI_Accumulate(data, 1, MPI_LONG, 0, 0, 1, MPI_DOUBLE, MPI_SUM, win), MPI_ERR_TYPE, "predefined");
    FAILS(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win), MPI_ERR_RMA_SYNC, "already");
    FAILS(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC, "MPI_Win_lock");
    FAILS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC, "still open");
    OK(MPI_Win_unlock(0, win));
    OK(MPI_Barrier(WORLD));
    CHECK(cells[7] == 0);
    OK(MPI_Win_free(&win));
}

static void many_requests(void) {
    enum { COUNT = 2000 };
    static MPI_Request requests[COUNT];
    static long got[COUNT];
    allocate(NULL, NULL);
    cells[1] = rank + 1;
    OK(MPI_Barrier(WORLD));
    OK(MPI_Win_lock(MPI_LOCK_SHARED, MPI_PROC_NULL, 0, win));
    OK(MPI_Win_flush_all(win));
    OK(MPI_Win_unlock(MPI_PROC_NULL, win));
    OK(MPI_Win_lock_all(0, win));
    for (int i = 0; i < COUNT; i++) OK(MPI_Rget(&got[i], 1, MPI_LONG, i % size, 1, 1, MPI_LONG, win, &requests[i]));
    OK(MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < COUNT; i++) CHECK(got[i] == i % size + 1);
    OK(MPI_Win_unlock_all(win));
    OK(MPI_Win_free(&win));
}

static void nobody_can_serve(void) {
    MPI_Info info;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "osc", "sm"));
    FAILS(MPI_Win_create_dynamic(info, WORLD, &win), MPI_ERR_OTHER, "the program's own");
    OK(MPI_Info_free(&info));
}

/* An access that ends outside the attached memory changes none of it, however many frames it takes. */
static void outside_a_dynamic_window(void) {
    enum { BYTES = 200000 };
    static char memory[BYTES], ones[BYTES];
    MPI_Aint own, theirs;
    memset(ones, 1, BYTES);
    OK(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win));
    OK(MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN));
    OK(MPI_Win_attach(win, memory, BYTES - 1));
    FAILS(MPI_Win_attach(win, memory + 9, 1), MPI_ERR_RMA_ATTACH, "overlap");
    OK(MPI_Get_address(memory, &own));
    OK(MPI_Sendrecv(&own, 1, MPI_AINT, left, 0, &theirs, 1, MPI_AINT, right, 0, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Win_lock_all(0, win));
    int code = MPI_Put(ones, BYTES, MPI_CHAR, right, theirs, BYTES, MPI_CHAR, win);
    FAILS(code ? code : MPI_Win_flush(right, win), MPI_ERR_RMA_RANGE, "199999 bytes attached");
    OK(MPI_Put(ones, 1, MPI_CHAR, right, theirs + 5, 1, MPI_CHAR, win));
    OK(MPI_Win_unlock_all(win));
    OK(MPI_Barrier(WORLD));
    CHECK(memory[5] == 1 && memchr(memory, 1, 5) == NULL && memchr(memory + 6, 1, BYTES - 6) == NULL);
    OK(MPI_Win_detach(win, memory));
    OK(MPI_Win_free(&win));
}

static void exclusive_locks_exclude(void) {
    allocate(NULL, NULL);
    for (long round = 0, count; round < ROUNDS; round++) {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
        OK(MPI_Get(&count, 1, MPI_LONG, 0, 0, 1, MPI_LONG, win));
        OK(MPI_Win_flush_local(0, win));
        count++;
        OK(MPI_Put(&count, 1, MPI_LONG, 0, 0, 1, MPI_LONG, win));
        OK(MPI_Win_unlock(0, win));
    }
    OK(MPI_Barrier(WORLD));
    CHECK(rank != 0 || cells[0] == size * ROUNDS);
    OK(MPI_Win_free(&win));
}

/* Tickets are unique if the fetched values add up to 0 + 1 + 2 + ... */
static void *draw_tickets(void *sum) {
    for (long round = 0, ticket, seen; round < ROUNDS; round++) {
        double before;
        OK(MPI_Fetch_and_op(&(long){1}, &ticket, MPI_LONG, 0, 0, MPI_SUM, win));
        OK(MPI_Fetch_and_op(&(double){0.5}, &before, MPI_DOUBLE, 0, 1, MPI_SUM, win));
        OK(MPI_Fetch_and_op(NULL, &seen, MPI_LONG, 0, 0, MPI_NO_OP, win));
        OK(MPI_Win_flush(0, win));
        CHECK(seen > ticket);
        *(long *)sum += ticket;
    }
    return NULL;
}

static void threads_draw_tickets(const char *single_intrinsic) {
    pthread_t threads[THREADS];
    long sums[THREADS] = {0}, total = 0, drawn = size * THREADS * ROUNDS;
    allocate("acc_single_intrinsic", single_intrinsic);
    OK(MPI_Win_lock_all(0, win));
    for (int t = 0; t < THREADS; t++) CHECK(pthread_create(&threads[t], NULL, draw_tickets, &sums[t]) == 0);
    for (int t = 0; t < THREADS; t++) pthread_join(threads[t], NULL), total += sums[t];
    OK(MPI_Win_unlock_all(win));
    OK(MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_LONG, MPI_SUM, WORLD));
    CHECK(total == drawn * (drawn - 1) / 2);
    CHECK(rank != 0 || (cells[0] == drawn && memcmp(&cells[1], &(double){drawn / 2.0}, 8) == 0));
    OK(MPI_Win_free(&win));
}

/* A short and its index have a gap between them, so an element is two runs. */
static void pairs_stay_whole(void) {
    enum { PAIRS = 9000 };
    static struct { short value; int index; } best[PAIRS], own[PAIRS];
    for (int i = 0; i < PAIRS; i++) own[i].value = 1 + (i + rank) % size, own[i].index = rank;
    OK(MPI_Win_create(best, sizeof best, 1, MPI_INFO_NULL, WORLD, &win));
    OK(MPI_Win_fence(0, win));
    OK(MPI_Accumulate(own, PAIRS, MPI_SHORT_INT, 0, 0, PAIRS, MPI_SHORT_INT, MPI_MAXLOC, win));
    OK(MPI_Win_fence(0, win));
    for (int i = 0; rank == 0 && i < PAIRS; i++) CHECK(best[i].value == size && (i + best[i].index) % size == size - 1);
    OK(MPI_Win_free(&win));
}

static void shared_windows_are_contiguous(void) {
    MPI_Comm node;
    MPI_Aint bytes;
    char *own, *first;
    int seat, unit;
    OK(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node));
    OK(MPI_Comm_rank(node, &seat));
    MPI_Info info;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "osc", "sm"));
    OK(MPI_Win_allocate_shared(3, 1, info, node, &own, &win));
    OK(MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first));
    CHECK(bytes == 3 && own == first + 3 * seat);
    *own = 'a' + seat;
    OK(MPI_Win_fence(0, win));
    CHECK(*first == 'a');
    OK(MPI_Win_free(&win));
}

/* Rank 0 is in MPI only to lock and unlock its own window. A flush shifts which of those polls. */
static void a_polling_target_lets_others_lock(int flushes) {
    MPI_Win polled;
    volatile int arrived = 0;
    int one = 1, seen = 0;
    OK(MPI_Win_create((void *)&arrived, sizeof arrived, 1, MPI_INFO_NULL, WORLD, &polled));
    if (rank == 0) {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, polled));
        while (flushes--) OK(MPI_Win_flush(0, polled));
        OK(MPI_Win_unlock(0, polled));
    }
    OK(MPI_Barrier(WORLD));
    do {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, polled));
        if (rank == 0) seen = arrived;
        else OK(MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, polled));
        OK(MPI_Win_unlock(0, polled));
    } while (rank == 0 && seen < size - 1);
    OK(MPI_Win_free(&polled));
}

int main(void) {
    begin(MPI_THREAD_MULTIPLE);
    misuse();
    memory_is_aligned_as_asked();
    many_requests();
    nobody_can_serve();
    outside_a_dynamic_window();
    exclusive_locks_exclude();
    a_polling_target_lets_others_lock(0);
    a_polling_target_lets_others_lock(1);
    threads_draw_tickets("false");
    threads_draw_tickets("true");
    pairs_stay_whole();
    shared_windows_are_contiguous();
    return end();
}
