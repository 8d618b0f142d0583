/* Data with gaps: exchanging it, packing it, and making its types. */
#include "harness.h"

#define TYPED_SIZES SIZES(3840, 57600, 960000)

/* The buffers are this many times as long as the data. */
enum { SPREAD = 3, ROW = 24 };

/* Whether the type covers that double of the buffer. */
static int (*covers)(long place);

static void commit(int (*coverage)(long)) {
    covers = coverage;
    MPI_Type_commit(&at.type);
    make_room(SPREAD);
}

static int run_length;
static int in_run(long place) { return place % (SPREAD * run_length) < run_length; }

static void make_vector(int length) {
    run_length = length;
    MPI_Type_vector(at.count / length, length, SPREAD * length, MPI_DOUBLE, &at.type);
    commit(in_run);
}

static void make_column(void) { make_vector(1); }
static void make_short_runs(void) { make_vector(5); }
static void make_long_runs(void) { make_vector(120); }

/* A slab from the middle of a grid with SPREAD planes of ROW by 10 cells in each layer. */
static int in_slab(long place) { return place / ROW % (SPREAD * 10) / 10 == 1; }

static void describe_slab(int layers, MPI_Datatype *type) {
    int whole[] = {layers, SPREAD * 10, ROW}, part[] = {layers, 10, ROW}, start[] = {0, 10, 0};
    MPI_Type_create_subarray(3, whole, part, start, MPI_ORDER_C, MPI_DOUBLE, type);
}

static void make_slab(void) {
    describe_slab(at.count / (10 * ROW), &at.type);
    commit(in_slab);
}

/* One double of each three, at no regular place. */
static int pick(long i) { return SPREAD * i + (i * 2654435761u >> 13) % SPREAD; }
static int is_picked(long place) { return pick(place / SPREAD) == place; }

static void describe_picks(int count, MPI_Datatype *type) {
    int *places = malloc(count * sizeof *places);
    for (int i = 0; i < count; i++) places[i] = pick(i);
    MPI_Type_create_indexed_block(count, 1, places, MPI_DOUBLE, type);
    free(places);
}

static void make_picks(void) {
    describe_picks(at.count, &at.type);
    commit(is_picked);
}

/* Of a particle of twelve doubles, its position and a pair of ints. */
static int in_particle(long place) { return place % 12 < 3 || place % 12 == 7; }

static void describe_particles(int count, MPI_Datatype *type) {
    MPI_Datatype fields, particle;
    MPI_Type_create_struct(2, (int[]){3, 2}, (MPI_Aint[]){0, 56}, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &fields);
    MPI_Type_create_resized(fields, 0, 96, &particle);
    MPI_Type_contiguous(count, particle, type);
    MPI_Type_free(&particle);
    MPI_Type_free(&fields);
}

static void make_particles(void) {
    describe_particles(at.count / 4, &at.type);
    commit(in_particle);
}

static void exchange(void) {
    MPI_Sendrecv(at.out, 1, at.type, peer, 0, at.in, 1, at.type, peer, 0, WORLD, MPI_STATUS_IGNORE);
}

static void pack_and_unpack(void) {
    static char packed[1 << 20];
    int written = 0, read = 0;
    MPI_Pack(at.out, 1, at.type, packed, sizeof packed, &written, WORLD);
    MPI_Unpack(packed, written, &read, at.in, 1, at.type, WORLD);
}

static void got_from(int owner) {
    for (long i = 0; i < at.room; i++) expect(at.in[i], covers(i) ? pattern(owner, i) : 0);
}

static void got_peers(void) { got_from(peer); }
static void got_own(void) { got_from(rank); }

static inline void make_and_free(void (*describe)(int, MPI_Datatype *), int count, int doubles) {
    MPI_Datatype type;
    int bytes;
    describe(count, &type);
    MPI_Type_commit(&type);
    MPI_Type_size(type, &bytes);
    MPI_Type_free(&type);
    expect(bytes, 8 * doubles);
}

static void describe_column(int count, MPI_Datatype *type) { MPI_Type_vector(count, 1, ROW, MPI_DOUBLE, type); }

static void commit_vector(void) { make_and_free(describe_column, 100, 100); }
static void commit_subarray(void) { make_and_free(describe_slab, 7, 7 * 10 * ROW); }
static void commit_indexed(void) { make_and_free(describe_picks, 300, 300); }
static void commit_struct(void) { make_and_free(describe_particles, 50, 4 * 50); }

const struct kind datatypes[] = {
    {"column", make_column, exchange, got_peers, TYPED_SIZES},
    {"short_runs", make_short_runs, exchange, got_peers, TYPED_SIZES},
    {"long_runs", make_long_runs, exchange, got_peers, TYPED_SIZES},
    {"subarray", make_slab, exchange, got_peers, TYPED_SIZES},
    {"indexed", make_picks, exchange, got_peers, TYPED_SIZES},
    {"struct", make_particles, exchange, got_peers, TYPED_SIZES},
    {"pack_column", make_column, pack_and_unpack, got_own, TYPED_SIZES},
    {"pack_runs", make_short_runs, pack_and_unpack, got_own, TYPED_SIZES},
    {"pack_struct", make_particles, pack_and_unpack, got_own, TYPED_SIZES},
    {"commit_vector", NULL, commit_vector, NULL, NO_SIZE},
    {"commit_subarray", NULL, commit_subarray, NULL, NO_SIZE},
    {"commit_indexed", NULL, commit_indexed, NULL, NO_SIZE},
    {"commit_struct", NULL, commit_struct, NULL, NO_SIZE},
    {0},
};
