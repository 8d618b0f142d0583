/* `large_messages TEST` checks one thing about large data on a node. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api.h"
#include "forbid.h"

enum { KIB = 1024, MIB = 1024 * 1024, MOST = 6 * MIB };

static char *allocate(long len, int is_shareable) {
    char *memory = NULL;
    if (is_shareable) OK(MPI_Alloc_mem(len, MPI_INFO_NULL, &memory));
    else memory = malloc(len);
    return memset(memory, 0, len);
}

static void release(char *memory, int is_shareable) {
    if (is_shareable) OK(MPI_Free_mem(memory));
    else free(memory);
}

/* Bytes that differ with `seed`, and do not repeat at a power of two. */
static const char *pattern(int seed) {
    static char *bytes;
    if (!bytes) {
        bytes = malloc(MOST + 251);
        for (long i = 0; i < MOST + 251; i++) bytes[i] = 1 + i % 251;
    }
    return bytes + seed % 251;
}

static void fill(char *memory, long len, int seed) { memcpy(memory, pattern(seed), len); }
static int holds(const char *memory, long len, int seed) { return memcmp(memory, pattern(seed), len) == 0; }

/* A counter of btl/sm, summed over the ranks. */
static long total(const char *name) {
    char full[64];
    int index, count;
    long value;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    static struct { char name[64]; MPI_T_pvar_session session; MPI_T_pvar_handle handle; } known[8];
    int at = 0;
    while (known[at].name[0] && strcmp(known[at].name, name)) at++;
    if (!known[at].name[0]) {
        snprintf(full, sizeof full, "btl_sm_%s", name);
        OK(MPI_T_pvar_get_index(full, MPI_T_PVAR_CLASS_COUNTER, &index));
        OK(MPI_T_pvar_session_create(&session));
        OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
        OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
        strcpy(known[at].name, name), known[at].session = session, known[at].handle = handle;
    }
    OK(MPI_T_pvar_read(known[at].session, known[at].handle, &value));
    OK(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_LONG, MPI_SUM, WORLD));
    return value;
}

/* A figure of this process in KiB. */
static long kib(const char *name) {
    char line[256];
    long value = -1;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    while (fgets(line, sizeof line, file))
        if (strncmp(line, name, strlen(name)) == 0) value = atol(line + strlen(name) + 1);
    fclose(file);
    CHECK(value >= 0);
    return value;
}

static long shared_kib_of_all(void) {
    OK(MPI_Barrier(WORLD));
    long sum = kib("Pss_Shmem");
    OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, WORLD));
    return sum;
}

/* Messages one way and both ways, puts and gets, often enough for every way to get its trial. */
static void traffic(void) {
    for (int kinds = 0; kinds < 4; kinds++) {
        char *out = allocate(MOST, kinds & 1), *in = allocate(MOST, kinds >> 1);
        MPI_Win win;
        MPI_Info info;
        OK(MPI_Info_create(&info));
        OK(MPI_Info_set(info, "osc", "rdma"));
        OK(MPI_Win_create(in, MOST, 1, info, WORLD, &win));
        for (int round = 0; round < 20; round++) {
            int len = round == 19 ? MOST - 9 : 140 * KIB + 1001 * round, at = round % 7;
            fill(out + 1, len, round + rank);
            in[at + len] = 0;
            if (round % 5 == 4) {
                OK(MPI_Sendrecv(out + 1, len, MPI_BYTE, right, 0, in + at, len, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE));
            } else {
                if (rank == 0) OK(MPI_Send(out + 1, len, MPI_BYTE, right, 0, WORLD));
                OK(MPI_Recv(in + at, len, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE));
                if (rank > 0) OK(MPI_Send(out + 1, len, MPI_BYTE, right, 0, WORLD));
            }
            CHECK(holds(in + at, len, round + left) && in[at + len] == 0);

            fill(out, len, 2 * round + rank + 50);
            OK(MPI_Win_fence(0, win));
            OK(MPI_Put(out, len / 2, MPI_BYTE, right, at, len / 2, MPI_BYTE, win));
            OK(MPI_Put(out + len / 2, len - len / 2, MPI_BYTE, right, at + len / 2, len - len / 2, MPI_BYTE, win));
            OK(MPI_Win_fence(0, win));
            CHECK(holds(in + at, len, 2 * round + left + 50) && in[at + len] == 0);
            OK(MPI_Get(out + 3, len, MPI_BYTE, right, at, len, MPI_BYTE, win));
            OK(MPI_Win_fence(0, win));
            CHECK(holds(out + 3, len, 2 * round + rank + 50));
        }
        OK(MPI_Win_free(&win));
        OK(MPI_Info_free(&info));
        release(out, kinds & 1), release(in, kinds >> 1);
    }
}

/* The ranks take turns through a file, so that one can wait for the other outside MPI. */
static void meet_outside_mpi(void) {
    static _Atomic int *arrivals;
    static int meetings;
    if (!arrivals) {
        int file = open("meetings", O_RDWR | O_CREAT, 0600);
        CHECK(ftruncate(file, sizeof *arrivals) == 0);
        arrivals = mmap(NULL, sizeof *arrivals, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    meetings++, ++*arrivals;
    while (*arrivals < 2 * meetings) usleep(100);
}

/* It hangs if either rank needs the other to enter MPI. */
static void absent_peer(int is_shareable) {
    enum { MANY = 96, EAGER = 60 * KIB };
    char *data = allocate(MOST, is_shareable), *spread = allocate(2 * MIB, 0);
    MPI_Request requests[MANY];
    MPI_Datatype with_gaps;
    OK(MPI_Type_vector(KIB, KIB, 2 * KIB, MPI_BYTE, &with_gaps));
    OK(MPI_Type_commit(&with_gaps));
    for (int round = 0; round < 3; round++) {
        int count = round == 1 ? MANY : 1, len = round == 1 ? EAGER : round ? MIB : MOST;
        if (rank == 0) {
            fill(data, MOST, round);
            for (int i = 0; i < count; i++) OK(MPI_Isend(data + i * len, len, MPI_BYTE, 1, i, WORLD, requests + i));
        }
        meet_outside_mpi();
        if (rank == 1 && round == 2) {
            OK(MPI_Recv(spread, 1, with_gaps, 0, 0, WORLD, MPI_STATUS_IGNORE));
            for (int i = 0; i < KIB; i++) CHECK(holds(spread + 2 * i * KIB, KIB, round + i * KIB) && !spread[(2 * i + 1) * KIB]);
        } else if (rank == 1) {
            for (int i = count; i--;) OK(MPI_Recv(data + i * len, len, MPI_BYTE, 0, i, WORLD, MPI_STATUS_IGNORE));
            CHECK(holds(data, count * len, round));
        }
        meet_outside_mpi();
        if (rank == 0) OK(MPI_Waitall(count, requests, MPI_STATUSES_IGNORE));
    }

    /* The sender does not wait for a receiver that has matched its message. */
    if (rank == 0) {
        fill(data, MOST, 7);
        OK(MPI_Send(data, MOST, MPI_BYTE, 1, 0, WORLD));
    } else {
        OK(MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE));
        OK(MPI_Irecv(data, MOST, MPI_BYTE, 0, 0, WORLD, requests));
    }
    meet_outside_mpi();
    if (rank == 1) OK(MPI_Wait(requests, MPI_STATUS_IGNORE));
    CHECK(holds(data, MOST, 7));

    MPI_Win win;
    OK(MPI_Win_create(data, MOST, 1, MPI_INFO_NULL, WORLD, &win));
    OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, win));
    meet_outside_mpi();
    for (int i = 0; rank == 0 && i < 700; i++) {
        int len = i % 100 ? 20 * KIB : MIB;
        fill(spread, len, i);
        OK(MPI_Put(spread, len, MPI_BYTE, 1, 0, len, MPI_BYTE, win));
        OK(MPI_Win_flush(1, win));
        OK(MPI_Get(spread + MIB, len, MPI_BYTE, 1, 0, len, MPI_BYTE, win));
        OK(MPI_Win_flush(1, win));
        CHECK(holds(spread + MIB, len, i));
    }
    /* All that has left room for a message, and what the target finds later does no harm. */
    if (rank == 0) OK(MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD));
    meet_outside_mpi();
    if (rank == 1) OK(MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Win_unlock_all(win));
    OK(MPI_Win_free(&win));
    CHECK(rank == 0 || holds(data, 20 * KIB, 699));
}

/* Likewise if the data has gaps at the sender: short or long ones, in blocks that go up or down. */
static void absent_peer_with_gaps(void) {
    enum { LEN = MIB, MANY = 96, EAGER = 60 * KIB };
    static const int shapes[][2] = {{8, 16}, {4, 12}, {KIB, 4 * KIB}, {64, -128}, {LEN / 2, LEN}};
    char *spread = allocate(4 * LEN, 0), *packed = allocate(LEN, 0), *data = allocate(2 * LEN, 0);
    MPI_Request requests[MANY];
    MPI_Datatype halves;
    OK(MPI_Type_vector(LEN / 16, 16, 32, MPI_BYTE, &halves));
    OK(MPI_Type_commit(&halves));
    for (int round = 0; round < 7; round++) {
        int block = shapes[round % 5][0], stride = shapes[round % 5][1], place = 0;
        int count = round == 5 ? MANY : 1, len = round == 5 ? EAGER : LEN, is_receivers_turn = round == 6;
        char *base = stride < 0 ? spread + 2 * LEN : spread;
        MPI_Datatype type;
        OK(MPI_Type_vector(len / block, block, stride, MPI_BYTE, &type));
        OK(MPI_Type_commit(&type));
        fill(packed, len, round);
        OK(MPI_Unpack(packed, len, &place, base, 1, type, WORLD));
        for (int i = 0; rank == 0 && i < count; i++) OK(MPI_Isend(base, 1, type, 1, i, WORLD, requests + i));
        OK(MPI_Type_free(&type));
        if (is_receivers_turn) {
            if (rank == 0) OK(MPI_Wait(requests, MPI_STATUS_IGNORE));
            else OK(MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE)), OK(MPI_Irecv(data, len, MPI_BYTE, 0, 0, WORLD, requests));
            meet_outside_mpi();
            if (rank == 1) OK(MPI_Wait(requests, MPI_STATUS_IGNORE));
            CHECK(rank == 0 || holds(data, len, round));
            continue;
        }
        meet_outside_mpi();
        if (rank == 1 && round == 0) {
            OK(MPI_Recv(data, 1, halves, 0, 0, WORLD, MPI_STATUS_IGNORE));
            for (int i = 0; i < LEN; i += 16) CHECK(holds(data + 2 * i, 16, i) && !data[2 * i + 16]);
        } else if (rank == 1) {
            for (int i = count; i--;) {
                memset(data, 0, len);
                OK(MPI_Recv(data, len, MPI_BYTE, 0, i, WORLD, MPI_STATUS_IGNORE));
                CHECK(holds(data, len, round));
            }
        }
        meet_outside_mpi();
        if (rank == 0) OK(MPI_Waitall(count, requests, MPI_STATUSES_IGNORE));
    }
    OK(MPI_Type_free(&halves));
}

/* A message from or into such memory is copied once, and a window on it needs nothing of its target. */
static void one_copy(void) {
    total("mapped_bytes"), total("bytes_sent");
    for (int kinds = 1; kinds < 4; kinds++) {
        int len = 4 * MIB >> kinds;
        char *data = allocate(len, kinds >> rank & 1);
        long mapped = total("mapped_bytes"), framed = total("bytes_sent");
        if (rank == 0) fill(data, len, kinds), OK(MPI_Send(data, len, MPI_BYTE, 1, 0, WORLD));
        else OK(MPI_Recv(data, len, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK(holds(data, len, kinds) && total("mapped_bytes") - mapped == len && total("bytes_sent") - framed < 4 * KIB);
        release(data, kinds >> rank & 1);
    }
    for (int is_empty = 0; is_empty < 2; is_empty++) {
        long *words = (long *)allocate(3 * sizeof(long), 1), one = 1, old, *theirs;
        MPI_Aint len;
        MPI_Win win;
        int unit;
        OK(MPI_Win_create(words + 1, is_empty && rank == 0 ? 0 : sizeof(long), 1, MPI_INFO_NULL, WORLD, &win));
        for (int i = 0; rank == 0 && i < 3; i++) {
            OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win));
            OK(MPI_Fetch_and_op(&one, &old, MPI_LONG, 1, 0, MPI_SUM, win));
            OK(MPI_Win_unlock(1, win));
            CHECK(old == i);
        }
        meet_outside_mpi();
        OK(MPI_Win_shared_query(win, 1, &len, &unit, &theirs));
        CHECK(len == sizeof(long) && *theirs == 3 && !words[0] && words[1] == 3 * rank && !words[2]);
        OK(MPI_Win_free(&win));
        OK(MPI_Free_mem(words));
    }
}

/* Data that changes from message to message gets a trial in the pipeline, though both could map it. */
static void fresh_data(void) {
    char *data = allocate(MIB, 1);
    long before = total("bytes_sent");
    /* A sender that is off its core has its message taken over. */
    for (int round = 0; total("bytes_sent") - before < 32 * KIB; round++) {
        CHECK(round < 100);
        if (rank == 0) fill(data, MIB, round), OK(MPI_Send(data, MIB, MPI_BYTE, 1, 0, WORLD));
        else OK(MPI_Recv(data, MIB, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK(holds(data, MIB, round));
    }
    release(data, 1);
}

/* Answers travel in the mailboxes of their questions. A stream uses them up, and they come back. */
static void mailboxes(void) {
    enum { LONGEST = 15 * KIB, ROUNDS = 200, STREAM = 30 };
    char *data = allocate(LONGEST, 0);
    for (int i = 0; i < 20; i++) OK(MPI_Sendrecv_replace(data, 1, MPI_BYTE, right, 0, left, 0, WORLD, MPI_STATUS_IGNORE));
    for (int streamer = 0; streamer < 2; streamer++) {
        long before = total("frames_in_mailboxes");
        for (int round = 0; round < ROUNDS + STREAM; round++) {
            int len = KIB + round * 7919 % (LONGEST - KIB), sender = round < ROUNDS ? (round + streamer) % 2 : streamer;
            if (rank == sender) fill(data, len, round), OK(MPI_Send(data, len, MPI_BYTE, right, 0, WORLD));
            else OK(MPI_Recv(data, len, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE));
            CHECK(holds(data, len, round));
        }
        long mailed = total("frames_in_mailboxes") - before;
        CHECK(ROUNDS - 1 <= mailed && mailed < ROUNDS + STREAM);
    }
    release(data, 0);
}

/* Neither process sees what the other writes after the fork, and the child frees only its own copy. */
static void forks(void) {
    char *large = allocate(MIB + 1, 1), *small = allocate(100, 1), *untouched, byte = 0;
    int written[2], status;
    OK(MPI_Alloc_mem(256 * MIB, MPI_INFO_NULL, &untouched));
    fill(large, MIB + 1, 1), fill(small, 100, 2), fill(untouched + 100 * MIB, 5000, 3);
    CHECK(pipe(written) == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(read(written[0], &byte, 1) == 1 && kib("Rss") < 64 * KIB);
        CHECK(holds(large, MIB + 1, 1) && holds(small, 100, 2) && holds(untouched + 100 * MIB, 5000, 3));
        fill(large, MIB + 1, 8), fill(small, 100, 9);
        OK(MPI_Free_mem(untouched));
        _exit(0);
    }
    fill(large, MIB + 1, 4), fill(small, 100, 5);
    CHECK(write(written[1], &byte, 1) == 1 && waitpid(child, &status, 0) == child && status == 0);
    CHECK(holds(large, MIB + 1, 4) && holds(small, 100, 5) && holds(untouched + 100 * MIB, 5000, 3));
    OK(MPI_Sendrecv(large, MIB, MPI_BYTE, right, 0, untouched, MIB, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK(holds(untouched, MIB, 4));
}

/* Freed memory goes back though a peer has mapped it, and blocks may be more than a process has mappings. */
static void frees(void) {
    enum { BLOCKS = 100000, LARGE = 48 * MIB };
    for (int round = 0; round < 3; round++) {
        char *data = allocate(LARGE, 1);
        fill(data + LARGE - MIB, MIB, round + rank);
        OK(MPI_Sendrecv(data + LARGE - MIB, MIB, MPI_BYTE, right, 0, data, MIB, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK(holds(data, MIB, round + left));
        /* From here, since the message may have taken a lane, which stays. */
        long before = shared_kib_of_all();
        OK(MPI_Free_mem(data));
        CHECK(before - shared_kib_of_all() > size * (LARGE / KIB) - KIB);
    }
    static void *blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) OK(MPI_Alloc_mem(i % 20 ? 24 : 70 * KIB, MPI_INFO_NULL, blocks + i));
    for (int i = 0; i < BLOCKS; i++) OK(MPI_Free_mem(blocks[i]));
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
    FAILS(MPI_Free_mem(blocks[1]), MPI_ERR_BASE, "has been freed");
    FAILS(MPI_Alloc_mem(1L << 50, MPI_INFO_NULL, blocks), MPI_ERR_NO_MEM, "not available");
}

/* Traffic between all pairs takes memory for each rank, and that goes back while they wait. */
static void bounded_memory(void) {
    enum { BLOCK = 32 * KIB, ROUNDS = 40 };
    char *out = allocate(BLOCK, 0), *in = allocate(size * BLOCK, 0);
    MPI_Request *requests = malloc(2 * size * sizeof *requests);
    long before = shared_kib_of_all();
    for (int round = 0; round < ROUNDS; round++) {
        int len = round % 4 == 1 ? 8 : BLOCK;
        fill(out, len, round + rank);
        for (int i = 0; i < size; i++) OK(MPI_Irecv(in + i * BLOCK, len, MPI_BYTE, i, 0, WORLD, requests + i));
        for (int i = 0; i < size; i++) OK(MPI_Isend(out, len, MPI_BYTE, (rank + i) % size, 0, WORLD, requests + size + i));
        OK(MPI_Waitall(2 * size, requests, MPI_STATUSES_IGNORE));
        for (int i = 0; i < size; i++) CHECK(holds(in + i * BLOCK, len, round + i));
    }
    long busy = shared_kib_of_all() - before, idle = busy;
    CHECK(busy < size * 1280);
    for (int second = 0; idle > busy * 2 / 3; second++) {
        CHECK(second < 20);
        if (rank == second % 2) usleep(1300 * 1000);
        idle = shared_kib_of_all() - before;
    }
    for (int round = 0; round < ROUNDS; round++) {
        fill(out, BLOCK, round + rank);
        OK(MPI_Sendrecv(out, BLOCK, MPI_BYTE, right, 0, in, BLOCK, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK(holds(in, BLOCK, round + left));
    }
}

int main(int argc, char **argv) {
    int provided;
    CHECK(argc == 2);
#define IS(name) (strcmp(argv[1], name) == 0)
    begin(MPI_THREAD_SINGLE);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    if (IS("forbidden-later")) traffic();
    if (IS("forbidden") || IS("absent-shareable") || IS("one-copy") || (IS("forbidden-later") && rank == 0))
        forbid(SYS_process_vm_readv), forbid(SYS_process_vm_writev);
    if (IS("traffic") || IS("forbidden") || IS("forbidden-later")) traffic();
    else if (IS("absent-gaps")) absent_peer_with_gaps();
    else if (IS("absent") || IS("absent-shareable")) absent_peer(IS("absent-shareable"));
    else if (IS("one-copy")) one_copy();
    else if (IS("fresh-data")) fresh_data();
    else if (IS("mailboxes")) mailboxes();
    else if (IS("forks")) forks();
    else if (IS("frees")) frees();
    else if (IS("bounded-memory")) bounded_memory();
    else CHECK(!"a known test");
    OK(MPI_T_finalize());
    return end();
}
