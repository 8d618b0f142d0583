/* The commonest calls, beside neighbours that differ in one thing. On two ranks. */
#include <unistd.h>

#include "api.h"

enum { WARM = 100 };

static void messages(void) {
    int peer = 1 - rank, got[4], count;
    MPI_Status status;
    for (int i = 0; i < 10 * WARM; i++) {
        int sent[4] = {i, i + 1, i + 2, i + 3}, length = 1 + i % 3;
        memset(got, -1, sizeof got);
        /* The second message overtakes the first in every other round. */
        if (rank == 0) {
            OK(MPI_Recv(NULL, 0, MPI_INT, peer, 9, WORLD, MPI_STATUS_IGNORE));
            OK(MPI_Send(sent, length, MPI_INT, peer, 1, WORLD));
            OK(MPI_Send(sent, 4, MPI_INT, peer, 2, WORLD));
            continue;
        }
        OK(MPI_Send(NULL, 0, MPI_INT, peer, 9, WORLD));
        if (i % 2) FAILS(MPI_Recv(got, 3, MPI_INT, peer, 2, WORLD, &status), MPI_ERR_TRUNCATE, "16 bytes");
        memset(got, -1, sizeof got);
        OK(MPI_Recv(got, 4, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status));
        OK(MPI_Get_count(&status, MPI_INT, &count));
        CHECK(status.MPI_SOURCE == peer && status.MPI_TAG == 1 && count == length);
        CHECK(got[length - 1] == sent[length - 1] && got[length] == -1);
        if (i % 2 == 0) FAILS(MPI_Recv(got, 3, MPI_INT, peer, 2, WORLD, &status), MPI_ERR_TRUNCATE, "16 bytes");
    }
}

static void every_short_length(void) {
    unsigned char sent[100], got[101];
    for (int length = 0; length <= 100; length++) {
        for (int i = 0; i < length; i++) sent[i] = i + length;
        memset(got, 255, sizeof got);
        OK(MPI_Sendrecv(sent, length, MPI_BYTE, 1 - rank, 0, got, 100, MPI_BYTE, 1 - rank, 0, WORLD,
                        MPI_STATUS_IGNORE));
        CHECK(memcmp(sent, got, length) == 0 && got[length] == 255);
    }
}

static void an_earlier_receive_comes_first(void) {
    for (int i = 0; i < WARM; i++) {
        int first = -1, second = -1, numbers[2] = {i, -i - 2};
        MPI_Request request;
        OK(MPI_Irecv(&first, 1, MPI_INT, 1 - rank, 0, WORLD, &request));
        for (int k = 0; k < 2; k++) OK(MPI_Send(&numbers[k], 1, MPI_INT, 1 - rank, 0, WORLD));
        OK(MPI_Recv(&second, 1, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE));
        MPI_Request stale = request;
        OK(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE));
        CHECK(first == numbers[0] && second == numbers[1] && request == MPI_REQUEST_NULL);
        OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
        FAILS(MPI_Wait(&stale, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "freed");
    }
}

/* A rank that is late makes the other begin a call in one way and end it in another. */
static void collectives(void) {
    for (int i = 0; i < 3 * WARM; i++) {
        long numbers[2] = {i + rank, rank}, word = rank == i % 2 ? i : -1;
        if (i % 7 == rank) usleep(200);
        OK(MPI_Allreduce(MPI_IN_PLACE, numbers, 2, MPI_LONG, i % 5 ? MPI_SUM : MPI_MAX, WORLD));
        CHECK(numbers[0] == (i % 5 ? 2 * i + 1 : i + 1) && numbers[1] == 1);
        if (i % 11 == rank) usleep(200);
        OK(MPI_Bcast(&word, 1, MPI_LONG, i % 2, WORLD));
        CHECK(word == i);
        OK(MPI_Barrier(WORLD));
    }
}

/* Neither a stream of messages nor a loop of collectives holds up anything else. */
static void nothing_starves(void) {
    enum { STREAM = 200, LONG = 1 << 20 };
    MPI_Request request;
    MPI_Status status;
    if (rank == 0) OK(MPI_Isend(NULL, 0, MPI_INT, 0, 3, WORLD, &request));
    OK(MPI_Bcast(NULL, 0, MPI_INT, 0, WORLD));
    for (int i = 0; rank == 1 && i < STREAM; i++) OK(MPI_Send(NULL, 0, MPI_INT, 0, 3, WORLD));
    for (int i = 0; rank == 0 && i <= STREAM; i++) {
        OK(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 3, WORLD, &status));
        CHECK(status.MPI_SOURCE == (i > 0));
    }
    if (rank == 0) OK(MPI_Wait(&request, MPI_STATUS_IGNORE));

    static char bytes[LONG];
    if (rank == 0) OK(MPI_Isend(bytes, LONG, MPI_CHAR, 1, 4, WORLD, &request));
    else OK(MPI_Irecv(bytes, LONG, MPI_CHAR, 0, 4, WORLD, &request));
    for (int arrived = 0; !arrived;) {
        if (rank == 1) OK(MPI_Test(&request, &arrived, MPI_STATUS_IGNORE));
        else usleep(50); /* So this rank never has to wait. */
        OK(MPI_Bcast(&arrived, 1, MPI_INT, 1, WORLD));
    }
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

static void windows(void) {
    long *exposed, one = 1, old = -1, pair[2] = {5, 6};
    MPI_Win window;
    OK(MPI_Win_allocate(sizeof pair, sizeof one, MPI_INFO_NULL, WORLD, &exposed, &window));
    OK(MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN));
    FAILS(MPI_Put(&one, 1, MPI_LONG, right, 0, 1, MPI_LONG, window), MPI_ERR_RMA_SYNC, "no access epoch");
    OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, window));
    OK(MPI_Put(pair, 2, MPI_LONG, right, 0, 2, MPI_LONG, window));
    FAILS(MPI_Put(pair, 2, MPI_LONG, right, 1, 2, MPI_LONG, window), MPI_ERR_RMA_RANGE, "16 bytes");
    FAILS(MPI_Put(pair, 2, MPI_LONG, right, 0, 1, MPI_LONG, window), MPI_ERR_TRUNCATE, "16 bytes");
    FAILS(MPI_Get(&old, 1, MPI_LONG, right, -1, 1, MPI_LONG, window), MPI_ERR_DISP, "-1");
    FAILS(MPI_Put(&one, 1, MPI_LONG, rank, 0, 1, MPI_LONG, window), MPI_ERR_RMA_SYNC, "no access epoch");
    FAILS(MPI_Win_flush(rank, window), MPI_ERR_RMA_SYNC, "no access epoch");
    for (int i = 0; i < WARM; i++) {
        OK(MPI_Win_flush(right, window));
        OK(MPI_Fetch_and_op(&one, &old, MPI_LONG, right, 1, i == 50 ? MPI_PROD : MPI_SUM, window));
        OK(MPI_Win_flush(right, window));
        CHECK(old == 6 + i - (i > 50));
    }
    OK(MPI_Get(pair, 2, MPI_LONG, right, 0, 2, MPI_LONG, window));
    OK(MPI_Win_unlock(right, window));
    CHECK(pair[0] == 5 && pair[1] == 5 + WARM);
    FAILS(MPI_Win_flush(right, window), MPI_ERR_RMA_SYNC, "MPI_Win_lock");
    OK(MPI_Win_free(&window));
}

int main(void) {
    begin(MPI_THREAD_SINGLE);
    messages();
    every_short_length();
    an_earlier_receive_comes_first();
    collectives();
    nothing_starves();
    windows();
    return end();
}
