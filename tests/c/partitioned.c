/* Partitioned communication around a ring. */
#include <pthread.h>

#include "api.h"

enum { THREADS = 4 };
#define NO_INFO MPI_INFO_NULL
#define IGNORE MPI_STATUS_IGNORE

static int arrived(MPI_Request request, int partition) {
    int flag;
    OK(MPI_Parrived(request, partition, &flag));
    return flag;
}

static void release(MPI_Request pair[2]) { OK(MPI_Request_free(&pair[0]) || MPI_Request_free(&pair[1])); }

/* Three partitions arrive as two, into every other int. The first can be read while the last is not ready. */
static void partitions_travel_alone(int sixth) {
    int total = 6 * sixth, *out = malloc(total * sizeof *out), *in = malloc(2 * total * sizeof *in), count;
    MPI_Request pair[2];
    MPI_Status status;
    MPI_Datatype spaced;
    OK(MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced) || MPI_Type_commit(&spaced));
    OK(MPI_Psend_init(out, 3, 2 * sixth, MPI_INT, right, 7, WORLD, NO_INFO, &pair[0]));
    OK(MPI_Precv_init(in, 2, 3 * sixth, spaced, left, 7, WORLD, NO_INFO, &pair[1]));
    OK(MPI_Type_free(&spaced));
    CHECK(arrived(pair[1], 0) && arrived(MPI_REQUEST_NULL, 0));
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < total; i++) out[i] = i + 10 * rank + round;
        OK(MPI_Startall(2, pair));
        OK(MPI_Pready(1, pair[0]) || MPI_Barrier(WORLD));
        CHECK(!arrived(pair[1], 0) && !arrived(pair[1], 1));
        OK(MPI_Barrier(WORLD) || MPI_Pready(0, pair[0]));
        while (!arrived(pair[1], 0)) continue;
        for (int i = 0; i < total / 2; i++) CHECK(in[2 * i] == i + 10 * left + round);
        CHECK(!arrived(pair[1], 1));
        OK(MPI_Barrier(WORLD) || MPI_Pready_list(1, (int[]){2}, pair[0]));
        OK(MPI_Wait(&pair[1], &status) || MPI_Wait(&pair[0], IGNORE));
        OK(MPI_Get_count(&status, MPI_INT, &count));
        CHECK(count == total && status.MPI_SOURCE == left && status.MPI_TAG == 7);
        for (int i = 0; i < total; i++) CHECK(in[2 * i] == i + 10 * left + round);
    }
    release(pair);
    free(out), free(in);
}

/* Neither the order of the starts nor an ordinary message with that tag changes what matches. */
static void the_order_of_making_decides(void) {
    int out[3] = {1, 2, 3}, in[3] = {0};
    MPI_Request all[5];
    OK(MPI_Irecv(&in[2], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &all[4]));
    for (int i = 0; i < 2; i++) {
        OK(MPI_Psend_init(&out[i], 1, 1, MPI_INT, right, 0, WORLD, NO_INFO, &all[i]));
        OK(MPI_Precv_init(&in[i], 1, 1, MPI_INT, left, 0, WORLD, NO_INFO, &all[2 + i]));
    }
    for (int i = 1; i >= 0; i--) OK(MPI_Start(&all[i]) || MPI_Pready(0, all[i]));
    OK(MPI_Startall(2, all + 2) || MPI_Send(&out[2], 1, MPI_INT, right, 0, WORLD));
    OK(MPI_Waitall(5, all, MPI_STATUSES_IGNORE));
    CHECK(in[0] == 1 && in[1] == 2 && in[2] == 3);
    release(all), release(all + 2);
}

static MPI_Request shared[2];

static void *ready_own_share(void *number) {
    for (int i = (int)(size_t)number; i < 64; i += THREADS) OK(MPI_Pready(i, shared[0]));
    return NULL;
}

static void threads_mark_while_another_waits(void) {
    int out[64], in[64];
    pthread_t threads[THREADS];
    for (int i = 0; i < 64; i++) out[i] = i + rank;
    OK(MPI_Psend_init(out, 64, 1, MPI_INT, right, 1, WORLD, NO_INFO, &shared[0]));
    OK(MPI_Precv_init(in, 4, 16, MPI_INT, left, 1, WORLD, NO_INFO, &shared[1]));
    OK(MPI_Startall(2, shared));
    for (size_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, ready_own_share, (void *)i);
    OK(MPI_Waitall(2, shared, MPI_STATUSES_IGNORE));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 64; i++) CHECK(in[i] == i + left);
    release(shared);
}

static void misuse(void) {
    int out[4] = {0}, in[4], flag;
    MPI_Request pair[2];
    MPI_Status status;
    FAILS(MPI_Psend_init(out, 0, 1, MPI_INT, right, 0, WORLD, NO_INFO, pair), MPI_ERR_ARG, "partitions is 0");
    FAILS(MPI_Precv_init(in, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, NO_INFO, pair), MPI_ERR_RANK, "source");
    FAILS(MPI_Precv_init(in, 1, 1, MPI_INT, left, MPI_ANY_TAG, WORLD, NO_INFO, pair), MPI_ERR_TAG, "wildcard");
    OK(MPI_Psend_init(out, 2, 2, MPI_INT, right, 2, WORLD, NO_INFO, &pair[0]));
    OK(MPI_Precv_init(in, 3, 1, MPI_INT, left, 2, WORLD, NO_INFO, &pair[1]));
    FAILS(MPI_Pready(0, pair[0]), MPI_ERR_REQUEST, "not active");
    OK(MPI_Startall(2, pair) || MPI_Pready(0, pair[0]));
    FAILS(MPI_Pready(0, pair[0]), MPI_ERR_ARG, "already ready");
    FAILS(MPI_Pready(2, pair[0]), MPI_ERR_ARG, "partitions 0 to 1");
    FAILS(MPI_Pready(0, pair[1]), MPI_ERR_REQUEST, "no partitioned send");
    FAILS(MPI_Parrived(pair[0], 0, &flag), MPI_ERR_REQUEST, "no partitioned receive");
    OK(MPI_Pready_range(1, 1, pair[0]) || MPI_Wait(&pair[0], IGNORE));
    FAILS(MPI_Wait(&pair[1], IGNORE), MPI_ERR_TRUNCATE, "sends 16 bytes, but the partitions hold 12");
    release(pair);

    OK(MPI_Psend_init(out, 2, 1, MPI_INT, right, 3, WORLD, NO_INFO, &pair[0]));
    OK(MPI_Precv_init(in, 3, 1, MPI_INT, left, 3, WORLD, NO_INFO, &pair[1]));
    OK(MPI_Startall(2, pair) || MPI_Pready_range(0, 1, pair[0]) || MPI_Wait(&pair[0], IGNORE));
    OK(MPI_Wait(&pair[1], &status) || MPI_Get_count(&status, MPI_INT, &flag));
    CHECK(flag == 2);
    release(pair);

    OK(MPI_Psend_init(out, 2, 2, MPI_INT, MPI_PROC_NULL, 0, WORLD, NO_INFO, &pair[0]));
    OK(MPI_Precv_init(in, 2, 2, MPI_INT, MPI_PROC_NULL, 0, WORLD, NO_INFO, &pair[1]));
    OK(MPI_Startall(2, pair) || MPI_Pready_range(0, 1, pair[0]));
    CHECK(arrived(pair[1], 1));
    OK(MPI_Wait(&pair[0], IGNORE) || MPI_Wait(&pair[1], &status));
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL);
    release(pair);
}

int main(void) {
    begin(MPI_THREAD_MULTIPLE);
    partitions_travel_alone(0);
    partitions_travel_alone(1);
    partitions_travel_alone(20000);
    the_order_of_making_decides();
    threads_mark_while_another_waits();
    misuse();
    return end();
}
