/* What a pml with a short tag of its own could get wrong: the extremes of every field of an envelope,
   contexts by the thousand, and cancels among messages that look alike. */
#include <time.h>

#include "api.h"

enum { COMMS = 600, COLLECTIVES = 3000, LARGE = 300000 };

/* Tags that differ in one bit each are received in the opposite order. */
static void every_bit_of_the_tag(MPI_Comm comm) {
    int *bound, found, tags[33], got;
    MPI_Request sends[33];
    MPI_Status status;
    OK(MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &found));
    for (int bit = 0; bit < 31; bit++) tags[bit] = *bound & ~(1 << bit);
    tags[31] = 0, tags[32] = *bound;
    for (int i = 0; i < 33; i++) OK(MPI_Isend(tags + i, 1, MPI_INT, right, tags[i], comm, sends + i));
    for (int i = 32; i >= 0; i--) {
        OK(MPI_Recv(&got, 1, MPI_INT, i % 2 ? left : MPI_ANY_SOURCE, tags[i], comm, &status));
        CHECK(got == tags[i] && status.MPI_TAG == got && status.MPI_SOURCE == left);
    }
    OK(MPI_Waitall(33, sends, MPI_STATUSES_IGNORE));
}

/* Each rank has other communicators in between, so no two number the common ones alike. */
static void wildcards_keep_to_their_communicator(void) {
    static MPI_Comm comms[COMMS], own[COMMS];
    static MPI_Request requests[2 * COMMS];
    static MPI_Status statuses[2 * COMMS];
    static int sent[COMMS], got[COMMS];
    for (int i = 0; i < COMMS; i++) {
        OK(MPI_Comm_idup(WORLD, comms + i, requests + i));
        own[i] = MPI_COMM_NULL;
        if (i % (rank + 2) == 0) OK(MPI_Comm_dup(MPI_COMM_SELF, own + i));
    }
    OK(MPI_Waitall(COMMS, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < COMMS; i++)
        OK(MPI_Irecv(got + i, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], requests + i));
    for (int i = COMMS - 1; i >= 0; i--) {
        sent[i] = i;
        OK(MPI_Isend(sent + i, 1, MPI_INT, right, 7, comms[i], requests + COMMS + i));
    }
    OK(MPI_Waitall(2 * COMMS, requests, statuses));
    every_bit_of_the_tag(comms[COMMS - 1]);
    for (int i = 0; i < COMMS; i++) {
        CHECK(got[i] == i && statuses[i].MPI_SOURCE == left && statuses[i].MPI_TAG == 7);
        OK(MPI_Comm_free(comms + i));
        if (own[i] != MPI_COMM_NULL) OK(MPI_Comm_free(own + i));
    }
}

static void collectives_keep_apart(void) {
    static MPI_Request requests[COLLECTIVES];
    static int sums[COLLECTIVES];
    for (int i = 0; i < COLLECTIVES; i++) {
        sums[i] = i + rank;
        OK(MPI_Iallreduce(MPI_IN_PLACE, sums + i, 1, MPI_INT, MPI_SUM, WORLD, requests + i));
    }
    OK(MPI_Waitall(COLLECTIVES, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < COLLECTIVES; i++) CHECK(sums[i] == size * i + size * (size - 1) / 2);
}

/* The same group and tag again and again, while a message on the last such communicator is unreceived. */
static void a_freed_communicator_leaves_nothing_to_the_next(void) {
    MPI_Group all;
    OK(MPI_Comm_group(WORLD, &all));
    for (int round = 0, got; round < 20; round++) {
        MPI_Comm comm;
        OK(MPI_Comm_create_group(WORLD, all, 5, &comm));
        OK(MPI_Sendrecv(&round, 1, MPI_INT, right, 0, &got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm,
                        MPI_STATUS_IGNORE));
        CHECK(got == round);
        OK(MPI_Send(&round, 1, MPI_INT, right, 0, comm));
        OK(MPI_Comm_free(&comm));
    }
    OK(MPI_Group_free(&all));
}

/* Of nine messages with one tag, all but every third are synchronous. The first two are received, and
   then some are cancelled: just those that say so must be missing. */
static void a_cancel_takes_the_right_message(MPI_Comm comm, int count) {
    static const int victims[] = {4, 0, 7, 3};
    int *sent = malloc(9 * count * sizeof(int)), *got = malloc(count * sizeof(int)), cancelled, any;
    MPI_Request sends[9];
    MPI_Status status;
    for (int i = 0; i < 9 * count; i++) sent[i] = i / count;
    for (int i = 0; i < 9; i++)
        OK((i % 3 == 2 ? MPI_Isend : MPI_Issend)(sent + i * count, count, MPI_INT, right, 3, comm, sends + i));
    for (int i = 0; i < 2; i++) OK(MPI_Recv(got, count, MPI_INT, left, 3, comm, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(WORLD));
    for (int i = 0; i < 4; i++) OK(MPI_Cancel(sends + victims[i]));
    for (int i = 0; i < 4; i++) {
        OK(MPI_Wait(sends + victims[i], &status));
        OK(MPI_Test_cancelled(&status, &cancelled));
        CHECK(cancelled == (victims[i] >= 2));
    }
    OK(MPI_Barrier(WORLD));
    for (int i = 2; i < 9; i++) {
        if (i == 3 || i == 4 || i == 7) continue;
        OK(MPI_Recv(got, count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE));
        CHECK(got[0] == i && got[count - 1] == i);
    }
    OK(MPI_Waitall(9, sends, MPI_STATUSES_IGNORE));
    OK(MPI_Barrier(WORLD));
    OK(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &any, MPI_STATUS_IGNORE));
    CHECK(!any);
    OK(MPI_Barrier(WORLD));
    free(sent), free(got);
}

static void a_send_to_oneself_is_cancelled_at_once(int count) {
    int *sent = calloc(count, sizeof(int)), has_ended, cancelled;
    MPI_Request send;
    MPI_Status status;
    OK(MPI_Issend(sent, count, MPI_INT, 0, 0, MPI_COMM_SELF, &send));
    OK(MPI_Cancel(&send));
    OK(MPI_Test(&send, &has_ended, &status));
    CHECK(has_ended);
    OK(MPI_Test_cancelled(&status, &cancelled));
    CHECK(cancelled);
    free(sent);
}

/* Of many sends with a few tags, every other is cancelled, from both ends in turn. */
static void many_cancels_leave_the_others_in_order(void) {
    enum { SENDS = 2000 };
    static MPI_Request sends[SENDS];
    static int numbers[SENDS];
    MPI_Comm comm;
    MPI_Status status;
    OK(MPI_Comm_dup(WORLD, &comm));
    /* In the first round, a pml may still hold the sends itself. */
    for (int round = 0, got, cancelled; round < 2; round++) {
        for (int i = 0; i < SENDS; i++) {
            numbers[i] = i;
            OK(MPI_Issend(numbers + i, 1, MPI_INT, right, i % 3, comm, sends + i));
        }
        for (int i = 0; i < SENDS / 2; i += 2) {
            OK(MPI_Cancel(sends + i));
            OK(MPI_Cancel(sends + SENDS - 2 - i));
        }
        for (int i = 0; i < SENDS; i += 2) {
            OK(MPI_Wait(sends + i, &status));
            OK(MPI_Test_cancelled(&status, &cancelled));
            CHECK(cancelled);
        }
        OK(MPI_Barrier(WORLD));
        for (int i = 1; i < SENDS; i += 2) {
            OK(MPI_Recv(&got, 1, MPI_INT, left, i % 4 == 1 ? i % 3 : MPI_ANY_TAG, comm, MPI_STATUS_IGNORE));
            CHECK(got == i);
        }
        OK(MPI_Waitall(SENDS, sends, MPI_STATUSES_IGNORE));
        OK(MPI_Barrier(WORLD));
    }
    OK(MPI_Comm_free(&comm));
}

/* A long wait lists the unmatched messages for the launcher, which must not change their order. */
static void a_long_wait_keeps_the_order(void) {
    MPI_Request sends[8];
    MPI_Status probed, status;
    int numbers[8], next[64] = {0}, got;
    for (int i = 0; i < 8; i++) {
        if (i == 4 && rank == size - 1) nanosleep(&(struct timespec){.tv_nsec = 600000000}, NULL);
        if (i == 4) OK(MPI_Barrier(WORLD));
        numbers[i] = i;
        OK(MPI_Isend(numbers + i, 1, MPI_INT, 0, i % 3, WORLD, sends + i));
    }
    for (int i = 0; rank == 0 && i < 8 * size; i++) {
        OK(MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &probed));
        OK(MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status));
        CHECK(status.MPI_SOURCE == probed.MPI_SOURCE && status.MPI_TAG == probed.MPI_TAG);
        CHECK(got == next[status.MPI_SOURCE]++);
    }
    OK(MPI_Waitall(8, sends, MPI_STATUSES_IGNORE));
}

int main(void) {
    MPI_Comm comm;
    begin(MPI_THREAD_SINGLE);
    CHECK(size <= 64);
    every_bit_of_the_tag(WORLD);
    wildcards_keep_to_their_communicator();
    collectives_keep_apart();
    a_freed_communicator_leaves_nothing_to_the_next();
    OK(MPI_Comm_dup(WORLD, &comm));
    a_cancel_takes_the_right_message(comm, 1);
    a_cancel_takes_the_right_message(WORLD, LARGE);
    OK(MPI_Comm_free(&comm));
    a_send_to_oneself_is_cancelled_at_once(1);
    a_send_to_oneself_is_cancelled_at_once(LARGE);
    many_cancels_leave_the_others_in_order();
    a_long_wait_keeps_the_order();
    return end();
}
