! The profiler of observer.c sees each MPI_ call once and no PMPI_ call, and they keep Fortran's rules.
program observed
  implicit none
  include 'mpif.h'
  interface
    integer function calls_seen() bind(C)
    end function
  end interface
  external :: increment
  integer :: rank, key, copy, made, extent, requests(2), error
  integer(MPI_ADDRESS_KIND) :: value, state = 5
  logical :: found

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  requests = MPI_REQUEST_NULL
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call check(calls_seen() == 2, 'plain calls')

  call MPI_Comm_create_keyval(increment, MPI_COMM_NULL_DELETE_FN, key, state, error)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 37_MPI_ADDRESS_KIND, error)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
  call MPI_Comm_get_attr(copy, key, value, found, error)
  call check(calls_seen() == 3 .and. found .and. value == 42, 'a callback and an attribute')
  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, error)
  call check(calls_seen() == 1 .and. value == huge(0), 'a predefined attribute')

  call MPI_Type_hindexed(2, [1, 1], [0, 16], MPI_INTEGER, made, error)
  call MPI_Type_extent(made, extent, error)
  call check(calls_seen() == 1 .and. extent == 20, 'a removed procedure')

  call PMPI_Barrier(MPI_COMM_WORLD, error)
  call PMPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, error)
  call check(calls_seen() == 0 .and. value == huge(0), 'PMPI_ calls')

  call MPI_Type_free(made, error)
  call MPI_Comm_free(copy, error)
  call MPI_Finalize(error)
  if (rank == 0) print '(a)', 'ok'

contains
  include 'check.inc'
end program

subroutine increment(comm, key, state, value, copy, keep, error)
  integer :: comm, key, error
  integer(8) :: state, value, copy
  logical :: keep
  copy = value + state
  keep = .true.
  error = 0
end subroutine
