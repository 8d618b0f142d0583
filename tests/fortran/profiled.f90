! A profiler replaces a procedure under its specific name, and reaches ours through PMPI.
subroutine MPI_Bcast_f08ts(buffer, count, datatype, root, comm, ierror)
  use mpi_f08, ours => MPI_Bcast_f08ts
  type(*), dimension(..) :: buffer
  integer, intent(in) :: count, root
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Comm), intent(in) :: comm
  integer, optional, intent(out) :: ierror
  call PMPI_Bcast(buffer, count, datatype, root + 1, comm, ierror)
end subroutine

program profiled
  use mpi_f08
  implicit none
  integer :: rank, shared
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  shared = rank
  call MPI_Bcast(shared, 1, MPI_INTEGER, 0, MPI_COMM_WORLD)
  if (shared /= 1) error stop 'the profiler was not called'
  call MPI_Finalize()
  if (rank == 0) print '(a)', 'ok'
end program
