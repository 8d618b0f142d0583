/* Splits by hardware. Two ranks of one node bind themselves, to one CPU and then to two. */
#define _GNU_SOURCE
#include <sched.h>

#include "api.h"

static void bind_to(int cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    CHECK(sched_setaffinity(0, sizeof set, &set) == 0);
}

static const char *value_in(MPI_Info info, const char *key) {
    static char value[64];
    int length = sizeof value, found;
    OK(MPI_Info_get_string(info, key, &length, value, &found) || MPI_Info_free(&info));
    return found ? value : "";
}

static int is_confined_to(const char *resource) {
    MPI_Info info;
    OK(MPI_Get_hw_resource_info(&info));
    return strcmp(value_in(info, resource), "true") == 0;
}

/* The size of the new communicator, or 0. An unguided split names its resource in `chosen`. */
static const char *chosen;
static int split(int type, const char *resource) {
    MPI_Info info;
    MPI_Comm comm;
    int members = 0;
    OK(MPI_Info_create(&info));
    if (resource) OK(MPI_Info_set(info, "mpi_hw_resource_type", resource));
    OK(MPI_Comm_split_type(WORLD, type, 0, info, &comm));
    if (comm != MPI_COMM_NULL) OK(MPI_Comm_size(comm, &members) || MPI_Comm_free(&comm));
    chosen = value_in(info, "mpi_hw_resource_type");
    return members;
}

static void by_process_set(const char *name, int expected) {
    MPI_Session session;
    MPI_Group group;
    MPI_Info info;
    MPI_Comm all, part;
    int members;
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    OK(MPI_Comm_create_from_group(group, name, MPI_INFO_NULL, MPI_ERRORS_RETURN, &all));
    OK(MPI_Info_create(&info) || MPI_Info_set(info, "mpi_pset_name", name));
    OK(MPI_Comm_split_type(all, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &part) || MPI_Comm_size(part, &members));
    CHECK(members == expected);
    OK(MPI_Comm_free(&part) || MPI_Comm_free(&all) || MPI_Group_free(&group) || MPI_Session_finalize(&session));
}

int main(void) {
    cpu_set_t all;
    int cpus[2], found = 0;
    begin(MPI_THREAD_SINGLE);
    by_process_set("mpi://WORLD", size);
    by_process_set("mpi://SELF", 1);
    if (split(MPI_COMM_TYPE_SHARED, NULL) < size) {
        CHECK(split(MPI_COMM_TYPE_HW_UNGUIDED, NULL) == size / 2 && !strcmp(chosen, "hwloc://Machine"));
        return end();
    }
    CHECK(size == 2 && sched_getaffinity(0, sizeof all, &all) == 0);
    for (int cpu = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
        if (CPU_ISSET(cpu, &all)) cpus[found++] = cpu;

    bind_to(cpus[0]);
    CHECK(is_confined_to("hwloc://PU") && is_confined_to("hwloc://Core"));
    CHECK(split(MPI_COMM_TYPE_HW_GUIDED, "hwloc://Core") == 2);
    CHECK(split(MPI_COMM_TYPE_RESOURCE_GUIDED, "socket") == 2);
    CHECK(split(MPI_COMM_TYPE_HW_GUIDED, "abacus") == 0 && split(MPI_COMM_TYPE_HW_UNGUIDED, NULL) == 0);
    if (found < 2) return end();

    bind_to(cpus[rank]);
    CHECK(split(MPI_COMM_TYPE_HW_GUIDED, "pu") == 1 && split(MPI_COMM_TYPE_HW_UNGUIDED, NULL) == 1);
    char level[64];
    CHECK(split(MPI_COMM_TYPE_HW_GUIDED, strcpy(level, chosen)) == 1);

    if (rank == 0) CHECK(sched_setaffinity(0, sizeof all, &all) == 0);
    CHECK(is_confined_to("hwloc://PU") == rank && is_confined_to("hwloc://Machine"));
    CHECK(split(MPI_COMM_TYPE_HW_GUIDED, "hwloc://PU") == rank);
    return end();
}
