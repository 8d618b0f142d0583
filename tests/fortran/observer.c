/* A profiler for C, which counts the calls that it sees. */
#include <mpi.h>
#include <stdlib.h>

static int seen;

int calls_seen(void)
{
    int count = seen;
    seen = 0;
    return count;
}

#define OBSERVE(name, parameters, arguments) \
    int name parameters { seen++; return P##name arguments; }

OBSERVE(MPI_Barrier, (MPI_Comm comm), (comm))
OBSERVE(MPI_Waitall, (int count, MPI_Request all[], MPI_Status *statuses), (count, all, statuses))
OBSERVE(MPI_Comm_set_attr, (MPI_Comm comm, int key, void *value), (comm, key, value))
OBSERVE(MPI_Comm_create_keyval,
        (MPI_Comm_copy_attr_function *copy, MPI_Comm_delete_attr_function *drop, int *key, void *state),
        (copy, drop, key, state))
OBSERVE(MPI_Type_hindexed, (int count, int lengths[], MPI_Aint places[], MPI_Datatype old, MPI_Datatype *made),
        (count, lengths, places, old, made))

/* Its own call follows C's rules, although Fortran's is under way. */
int MPI_Comm_get_attr(MPI_Comm comm, int key, void *value, int *found)
{
    int *is_global, has;
    PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_WTIME_IS_GLOBAL, &is_global, &has);
    if (!has || *is_global > 1)
        abort();
    seen++;
    return PMPI_Comm_get_attr(comm, key, value, found);
}
