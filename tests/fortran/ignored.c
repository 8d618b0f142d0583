/* The C half of ignored.f90: a library with Fortran entry points. */
#include <assert.h>
#include <mpi.h>

void old_ignored(MPI_Fint *one, MPI_Fint *several) {
    assert(one == MPI_F_STATUS_IGNORE && several == MPI_F_STATUSES_IGNORE);
}

void f08_ignored(MPI_F08_status *one, MPI_F08_status *several) {
    assert(one == MPI_F08_STATUS_IGNORE && several == MPI_F08_STATUSES_IGNORE);
}
