! Sessions, partitioned messages and spawning, on 2 ranks. The children are this program.
program processes
  use mpi_f08
  implicit none
  type(MPI_Comm) :: parent
  integer :: rank

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_get_parent(parent)
  if (parent == MPI_COMM_NULL) then
    call sessions()
    call partitioned()
    call spawn()
    if (rank == 0) print '(a)', 'ok'
  else
    call report()
  end if
  call MPI_Finalize()

contains
  include 'check.inc'

  subroutine sessions()
    type(MPI_Session) :: session
    type(MPI_Group) :: group
    type(MPI_Comm) :: comm
    character(MPI_MAX_PSET_NAME_LEN) :: name
    integer :: length, comparison
    call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session)
    length = len(name)
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, name)
    call check(name == 'mpi://WORLD' .and. length == 11, 'the first process set')
    call MPI_Group_from_session_pset(session, name, group)
    call MPI_Comm_create_from_group(group, 'tag', MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, comm)
    call MPI_Comm_rank(comm, comparison)
    call check(comparison == rank, 'its ranks')
    call MPI_Group_free(group)
    call MPI_Comm_free(comm)
    call MPI_Session_finalize(session)
  end subroutine

  subroutine partitioned()
    integer(MPI_COUNT_KIND), parameter :: each = 2
    integer, asynchronous :: words(4)
    type(MPI_Request) :: request
    integer :: ierr
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
    call MPI_Psend_init(words, 2, each - each**32, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, request, ierr)
    call check(ierr /= MPI_SUCCESS, 'all 64 bits of the count are read')
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL)
    words = [1, 2, 3, 4] * (1 - rank)
    if (rank == 0) call MPI_Psend_init(words, 2, each, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, request)
    if (rank == 1) call MPI_Precv_init(words, 2, each, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, request)
    call MPI_Start(request)
    if (rank == 0) call MPI_Pready_list(2, array_of_partitions=[1, 0], request=request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_Request_free(request)
    call check(all(words == [1, 2, 3, 4]), 'both partitions')
  end subroutine

  subroutine spawn()
    character(1000) :: commands(2)
    character(8) :: arguments(2, 3)
    character(20) :: heard
    type(MPI_Comm) :: children
    call get_command_argument(0, commands(1))
    commands(2) = commands(1)
    ! Only the root's lists need an end.
    arguments = 'endless'
    if (rank == 0) arguments(1, :) = [character(8) :: ' a b', 'c', '']
    if (rank == 0) arguments(2, 1:2) = [character(8) :: 'd', '']
    call MPI_Comm_spawn_multiple(2, commands, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                                 MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE)
    call MPI_Recv(heard, len(heard), MPI_CHARACTER, rank, 0, children, MPI_STATUS_IGNORE)
    call check(heard == merge('a b,c,', 'd,    ', rank == 0), heard)
    call MPI_Comm_disconnect(children)
  end subroutine

  subroutine report()
    character(20) :: joined, argument
    integer :: i
    integer(MPI_ADDRESS_KIND) :: universe
    logical :: found
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, universe, found)
    call check(.not. found .or. universe >= 4, 'the universe holds the parents too')
    joined = ''
    do i = 1, command_argument_count()
      call get_command_argument(i, argument)
      joined = trim(joined)//trim(argument)//','
    end do
    call MPI_Send(joined, len(joined), MPI_CHARACTER, rank, 0, parent)
    call MPI_Comm_disconnect(parent)
  end subroutine
end program
