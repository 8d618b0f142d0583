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

! The interface of this one is BIND(C), and the profiler's procedure is not.
subroutine MPI_Irecv_f08ts(buf, count, datatype, source, tag, comm, request, ierror)
  use mpi_f08, ours => MPI_Irecv_f08ts
  type(*), dimension(..), asynchronous :: buf
  integer, intent(in) :: count, source, tag
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Comm), intent(in) :: comm
  type(MPI_Request), intent(out) :: request
  integer, optional, intent(out) :: ierror
  call PMPI_Irecv(buf, size(buf), datatype, source, tag + 1, comm, request, ierror)
end subroutine

program profiled
  use mpi_f08
  implicit none
  type record
    character(3) :: name
    integer(1) :: flag
  end type
  type(record), asynchronous :: records(3)
  type(MPI_Request) :: request
  integer :: rank, shared
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  shared = rank
  call MPI_Bcast(shared, 1, MPI_INTEGER, 0, MPI_COMM_WORLD)
  if (shared /= 1) error stop 'the profiler was not called'
  records = record('---', 7_1)
  call MPI_Irecv(records%name(2:2), 0, MPI_CHARACTER, 0, 0, MPI_COMM_SELF, request)
  call MPI_Send('abc', 3, MPI_CHARACTER, 0, 1, MPI_COMM_SELF)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  if (any(records%name /= ['-a-', '-b-', '-c-']) .or. any(records%flag /= 7)) error stop 'the section was lost'
  call MPI_Finalize()
  if (rank == 0) print '(a)', 'ok'
end program
