/* Sessions. The argument picks a scene; the default has no MPI_Init at all. */
#include "api.h"

#include <pthread.h>
#include <unistd.h>

static MPI_Session open_session(void) {
    MPI_Session session;
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    return session;
}

static MPI_Comm comm_of(MPI_Session session, const char *set, const char *tag) {
    MPI_Group group;
    MPI_Comm comm;
    OK(MPI_Group_from_session_pset(session, set, &group));
    OK(MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    OK(MPI_Group_free(&group));
    return comm;
}

static void sum_ranks(MPI_Comm comm) {
    int own, all, sum;
    OK(MPI_Comm_rank(comm, &own));
    OK(MPI_Comm_size(comm, &all));
    OK(MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, comm));
    CHECK(sum == all * (all - 1) / 2);
}

static void *whole_session(void *tag) {
    MPI_Session session = open_session();
    MPI_Comm comm = comm_of(session, "mpi://WORLD", tag);
    sum_ranks(comm);
    OK(MPI_Comm_free(&comm));
    OK(MPI_Session_finalize(&session));
    CHECK(session == MPI_SESSION_NULL);
    return NULL;
}

static void process_sets(MPI_Session session) {
    char name[8], value[32];
    int count, length = sizeof name, flag;
    MPI_Info info;
    MPI_Group group;
    OK(MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count));
    OK(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, name));
    CHECK(count >= 2 && length == sizeof "mpi://WORLD" && !strcmp(name, "mpi://W"));
    FAILS(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, count, &length, name), MPI_ERR_ARG, "n is");
    FAILS(MPI_Group_from_session_pset(session, "mpi://MOON", &group), MPI_ERR_ARG, "mpi://SELF");
    OK(MPI_Session_get_pset_info(session, "mpi://WORLD", &info));
    OK(MPI_Info_get(info, "mpi_size", sizeof value - 1, value, &flag));
    CHECK(flag && atoi(value) == size);
    OK(MPI_Info_free(&info));
}

/* Its buffer serves its own communicators and their children, and no others. */
static void buffers(MPI_Session session, MPI_Comm comm) {
    MPI_Session other = open_session();
    MPI_Comm child, foreign = comm_of(other, "mpi://SELF", "foreign");
    int word = rank, bytes;
    void *address;
    OK(MPI_Comm_split(comm, rank, 0, &child));
    OK(MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0));
    OK(MPI_Bsend(&word, 1, MPI_INT, 0, 0, child));
    FAILS(MPI_Bsend(&word, 1, MPI_INT, 0, 0, foreign), MPI_ERR_BUFFER, "no buffer");
    OK(MPI_Recv(&word, 1, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE));
    OK(MPI_Session_flush_buffer(session));
    OK(MPI_Session_detach_buffer(session, &address, &bytes));
    CHECK(address == MPI_BUFFER_AUTOMATIC);
    OK(MPI_Comm_free(&child));
    OK(MPI_Comm_free(&foreign));
    OK(MPI_Session_finalize(&other));
}

static void two_groups(MPI_Session session) {
    MPI_Group all, sides[2];
    MPI_Comm inter, merged;
    int evens[1][3] = {{0, size - 1, 2}}, side = rank % 2, remote;
    OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &all));
    OK(MPI_Group_range_incl(all, 1, evens, &sides[0]));
    OK(MPI_Group_difference(all, sides[0], &sides[1]));
    FAILS(MPI_Comm_create_from_group(sides[!side], "x", MPI_INFO_NULL, MPI_ERRORS_RETURN, &inter),
          MPI_ERR_GROUP, "lacks");
    /* Only a leader needs the other group. */
    OK(MPI_Intercomm_create_from_groups(sides[side], 0, rank < 2 ? sides[!side] : MPI_GROUP_NULL, 0,
                                        "halves", MPI_INFO_NULL, MPI_ERRORS_RETURN, &inter));
    OK(MPI_Comm_remote_size(inter, &remote));
    CHECK(remote == (size + side) / 2);
    OK(MPI_Intercomm_merge(inter, side, &merged));
    sum_ranks(merged);
}

static void without_a_world(void) {
    int flag, *largest_tag;
    MPI_Session session = open_session();
    MPI_Comm comm = comm_of(session, "mpi://WORLD", "main"), twin = comm_of(session, "mpi://WORLD", "main");
    OK(MPI_Comm_rank(comm, &rank));
    OK(MPI_Comm_size(comm, &size));
    OK(MPI_Initialized(&flag));
    CHECK(!flag);
    OK(MPI_Comm_get_attr(comm, MPI_TAG_UB, &largest_tag, &flag));
    CHECK(flag && *largest_tag >= 32767);

    /* Equal groups and tags still give separate communicators. */
    MPI_Request request;
    OK(MPI_Isend(&size, 1, MPI_INT, rank, 0, twin, &request));
    OK(MPI_Iprobe(rank, 0, comm, &flag, MPI_STATUS_IGNORE));
    CHECK(!flag);
    OK(MPI_Recv(&flag, 1, MPI_INT, rank, 0, twin, MPI_STATUS_IGNORE));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));

    process_sets(session);
    buffers(session, comm);
    if (size > 1) two_groups(session);
    OK(MPI_Session_finalize(&session));
    OK(MPI_Finalized(&flag));
    CHECK(!flag);

    for (int again = 0; again < 3; again++) whole_session("again");
    pthread_t threads[3];
    char *tags[] = {"a", "b", "c"};
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, whole_session, tags[i]);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}

/* Sessions that begin before the world, outlive it, and begin after it. */
static void around_the_world(int outlives) {
    MPI_Session session = open_session();
    MPI_Comm comm = comm_of(session, "mpi://WORLD", "early");
    if (!outlives) OK(MPI_Session_finalize(&session));
    begin(MPI_THREAD_SINGLE);
    whole_session("during");
    sum_ranks(WORLD);
    OK(MPI_Finalize());
    if (outlives) {
        sum_ranks(comm);
        OK(MPI_Session_finalize(&session));
    }
    whole_session("after");
}

/* Rank 0 finishes a whole session while the others have not begun one. */
static void alone(void) {
    rank = atoi(getenv("PMI_RANK"));
    while (rank > 0 && access("finished", F_OK) != 0) usleep(1000);
    MPI_Session session = open_session();
    sum_ranks(comm_of(session, "mpi://SELF", "alone"));
    OK(MPI_Session_finalize(&session));
    fclose(fopen("finished", "w"));
}

int main(int argc, char **argv) {
    const char *scene = argc > 1 ? argv[1] : "";
    if (!strcmp(scene, "alone")) alone();
    else if (!strcmp(scene, "outliving")) around_the_world(1);
    else if (!strcmp(scene, "following")) around_the_world(0);
    else without_a_world();
    if (rank == 0) puts("ok");
    return 0;
}
