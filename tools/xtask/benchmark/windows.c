/* One-sided calls, from rank 0 to rank 1. */
#include "harness.h"

#define ALL_SIZES SIZES(8, 720, 12000, 200000, 3600000)
#define SOME_SIZES SIZES(8, 12000)
#define WHOLE 1, 0, at.count, MPI_DOUBLE

static double *exposed;
static int is_locked;
static MPI_Group other;
static MPI_Aint attached;

static void expose_pattern(void) {
    memcpy(exposed, at.out, 8 * at.room);
    MPI_Barrier(WORLD);
}

static void allocate(void) {
    MPI_Win_allocate(8 * at.room, 8, MPI_INFO_NULL, WORLD, &exposed, &at.window);
    expose_pattern();
}

static void create(void) {
    MPI_Win_create(exposed = rank == 1 ? at.in : at.out, 8 * at.room, 8, MPI_INFO_NULL, WORLD, &at.window);
    if (rank == 1) expose_pattern();
    else MPI_Barrier(WORLD);
}

static void lock_all(void) {
    MPI_Win_lock_all(0, at.window);
    is_locked = 1;
}

static void allocate_and_lock(void) { allocate(), lock_all(); }
static void create_and_lock(void) { create(), lock_all(); }

static void allocate_for_burst(void) {
    make_room(at.operations = burst_length());
    allocate_and_lock();
}

static void allocate_for_pair(void) {
    MPI_Group all;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &peer, &other);
    MPI_Group_free(&all);
    allocate();
}

static void flush(void) { MPI_Win_flush(1, at.window); }
static void put_whole(void) { MPI_Put(at.out, at.count, MPI_DOUBLE, WHOLE, at.window); }

static void put(void) {
    if (rank == 0) put_whole(), flush();
}

static void get(void) {
    if (rank == 0) MPI_Get(at.in, at.count, MPI_DOUBLE, WHOLE, at.window), flush();
}

static void attach_and_lock(void) {
    MPI_Aint own;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &at.window);
    MPI_Win_attach(at.window, exposed = at.out, 8 * at.room);
    MPI_Get_address(exposed, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, peer, 0, &attached, 1, MPI_AINT, peer, 0, WORLD, MPI_STATUS_IGNORE);
    lock_all();
}

static void get_attached(void) {
    if (rank == 0) MPI_Get(at.in, at.count, MPI_DOUBLE, 1, attached, at.count, MPI_DOUBLE, at.window), flush();
}

static void create_for_column(void) {
    MPI_Type_vector(at.count, 1, 2, MPI_DOUBLE, &at.type);
    MPI_Type_commit(&at.type);
    create_and_lock();
}

static void get_column(void) {
    if (rank == 0) MPI_Get(at.in, at.count, MPI_DOUBLE, 1, 0, 1, at.type, at.window), flush();
}

static void accumulate(void) {
    if (rank == 0) MPI_Accumulate(at.out, at.count, MPI_DOUBLE, WHOLE, MPI_SUM, at.window), flush();
}

static void get_accumulate(void) {
    if (rank != 0) return;
    MPI_Get_accumulate(at.out, at.count, MPI_DOUBLE, at.in, at.count, MPI_DOUBLE, WHOLE, MPI_SUM, at.window);
    flush();
}

static void fetch_and_op(void) {
    if (rank == 0) MPI_Fetch_and_op(at.out, at.in, MPI_DOUBLE, 1, 0, MPI_SUM, at.window), flush();
}

/* It compares with what the last call has found, so the second call is the first to swap. */
static void compare_and_swap(void) {
    double expected = at.in[0];
    if (rank == 0) MPI_Compare_and_swap(at.out, &expected, at.in, MPI_INT64_T, 1, 0, at.window), flush();
}

static void get_by_request(void) {
    if (rank != 0) return;
    MPI_Rget(at.in, at.count, MPI_DOUBLE, WHOLE, at.window, at.requests);
    MPI_Wait(at.requests, MPI_STATUS_IGNORE);
}

static void put_burst(void) {
    if (rank != 0) return;
    for (long first = 0; first < at.room; first += at.count)
        MPI_Put(at.out + first, at.count, MPI_DOUBLE, 1, first, at.count, MPI_DOUBLE, at.window);
    flush();
}

static void put_under_fence(void) {
    MPI_Win_fence(MPI_MODE_NOPRECEDE, at.window);
    if (rank == 0) put_whole();
    MPI_Win_fence(MPI_MODE_NOSUCCEED, at.window);
}

static void put_under_post(void) {
    if (rank == 0) MPI_Win_start(other, 0, at.window), put_whole(), MPI_Win_complete(at.window);
    else MPI_Win_post(other, 0, at.window), MPI_Win_wait(at.window);
}

static void put_under_lock(void) {
    if (rank == 0) MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, at.window), put_whole(), MPI_Win_unlock(1, at.window);
}

/* The target holds `own` times its own pattern, and `added` times the origin's. */
static void target_holds(double own, double added) {
    if (!is_locked) lock_all();
    MPI_Win_sync(at.window);
    for (long i = 0; rank == 1 && i < (long)at.operations * at.count; i++)
        expect(exposed[i], own * pattern(1, i) + added * pattern(0, i));
    MPI_Win_unlock_all(at.window);
    is_locked = 0;
}

static void was_put(void) { target_holds(0, 1); }
static void was_added(void) { target_holds(1, at.steps); }
static void pair_has_put(void) { MPI_Group_free(&other), was_put(); }

static void was_got(void) {
    target_holds(1, 0);
    if (rank == 0) expect_pattern(at.in, at.count, 1, 0);
}

static void got_column(void) {
    target_holds(1, 0);
    for (long i = 0; rank == 0 && i < at.count; i++) expect(at.in[i], pattern(1, 2 * i));
}

static void create_and_free(void) {
    MPI_Win_create(at.in, 8 * at.count, 8, MPI_INFO_NULL, WORLD, &at.window);
    MPI_Win_free(&at.window);
}

static void allocate_and_free(void) {
    MPI_Win_allocate(8 * at.count, 8, MPI_INFO_NULL, WORLD, &exposed, &at.window);
    MPI_Win_free(&at.window);
}

const struct kind windows[] = {
    {"put", allocate_and_lock, put, was_put, ALL_SIZES},
    {"get", allocate_and_lock, get, was_got, ALL_SIZES},
    {"accumulate", allocate_and_lock, accumulate, was_added, ALL_SIZES},
    {"get_accumulate", allocate_and_lock, get_accumulate, was_added, SOME_SIZES},
    {"fetch_and_op", allocate_and_lock, fetch_and_op, was_added, SIZES(8)},
    {"compare_and_swap", allocate_and_lock, compare_and_swap, was_put, SIZES(8)},
    {"rget", allocate_and_lock, get_by_request, was_got, SOME_SIZES},
    {"put_burst", allocate_for_burst, put_burst, was_put, SOME_SIZES},
    {"put_created", create_and_lock, put, was_put, ALL_SIZES},
    {"get_created", create_and_lock, get, was_got, ALL_SIZES},
    {"get_dynamic", attach_and_lock, get_attached, was_got, SOME_SIZES},
    {"get_column", create_for_column, get_column, got_column, SIZES(720, 12000)},
    {"accumulate_created", create_and_lock, accumulate, was_added, SOME_SIZES},
    {"fence", allocate, put_under_fence, was_put, SOME_SIZES},
    {"fence_created", create, put_under_fence, was_put, SOME_SIZES},
    {"post", allocate_for_pair, put_under_post, pair_has_put, SOME_SIZES},
    {"lock", allocate, put_under_lock, was_put, SOME_SIZES},
    {"lock_created", create, put_under_lock, was_put, SOME_SIZES},
    {"win_create", NULL, create_and_free, NULL, SIZES(12000)},
    {"win_allocate", NULL, allocate_and_free, NULL, SIZES(12000)},
    {0},
};
