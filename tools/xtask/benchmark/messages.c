/* Point-to-point calls between two ranks. */
#include "harness.h"

#include <pthread.h>

#define ALL_SIZES SIZES(0, 8, 104, 720, 3000, 12000, 50000, 200000, 900000, 3600000)
#define SOME_SIZES SIZES(8, 720, 12000, 200000)
#define SMALL_SIZES SIZES(8, 720)

enum { QUEUE = 500, PARTITIONS = 5, THREAD_TRIPS = 500 };

static void send(void) { MPI_Send(at.out, at.count, MPI_DOUBLE, peer, 0, WORLD); }
static void receive(void) { MPI_Recv(at.in, at.count, MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE); }

static void both_got_it(void) { expect_pattern(at.in, at.count, peer, 0); }

static void last_got_it(void) {
    if (rank == 1) both_got_it();
}

/* There and back */

static void two_ways(void) { at.operations = 2; }

static inline void round_trip(void (*give)(void), void (*take)(void)) {
    if (rank == 0) give();
    take();
    if (rank == 1) give();
}

static void send_synchronously(void) { MPI_Ssend(at.out, at.count, MPI_DOUBLE, peer, 0, WORLD); }
static void send_buffered(void) { MPI_Bsend(at.out, at.count, MPI_DOUBLE, peer, 0, WORLD); }

static void receive_any(void) {
    MPI_Status status;
    MPI_Recv(at.in, at.count, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
}

static void probe_and_receive(void) {
    MPI_Status status;
    int count;
    MPI_Probe(MPI_ANY_SOURCE, 0, WORLD, &status);
    MPI_Get_count(&status, MPI_DOUBLE, &count);
    MPI_Recv(at.in, count, MPI_DOUBLE, status.MPI_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
}

static void match_and_receive(void) {
    MPI_Message message;
    MPI_Status status;
    int count;
    MPI_Mprobe(peer, MPI_ANY_TAG, WORLD, &message, &status);
    MPI_Get_count(&status, MPI_DOUBLE, &count);
    MPI_Mrecv(at.in, count, MPI_DOUBLE, &message, MPI_STATUS_IGNORE);
}

static void receive_by_testing(void) {
    MPI_Irecv(at.in, at.count, MPI_DOUBLE, peer, 0, WORLD, at.requests);
    for (int ended = 0; !ended;) MPI_Test(at.requests, &ended, MPI_STATUS_IGNORE);
}

static void latency(void) { round_trip(send, receive); }
static void synchronous(void) { round_trip(send_synchronously, receive); }
static void buffered(void) { round_trip(send_buffered, receive); }
static void wildcard(void) { round_trip(send, receive_any); }
static void probed(void) { round_trip(send, probe_and_receive); }
static void matched(void) { round_trip(send, match_and_receive); }
static void tested(void) { round_trip(send, receive_by_testing); }

static void attach(void) {
    int bytes = 4 * (8 * at.count + MPI_BSEND_OVERHEAD);
    MPI_Buffer_attach(malloc(bytes), bytes);
    two_ways();
}

static void detach_and_check(void) {
    void *buffer;
    int bytes;
    MPI_Buffer_detach(&buffer, &bytes);
    free(buffer);
    both_got_it();
}

/* Both ways at once */

static void sendrecv(void) {
    MPI_Sendrecv(at.out, at.count, MPI_DOUBLE, peer, 0, at.in, at.count, MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE);
}

static void replace(void) { MPI_Sendrecv_replace(at.out, at.count, MPI_DOUBLE, peer, 0, peer, 0, WORLD, MPI_STATUS_IGNORE); }
static void was_swapped(void) { expect_pattern(at.out, at.count, at.steps % 2 ? peer : rank, 0); }

static void exchange_with(int other) {
    MPI_Irecv(at.in, at.count, MPI_DOUBLE, other, 0, WORLD, &at.requests[0]);
    MPI_Isend(at.out, at.count, MPI_DOUBLE, other, 0, WORLD, &at.requests[1]);
    MPI_Waitall(2, at.requests, MPI_STATUSES_IGNORE);
}

static void exchange(void) { exchange_with(peer); }
static void to_self(void) { exchange_with(rank); }
static void got_own(void) { expect_pattern(at.in, at.count, rank, 0); }

static void make_persistent(void) {
    MPI_Recv_init(at.in, at.count, MPI_DOUBLE, peer, 0, WORLD, &at.requests[0]);
    MPI_Send_init(at.out, at.count, MPI_DOUBLE, peer, 0, WORLD, &at.requests[1]);
    at.persistent_requests = 2;
}

static void make_partitioned(void) {
    MPI_Count count = at.count / PARTITIONS;
    MPI_Precv_init(at.in, PARTITIONS, count, MPI_DOUBLE, peer, 0, WORLD, MPI_INFO_NULL, &at.requests[0]);
    MPI_Psend_init(at.out, PARTITIONS, count, MPI_DOUBLE, peer, 0, WORLD, MPI_INFO_NULL, &at.requests[1]);
    at.persistent_requests = 2;
}

static void partitioned(void) {
    MPI_Startall(2, at.requests);
    for (int i = 0; i < PARTITIONS; i++) MPI_Pready(i, at.requests[1]);
    MPI_Waitall(2, at.requests, MPI_STATUSES_IGNORE);
}

/* Many at once. Each has memory of its own, on both sides. */

static void make_burst(void) { make_room(at.operations = burst_length()); }
static void make_queue(void) { make_room(at.operations = QUEUE); }

static void post_sends(MPI_Request *requests) {
    for (long i = 0; i < at.operations; i++)
        MPI_Isend(at.out + i * at.count, at.count, MPI_DOUBLE, peer, i, WORLD, &requests[i]);
}

static void post_receives(void) {
    for (long i = 0; i < at.operations; i++)
        MPI_Irecv(at.in + i * at.count, at.count, MPI_DOUBLE, peer, i, WORLD, &at.requests[i]);
}

static void acknowledge(void) {
    if (rank == 1) MPI_Send(NULL, 0, MPI_BYTE, 0, QUEUE, WORLD);
    else MPI_Recv(NULL, 0, MPI_BYTE, 1, QUEUE, WORLD, MPI_STATUS_IGNORE);
}

static void post_one_way(void) {
    if (rank == 0) post_sends(at.requests);
    else post_receives();
}

static void stream(void) {
    post_one_way();
    MPI_Waitall(at.operations, at.requests, MPI_STATUSES_IGNORE);
    acknowledge();
}

static void stream_both_ways(void) {
    post_receives();
    post_sends(at.requests + at.operations);
    MPI_Waitall(2 * at.operations, at.requests, MPI_STATUSES_IGNORE);
}

static void wait_for_any(void) {
    int index;
    post_one_way();
    for (int i = 0; i < at.operations; i++) MPI_Waitany(at.operations, at.requests, &index, MPI_STATUS_IGNORE);
    acknowledge();
}

static void test_for_some(void) {
    static int indices[QUEUE];
    post_one_way();
    for (int left = at.operations, ended; left; left -= ended)
        MPI_Testsome(at.operations, at.requests, &ended, indices, MPI_STATUSES_IGNORE);
    acknowledge();
}

/* The messages come before their receives, which take them in another order. */
static void unexpected(void) {
    if (rank == 0) post_sends(at.requests);
    MPI_Barrier(WORLD);
    for (long i = 0; rank == 1 && i < QUEUE; i++) {
        long tag = i * 7 % QUEUE;
        MPI_Recv(at.in + tag * at.count, at.count, MPI_DOUBLE, 0, tag, WORLD, MPI_STATUS_IGNORE);
    }
    if (rank == 0) MPI_Waitall(QUEUE, at.requests, MPI_STATUSES_IGNORE);
    acknowledge();
}

static void both_got_all(void) { expect_pattern(at.in, at.room, peer, 0); }

static void last_got_all(void) {
    if (rank == 1) both_got_all();
}

/* A blocking sender that need not wait for an answer */

static void one_way(void) {
    if (rank == 0) send();
    else receive();
}

/* A halo exchange at the edge of a grid that is not periodic: one side has no neighbour. */
static void open_halo(void) {
    for (int side = 0; side < 2; side++) {
        int neighbour = side == rank ? MPI_PROC_NULL : peer;
        MPI_Irecv(at.in, at.count, MPI_DOUBLE, neighbour, 0, WORLD, &at.requests[side]);
        MPI_Isend(at.out, at.count, MPI_DOUBLE, neighbour, 0, WORLD, &at.requests[2 + side]);
    }
    MPI_Waitall(4, at.requests, MPI_STATUSES_IGNORE);
}

/* No rank knows who will send to it. Each joins a barrier once its own message has been taken. */
static void sparse_exchange(void) {
    static int round;
    int tag = round++ % 2, found;
    MPI_Issend(at.out, at.count, MPI_DOUBLE, peer, tag, WORLD, at.requests);
    for (int stage = 0; stage < 2;) {
        MPI_Iprobe(MPI_ANY_SOURCE, tag, WORLD, &found, MPI_STATUS_IGNORE);
        if (found) MPI_Recv(at.in, at.count, MPI_DOUBLE, peer, tag, WORLD, MPI_STATUS_IGNORE);
        MPI_Test(at.requests, &found, MPI_STATUS_IGNORE);
        if (found && ++stage == 1) MPI_Ibarrier(WORLD, at.requests);
    }
}

/* Calls that find nothing */

static void probe_in_vain(void) {
    int found;
    MPI_Iprobe(peer, 0, WORLD, &found, MPI_STATUS_IGNORE);
    expect(found, 0);
}

static void listen(void) { MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, at.requests); }

static void test_in_vain(void) {
    int ended;
    MPI_Test(at.requests, &ended, MPI_STATUS_IGNORE);
    expect(ended, 0);
}

static void stop_listening(void) {
    MPI_Cancel(at.requests);
    MPI_Wait(at.requests, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

static void post_and_cancel(void) {
    listen();
    MPI_Cancel(at.requests);
    MPI_Wait(at.requests, MPI_STATUS_IGNORE);
}

/* Two threads of one rank, each of which sends to itself under a tag of its own */

static void *talk_to_self(void *number) {
    long tag = (long)number;
    for (int i = 0; i < THREAD_TRIPS; i++)
        MPI_Sendrecv(at.out + tag * at.count, at.count, MPI_DOUBLE, rank, tag, at.in + tag * at.count, at.count,
                     MPI_DOUBLE, rank, tag, WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void count_trips(void) { at.operations = 2 * THREAD_TRIPS; }

static void two_threads(void) {
    pthread_t other;
    pthread_create(&other, NULL, talk_to_self, (void *)1);
    talk_to_self((void *)0);
    pthread_join(other, NULL);
}

static void threads_got_theirs(void) { expect_pattern(at.in, 2 * at.count, rank, 0); }

const struct kind messages[] = {
    {"latency", two_ways, latency, both_got_it, ALL_SIZES, FRESH},
    {"ssend", two_ways, synchronous, both_got_it, SOME_SIZES},
    {"bsend", attach, buffered, detach_and_check, SOME_SIZES},
    {"wildcard", two_ways, wildcard, both_got_it, SMALL_SIZES},
    {"probe", two_ways, probed, both_got_it, SOME_SIZES},
    {"mprobe", two_ways, matched, both_got_it, SOME_SIZES},
    {"test", two_ways, tested, both_got_it, SMALL_SIZES},
    {"sendrecv", NULL, sendrecv, both_got_it, SOME_SIZES},
    {"sendrecv_replace", NULL, replace, was_swapped, SOME_SIZES},
    {"exchange", NULL, exchange, both_got_it, ALL_SIZES, FRESH},
    {"self", NULL, to_self, got_own, SOME_SIZES},
    {"persistent", make_persistent, start_and_wait, both_got_it, SOME_SIZES},
    {"partitioned", make_partitioned, partitioned, both_got_it, SIZES(720, 12000, 200000)},
    {"stream", make_burst, stream, last_got_all, ALL_SIZES},
    {"bistream", make_burst, stream_both_ways, both_got_all, ALL_SIZES},
    {"open_halo", NULL, open_halo, both_got_it, SMALL_SIZES},
    {"sparse", NULL, sparse_exchange, both_got_it, SMALL_SIZES},
    {"one_way", NULL, one_way, last_got_it, SOME_SIZES},
    {"waitany", make_queue, wait_for_any, last_got_all, SMALL_SIZES},
    {"testsome", make_queue, test_for_some, last_got_all, SMALL_SIZES},
    {"unexpected", make_queue, unexpected, last_got_all, SMALL_SIZES},
    {"idle_iprobe", NULL, probe_in_vain, NULL, NO_SIZE},
    {"idle_test", listen, test_in_vain, stop_listening, NO_SIZE},
    {"cancel", NULL, post_and_cancel, NULL, NO_SIZE},
    {0},
};

const struct kind threads[] = {
    {"two_threads", count_trips, two_threads, threads_got_theirs, SMALL_SIZES},
    {0},
};
