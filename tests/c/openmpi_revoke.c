/* MPIX_Comm_revoke, for Open MPI 5's header and at least two ranks. The last rank revokes. */
#include "api.h"

#include <mpi-ext.h>

#define REVOKED(call) FAILS(call, MPIX_ERR_REVOKED, "revoked")

enum { LARGE = 1 << 18 };
static int out[LARGE], in[LARGE], last;
static MPI_Group everyone;

static MPI_Comm fresh(void) {
    MPI_Comm comm;
    OK(MPI_Comm_dup(WORLD, &comm));
    return comm;
}

static void later_calls_fail(MPI_Comm comm) {
    MPI_Comm other;
    MPI_Request request;
    int flag;
    CHECK(MPIX_Comm_is_revoked(comm, &flag) == MPI_SUCCESS && flag);
    REVOKED(MPI_Send(out, 1, MPI_INT, 0, 0, comm));
    REVOKED(MPI_Send(out, 0, MPI_INT, MPI_PROC_NULL, 0, comm));
    REVOKED(MPI_Recv(in, 0, MPI_INT, MPI_PROC_NULL, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE));
    REVOKED(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &flag, MPI_STATUS_IGNORE));
    REVOKED(MPI_Barrier(comm));
    REVOKED(MPI_Ibarrier(comm, &request));
    REVOKED(MPI_Comm_dup(comm, &other));
    REVOKED(MPI_Comm_split(comm, 0, 0, &other));
    OK(MPIX_Comm_revoke(comm) || MPI_Comm_size(comm, &flag));
}

static void recover(MPI_Comm comm) {
    MPI_Comm shrunk;
    int flag = ~(1 << rank), sum;
    later_calls_fail(comm);
    OK(MPIX_Comm_agree(comm, &flag) || MPIX_Comm_shrink(comm, &shrunk) || MPI_Comm_free(&comm));
    CHECK(flag == -(1 << size));
    OK(MPIX_Comm_is_revoked(shrunk, &flag) || MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, shrunk));
    CHECK(!flag && sum == size * last / 2);
    OK(MPI_Comm_free(&shrunk));
}

static int block_in(int call, MPI_Comm comm) {
    MPI_Comm other;
    MPI_Win window;
    MPI_File file;
    switch (call) {
    case 0: return MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
    case 1: return MPI_Ssend(out, 1, MPI_INT, last, 0, comm);
    case 2: return MPI_Send(out, LARGE, MPI_INT, last, 0, comm);
    case 3: return MPI_Probe(last, 0, comm, MPI_STATUS_IGNORE);
    case 4: return MPI_Barrier(comm);
    case 5: return MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, comm);
    case 6: return MPI_Allreduce(out, in, LARGE, MPI_INT, MPI_SUM, comm);
    case 7: return MPI_Alltoall(out, LARGE / size, MPI_INT, in, LARGE / size, MPI_INT, comm);
    case 8: return MPI_Bcast(in, LARGE, MPI_INT, last, comm);
    case 9: return MPI_Alltoallv(out, (int[]){9, 9, 9, 9}, (int[4]){0}, MPI_INT, in, (int[]){9, 9, 9, 9}, (int[]){0, 9, 18, 27}, MPI_INT, comm);
    case 10: return MPI_Win_create(in, sizeof in, 1, MPI_INFO_NULL, comm, &window);
    case 11: return MPI_File_open(comm, "never", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    case 12: return MPI_Comm_create_group(comm, everyone, 0, &other);
    default: return MPI_Comm_split(comm, 0, 0, &other);
    }
}

static void blocked_calls_end(void) {
    for (int call = 0; call <= 13; call++) {
        MPI_Comm comm = fresh();
        if (rank == last) OK(MPIX_Comm_revoke(comm));
        REVOKED(block_in(call, comm));
        recover(comm);
    }
}

static void requests_end(void) {
    enum { COUNT = 8, PERSISTENT = 4 };
    MPI_Comm comm = fresh();
    MPI_Request all[COUNT];
    int words[COUNT] = {0};
    if (rank != last) {
        OK(MPI_Recv_init(&words[0], 1, MPI_INT, last, 0, comm, &all[0]));
        OK(MPI_Precv_init(&words[1], 1, 1, MPI_INT, last, 0, comm, MPI_INFO_NULL, &all[1]));
        OK(MPI_Psend_init(&words[2], 1, 1, MPI_INT, last, 0, comm, MPI_INFO_NULL, &all[2]));
        OK(MPI_Barrier_init(comm, MPI_INFO_NULL, &all[3]) || MPI_Startall(PERSISTENT, all));
        OK(MPI_Irecv(&words[4], 1, MPI_INT, last, 0, comm, &all[4]) || MPI_Issend(out, 1, MPI_INT, last, 0, comm, &all[5]));
        OK(MPI_Isendrecv(out, LARGE, MPI_INT, last, 0, &words[6], 1, MPI_INT, last, 0, comm, &all[6]));
        OK(MPI_Iallreduce(out, in, LARGE, MPI_INT, MPI_SUM, comm, &all[7]));
    }
    OK(MPI_Barrier(WORLD));
    if (rank == last) OK(MPIX_Comm_revoke(comm));
    for (int i = 0; rank != last && i < COUNT; i++) REVOKED(MPI_Wait(&all[i], MPI_STATUS_IGNORE));
    for (int i = 0; rank != last && i < PERSISTENT; i++) {
        OK(MPI_Start(&all[i]));
        if (i == 2) REVOKED(MPI_Pready(0, all[i]));
        REVOKED(MPI_Wait(&all[i], MPI_STATUS_IGNORE));
        OK(MPI_Request_free(&all[i]));
    }
    recover(comm);
}

/* A rank that has its buffer back overwrites it. No other may end well with those bytes. */
static void a_call_that_ends_well_has_the_right_data(void) {
    MPI_Comm comm = fresh();
    MPI_Request request;
    int each = LARGE / size;
    for (int i = 0; i < LARGE; i++) out[i] = 7;
    if (rank == last) {
        OK(MPI_Ialltoall(out, each, MPI_INT, in, each, MPI_INT, comm, &request) || MPIX_Comm_revoke(comm));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        memset(out, 0, sizeof out);
    }
    OK(MPI_Barrier(WORLD));
    if (rank != last && !MPI_Ialltoall(out, each, MPI_INT, in, each, MPI_INT, comm, &request) && !MPI_Wait(&request, MPI_STATUS_IGNORE))
        for (int i = 0; i < each * size; i++) CHECK(in[i] == 7);
    for (int flag = 0; !flag;) OK(MPIX_Comm_is_revoked(comm, &flag));
    recover(comm);
}

static void both_groups_of_an_intercommunicator_hear(void) {
    MPI_Comm half, inter, shrunk;
    int flag;
    OK(MPI_Comm_split(WORLD, rank == last, 0, &half));
    OK(MPI_Intercomm_create(half, 0, WORLD, rank == last ? 0 : last, 0, &inter));
    if (rank == 0) OK(MPIX_Comm_revoke(inter));
    REVOKED(MPI_Recv(in, 1, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE));
    later_calls_fail(inter);
    OK(MPI_Barrier(half) || MPIX_Comm_shrink(inter, &shrunk) || MPI_Barrier(shrunk) || MPI_Comm_test_inter(shrunk, &flag));
    CHECK(flag);
}

int main(void) {
    begin(MPI_THREAD_SINGLE);
    CHECK(1 < size && size <= 4);
    last = size - 1;
    OK(MPI_Comm_group(WORLD, &everyone));
    for (int round = 0; round < 3; round++) {
        blocked_calls_end();
        requests_end();
        a_call_that_ends_well_has_the_right_data();
    }
    both_groups_of_an_intercommunicator_hear();
    /* Some ranks end without having heard of this one. */
    OK(MPIX_Comm_agree(WORLD, &(int){0}));
    if (rank == last) OK(MPIX_Comm_revoke(WORLD));
    return end();
}
