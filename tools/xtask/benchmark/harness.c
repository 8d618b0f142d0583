/* Times kinds of work, for `cargo xtask peers`.
 *
 * usage: benchmark [--threads] [FAMILY | KIND]...
 *
 * Each batch gives a line: the family, the point, its bytes, the microseconds for an operation, and those that
 * a cache line took between two ranks meanwhile. A virtual machine's cores share a cache only part of the time,
 * which changes every figure, and the last number tells which state a batch has met. */
#include "harness.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BATCHES = 3, LINE_DOUBLES = 8 };
static const double BATCH_SECONDS = 0.002;

struct point at;
int rank, ranks, peer;
static const char *now_timing = "the start";

void expect(double got, double wanted) {
    if (got == wanted) return;
    fprintf(stderr, "rank %d has %g in place of %g, in %s of %d doubles\n", rank, got, wanted, now_timing, at.count);
    MPI_Abort(WORLD, 3);
}

void expect_pattern(const double *data, long count, int owner, long first) {
    for (long i = 0; i < count; i++) expect(data[i], pattern(owner, first + i));
}

static void write_out(long count) {
    double *out = at.out;
    for (int i = 0, owner = rank; i < count; i++) out[i] = pattern(owner, i);
}

static void read_in(long count) {
    static volatile double sink;
    double sum = sink;
    for (long i = 0; i < count; i += LINE_DOUBLES) sum += at.in[i];
    sink = sum;
}

void make_room(long blocks) {
    free(at.out);
    free(at.in);
    at.room = blocks * at.count;
    at.out = malloc((at.room + 1) * sizeof *at.out);
    at.in = calloc(at.room + 1, sizeof *at.in);
    write_out(at.room);
}

int burst_length(void) {
    long fitting = BURST_BYTES / (8L * at.count + 1);
    return fitting > 48 ? 48 : fitting < 2 ? 2 : fitting;
}

void start_and_wait(void) {
    MPI_Startall(at.persistent_requests, at.requests);
    MPI_Waitall(at.persistent_requests, at.requests, MPI_STATUSES_IGNORE);
}

static void begin_point(long bytes) {
    at = (struct point){.count = bytes / 8, .operations = 1};
    at.type = MPI_DATATYPE_NULL, at.comm = MPI_COMM_NULL, at.op = MPI_OP_NULL;
    at.window = MPI_WIN_NULL, at.file = MPI_FILE_NULL;
    make_room(ranks < 2 ? 2 : ranks);
}

static void end_point(void) {
    for (int i = 0; i < at.persistent_requests; i++) MPI_Request_free(&at.requests[i]);
    if (at.window != MPI_WIN_NULL) MPI_Win_free(&at.window);
    if (at.file != MPI_FILE_NULL) MPI_File_close(&at.file);
    if (at.comm != MPI_COMM_NULL) MPI_Comm_free(&at.comm);
    if (at.type != MPI_DATATYPE_NULL) MPI_Type_free(&at.type);
    if (at.op != MPI_OP_NULL) MPI_Op_free(&at.op);
    free(at.out);
    free(at.in);
}

/* The seconds of the slowest rank. */
static double time_batch(const struct kind *kind, int way, long steps) {
    MPI_Barrier(WORLD);
    double seconds = -MPI_Wtime();
    for (long i = 0; i < steps; i++) {
        if (way == FRESH) write_out(at.count);
        kind->step();
        if (way == FRESH) read_in(at.count);
        if (way == APART) MPI_Barrier(WORLD);
    }
    seconds += MPI_Wtime();
    at.steps += steps;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

/* Two counters, far apart, that the ranks of a pair share without MPI's help. */
static _Atomic long (*counters)[32];

static void share_counters(void) {
    int file = open("counters", O_RDWR | O_CREAT, 0600);
    expect(ftruncate(file, 2 * sizeof *counters), 0);
    counters = mmap(NULL, 2 * sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    MPI_Barrier(WORLD);
    if (rank == 0) unlink("counters");
}

static double time_a_cache_line(void) {
    enum { UNTIMED = 50, TRIPS = 500 };
    static long turn;
    if (!counters) return 0;
    double start = 0;
    MPI_Barrier(WORLD);
    for (int trip = -UNTIMED; trip < TRIPS; trip++) {
        if (trip == 0) start = MPI_Wtime();
        turn++;
        if (rank == 0) atomic_store_explicit(counters[0], turn, memory_order_release);
        while (atomic_load_explicit(counters[peer], memory_order_acquire) != turn) {}
        if (rank == 1) atomic_store_explicit(counters[1], turn, memory_order_release);
    }
    return 1e6 * (MPI_Wtime() - start) / (2 * TRIPS);
}

static void time_point(const char *family, const struct kind *kind, int way, long bytes) {
    now_timing = kind->name;
    begin_point(bytes);
    if (kind->set_up) kind->set_up();
    time_batch(kind, way, 1);
    long steps = 2;
    while (time_batch(kind, way, steps) < BATCH_SECONDS) steps *= 2;
    double times[BATCHES], lines[BATCHES + 1] = {time_a_cache_line()};
    for (int i = 0; i < BATCHES; i++) {
        times[i] = 1e6 * time_batch(kind, way, steps) / steps / at.operations;
        lines[i + 1] = time_a_cache_line();
    }
    if (kind->check) kind->check();
    end_point();
    const char *suffix = way == FRESH ? ",fresh" : way == APART ? ",apart" : "";
    for (int i = 0; rank == 0 && i < BATCHES; i++) {
        double line = lines[i] > lines[i + 1] ? lines[i] : lines[i + 1];
        printf("%s %s%s %ld %.5g %.4g\n", family, kind->name, suffix, bytes, times[i], line);
    }
}

static void time_kind(const char *family, const struct kind *kind) {
    for (int way = 0; way <= APART; way++)
        for (const long *bytes = kind->sizes; *bytes >= 0 && (!way || kind->ways & way); bytes++)
            if (*bytes > 0 || !way) time_point(family, kind, way, *bytes);
}

static void time_named(const char *name) {
    static const struct {
        const char *name;
        const struct kind *kinds;
    } families[] = {{"messages", messages}, {"datatypes", datatypes}, {"collectives", collectives},
                    {"windows", windows},   {"files", files},         {"objects", objects},
                    {"threads", threads}};
    int found = 0;
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        for (const struct kind *kind = families[i].kinds; kind->name; kind++) {
            if (strcmp(name, families[i].name) && strcmp(name, kind->name)) continue;
            time_kind(families[i].name, kind);
            found = 1;
        }
    if (found) return;
    fprintf(stderr, "there is no family or kind `%s`: see tools/xtask/benchmark\n", name);
    MPI_Abort(WORLD, 2);
}

int main(int argc, char **argv) {
    int has_threads = argc > 1 && !strcmp(argv[1], "--threads"), provided;
    MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    if (has_threads) expect(provided, MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    peer = (rank + 1) % ranks;
    if (ranks == 2 && argc > 1) share_counters();
    for (int i = 1 + has_threads; i < argc; i++) time_named(argv[i]);
    return MPI_Finalize();
}
