! What the compiler's flags rename or widen: functions, sentinels and predefined callbacks. On 2 ranks.
program flags
#ifdef MODULE
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: rank, total, key, copy, error
  integer(MPI_ADDRESS_KIND) :: value, state = 0
  logical :: found
  real(8) :: start

  call MPI_Init(error)
  start = MPI_Wtime()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  total = rank + 1
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  call check(total == 3, 'MPI_IN_PLACE')

  call MPI_Sendrecv_replace(total, 1, MPI_INTEGER, 0, 5, 0, 5, MPI_COMM_SELF, MPI_STATUS_IGNORE, error)
  call check(MPI_STATUS_IGNORE(MPI_TAG) /= 5, 'MPI_STATUS_IGNORE')

  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, state, error)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, state + 42, error)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
  call MPI_Comm_get_attr(copy, key, value, found, error)
  call check(found .and. value == 42, 'MPI_COMM_DUP_FN')
  call MPI_Comm_free(copy, error)

  call check(MPI_Wtick() > 1e-12 .and. MPI_Wtick() < 1, 'MPI_Wtick')
  call check(PMPI_Wtime() > start, 'MPI_Wtime')
  call MPI_Finalize(error)
  if (rank == 0) print '(a)', 'ok'

contains
  include 'check.inc'
end program
