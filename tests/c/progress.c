/* Programs that hang unless every call, repeated, moves everything else. Two ranks. */
#include <pthread.h>
#include <unistd.h>

#include "api.h"

enum { MANY = 100000, LARGE = 4 << 20, DATA = 1, FILLER };

static MPI_Win window;
static MPI_File file;
static int *exposed, word;

/* More than the eager credit, in both directions and to the rank itself. */
static void sends_before_receives(int peer) {
    for (int i = 0; i < MANY; i++) OK(MPI_Send(&i, 1, MPI_INT, peer, DATA, WORLD));
    for (int i = 0; i < MANY; i++) {
        OK(MPI_Recv(&word, 1, MPI_INT, peer, DATA, WORLD, MPI_STATUS_IGNORE));
        CHECK(word == i);
    }
}

static void send_nowhere(void) { OK(MPI_Send(&word, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD)); }

static void test_nothing(void) {
    MPI_Request none = MPI_REQUEST_NULL;
    OK(MPI_Test(&none, &word, MPI_STATUS_IGNORE));
}

static void probe_the_same(void) { OK(MPI_Probe(0, FILLER, WORLD, MPI_STATUS_IGNORE)); }
static void get_own(void) { OK(MPI_Get(&word, 1, MPI_INT, 0, 0, 1, MPI_INT, window)); }
static void flush_own(void) { OK(MPI_Win_flush_local(0, window)); }
static void write_a_word(void) { OK(MPI_File_write_at(file, 0, &word, 1, MPI_INT, MPI_STATUS_IGNORE)); }
static void ask_the_size(void) { OK(MPI_File_get_size(file, &(MPI_Offset){0})); }
static void ask_the_shared_pointer(void) { OK(MPI_File_get_position_shared(file, &(MPI_Offset){0})); }

/* Rank 0 repeats a call that ends at once, until rank 1 has had its large message and made a file. */
static void moves_a_send(void (*call)(void)) {
    static char data[LARGE];
    if (rank == 0) {
        MPI_Request send;
        OK(MPI_Isend(data, LARGE, MPI_BYTE, 1, DATA, WORLD, &send));
        while (unlink("received") != 0) call();
        OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    } else {
        OK(MPI_Recv(data, LARGE, MPI_BYTE, 0, DATA, WORLD, MPI_STATUS_IGNORE));
        CHECK(fclose(fopen("received", "w")) == 0);
    }
    OK(MPI_Barrier(WORLD));
}

/* The notices of post and complete may queue behind the program's messages, but nobody waits for them to leave. */
static void post_behind_sends(void) {
    static MPI_Request sends[MANY];
    MPI_Group all, other;
    OK(MPI_Comm_group(WORLD, &all));
    OK(MPI_Group_incl(all, 1, &right, &other));
    for (int i = 0; i < MANY; i++) OK(MPI_Isend(&rank, 1, MPI_INT, right, DATA, WORLD, &sends[i]));
    OK(MPI_Win_post(other, 0, window));
    OK(MPI_Win_start(other, 0, window));
    OK(MPI_Put(&rank, 1, MPI_INT, right, 0, 1, MPI_INT, window));
    OK(MPI_Win_complete(window));
    OK(MPI_Win_wait(window));
    CHECK(*exposed == left);
    for (int i = 0; i < MANY; i++) OK(MPI_Recv(&word, 1, MPI_INT, left, DATA, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Waitall(MANY, sends, MPI_STATUSES_IGNORE));
}

/* A long array gives each index once, whichever way its requests end and are asked for. */
static void long_arrays(MPI_Comm comm, int any) {
    enum { COUNT = 3000 };
    MPI_Request receives[COUNT];
    int got[COUNT], indices[COUNT];
    for (int i = 0; i < COUNT; i++) OK(MPI_Irecv(&got[i], 1, MPI_INT, left, i, comm, &receives[i]));
    int ended = 0, count;
    for (int sent = 0; ended < COUNT; ended += count) {
        for (int more = 0; more < 7 && sent < COUNT; more++) {
            int tag = sent++ * 37 % COUNT;
            OK(MPI_Send(&tag, 1, MPI_INT, right, tag, comm));
        }
        count = 1;
        if (any) OK(MPI_Waitany(COUNT, receives, indices, MPI_STATUS_IGNORE));
        else OK(MPI_Waitsome(COUNT, receives, &count, indices, MPI_STATUSES_IGNORE));
        for (int i = 0; i < count; i++) {
            CHECK(got[indices[i]] == indices[i] && receives[indices[i]] == MPI_REQUEST_NULL);
            got[indices[i]] = -1;
        }
        for (; ended + count == COUNT && sent < COUNT; sent++) {
            int tag = sent * 37 % COUNT;
            OK(MPI_Send(&tag, 1, MPI_INT, right, tag, comm));
        }
    }
    OK(MPI_Waitsome(COUNT, receives, &count, indices, MPI_STATUSES_IGNORE));
    CHECK(count == MPI_UNDEFINED);
    OK(MPI_Barrier(comm));
}

static void *both_ways(void *comm) {
    for (int any = 0; any < 6; any++) long_arrays(*(MPI_Comm *)comm, any % 2);
    return NULL;
}

int main(int argc, char **argv) {
    int threads = argc > 1 && strcmp(argv[1], "threads") == 0;
    begin(threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    sends_before_receives(right);
    sends_before_receives(rank);

    MPI_Comm comms[2];
    pthread_t other;
    for (int i = 0; i < 2; i++) OK(MPI_Comm_dup(WORLD, &comms[i]));
    if (threads) CHECK(pthread_create(&other, NULL, both_ways, &comms[1]) == 0);
    both_ways(&comms[0]);
    if (threads) CHECK(pthread_join(other, NULL) == 0);

    OK(MPI_Win_allocate(sizeof word, sizeof word, MPI_INFO_NULL, WORLD, &exposed, &window));
    post_behind_sends();

    OK(MPI_File_open(WORLD, "words", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    OK(MPI_Send(&word, 1, MPI_INT, rank, FILLER, WORLD));
    OK(MPI_Win_lock_all(0, window));
    void (*calls[])(void) = {send_nowhere, test_nothing, probe_the_same, get_own, flush_own, write_a_word,
                             ask_the_size, ask_the_shared_pointer};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) moves_a_send(calls[i]);
    OK(MPI_Win_unlock_all(window));
    OK(MPI_Recv(&word, 1, MPI_INT, rank, FILLER, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
    OK(MPI_Win_free(&window));
    return end();
}
