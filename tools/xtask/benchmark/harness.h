/* What the kinds of work share. The benchmark uses only the standard, so that it runs on any MPI library. */
#pragma once

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define SIZES(...) ((const long[]){__VA_ARGS__, -1})
#define NO_SIZE SIZES(0)

enum { MOST_REQUESTS = 1024, BURST_BYTES = 8 << 20 };

/* The ways to time a kind, besides the plain one. Each adds its own work to every step. */
enum way {
    /* The data is written just before the step and read just after it, as a program's is. */
    FRESH = 1,
    /* A barrier follows, so that no rank runs ahead. */
    APART = 2,
};

/* A kind of work. It makes a point of the comparison at each size, in each way. */
struct kind {
    const char *name;
    void (*set_up)(void), (*step)(void), (*check)(void);
    const long *sizes;
    int ways;
};

/* Each ends with a kind that has no name. */
extern const struct kind messages[], datatypes[], collectives[], windows[], files[], objects[], threads[];

/* The point that is being timed. The harness frees the objects that `set_up` has made. */
extern struct point {
    /* Doubles in one message or block. */
    int count;
    /* How many of the operations that are timed one step has; 1 unless `set_up` says more. */
    int operations;
    long steps;
    /* Each has room for `room` doubles. `out` holds `pattern(rank, i)`, and `in` zeros. */
    double *out, *in;
    long room;
    MPI_Request requests[MOST_REQUESTS];
    int persistent_requests;
    MPI_Datatype type;
    MPI_Comm comm;
    MPI_Op op;
    MPI_Win window;
    MPI_File file;
} at;

/* With two ranks, `peer` is the other one. */
extern int rank, ranks, peer;

static inline double pattern(int owner, long i) { return owner + 1 + (int)(i & 1023); }

/* Ends the job unless the two are equal. */
void expect(double got, double wanted);

/* Checks `count` doubles of `data` against the pattern of `owner`, from its place `first` on. */
void expect_pattern(const double *data, long count, int owner, long first);

/* Makes the buffers hold `blocks` times the count, in place of one block for each rank. */
void make_room(long blocks);

/* How many messages of the point's size make a burst. */
int burst_length(void);

void start_and_wait(void);
