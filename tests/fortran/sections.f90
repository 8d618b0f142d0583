! Array sections as the buffers of mpi_f08, on 2 or more ranks.
program sections
  use mpi_f08
  implicit none
  type(MPI_Comm), parameter :: self = MPI_COMM_SELF
  integer :: rank, ranks, i
  integer, asynchronous :: cube(4, 5, 6), numbered(4, 5, 6)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  numbered = reshape([(i, i = 1, size(cube))], shape(cube))
  call check(MPI_SUBARRAYS_SUPPORTED, 'sections are claimed')
  call blocking()
  call every_prefix()
  call persistent()
  call one_sided()
  call refused()
  call MPI_Finalize()
  if (rank == 0) print '(a)', 'ok'

contains
  include 'check.inc'

  subroutine blocking()
    integer :: expected(4, 5, 6)
    cube = 0
    expected = 0
    expected(:, 1:5:2, 6:2:-4) = ranks * reshape(numbered(1:4:3, 2:5, 1:3), [4, 3, 2])
    call MPI_Allreduce(numbered(1:4:3, 2:5, 1:3), cube(:, 1:5:2, 6:2:-4), 24, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    call check(all(cube == expected), 'a reduction between sections')
  end subroutine

  ! A count may end inside any dimension, or inside an element.
  subroutine every_prefix()
    integer(1) :: expected(4 * 18), got(4 * 18)
    integer :: count
    type(MPI_Request) :: request
    expected = transfer(numbered(4:1:-2, 1:5:2, 2:4), expected)
    do count = 0, size(expected)
      call MPI_Isend(numbered(4:1:-2, 1:5:2, 2:4), count, MPI_BYTE, 0, 0, self, request)
      got = -1
      call MPI_Recv(got, size(got), MPI_BYTE, 0, 0, self, MPI_STATUS_IGNORE)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      call check(all(got(:count) == expected(:count)) .and. all(got(count + 1:) == -1), 'a prefix')
    end do
  end subroutine

  subroutine persistent()
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    integer :: round, count
    cube = 0
    call MPI_Recv_init(cube(2, :, 3), 5_MPI_COUNT_KIND, MPI_INTEGER, 0, 0, self, request)
    do round = 1, 2
      call MPI_Start(request)
      call MPI_Send([(round * i, i = 1, 4)], 4, MPI_INTEGER, 0, 0, self)
      call MPI_Wait(request, status)
      call MPI_Get_count(status, MPI_INTEGER, count)
      call check(count == 4 .and. sum(cube) == 10 * round, 'only the section is written')
      call check(all(cube(2, :4, 3) == round * [1, 2, 3, 4]), 'each start fills the section')
    end do
    call MPI_Request_free(request)
  end subroutine

  subroutine one_sided()
    type(MPI_Win) :: win
    integer, asynchronous :: exposed(6)
    exposed = 0
    call MPI_Win_create(exposed, 24_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
    call MPI_Win_fence(0, win)
    call MPI_Accumulate(numbered(3, 2, :), 6, MPI_INTEGER, 0, 0_MPI_ADDRESS_KIND, 6, MPI_INTEGER, MPI_SUM, win)
    call MPI_Win_fence(0, win)
    if (rank == 0) call check(all(exposed == ranks * numbered(3, 2, :)), 'accumulated from a section')
    call MPI_Win_free(win)
  end subroutine

  ! MPI_COMM_WORLD and MPI_COMM_SELF keep their fatal handlers.
  subroutine refused()
    type(MPI_Request) :: request
    type(MPI_Comm) :: comm
    type(MPI_Win) :: win
    type(MPI_File) :: file
    integer :: code
    call MPI_Comm_dup(MPI_COMM_WORLD, comm)
    call MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN)
    call MPI_Irecv(cube(1, 1, :), 7, MPI_INTEGER, 0, 0, comm, request, code)
    call is_error(code, MPI_ERR_COUNT, 'buf is an array section with gaps, but 7 items of the datatype do not fit in its 24')
    call MPI_Psend_init(cube(1, 1, :), 4, 2_MPI_COUNT_KIND, MPI_INTEGER, 0, 0, comm, MPI_INFO_NULL, request, code)
    call is_error(code, MPI_ERR_COUNT, '8 items')
    call MPI_Irecv(cube(1, 1, :), 1, MPI_DATATYPE_NULL, 0, 0, comm, request, code)
    call is_error(code, MPI_ERR_TYPE, 'MPI_DATATYPE_NULL')
    call MPI_Comm_attach_buffer(comm, cube(1, :, :), 120, code)
    call is_error(code, MPI_ERR_BUFFER, 'buffer is an array section with gaps')
    call MPI_Win_create(cube(1, 1, :), 24_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, comm, win, code)
    call is_error(code, MPI_ERR_BUFFER, 'base is an array section with gaps')

    call MPI_Win_create_dynamic(MPI_INFO_NULL, comm, win)
    call MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN)
    call MPI_Win_attach(win, cube(1, 1, :), 24_MPI_ADDRESS_KIND, code)
    call is_error(code, MPI_ERR_BUFFER, 'MPI_Win_attach')
    call MPI_Win_free(win)

    ! Rank 0 alone is wrong, and the others do not wait for it.
    call MPI_File_open(comm, 'refused', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file)
    call MPI_File_iread_all(file, cube(1, 1, :), merge(7, 6, rank == 0), MPI_INTEGER, request, code)
    if (rank == 0) call is_error(code, MPI_ERR_COUNT, '7 items')
    if (rank /= 0) call MPI_Wait(request, MPI_STATUS_IGNORE, code)
    call MPI_File_close(file)

    call MPI_Send(cube, 1, MPI_INTEGER, ranks, 0, comm, code)
    call is_error(code, MPI_ERR_RANK, 'dest')
    call MPI_Comm_free(comm)
  end subroutine

  subroutine is_error(code, class, words)
    integer, intent(in) :: code, class
    character(*), intent(in) :: words
    character(MPI_MAX_ERROR_STRING) :: text
    integer :: found, length
    call MPI_Error_class(code, found)
    call MPI_Error_string(code, text, length)
    call check(found == class .and. index(text, words) > 0, text(:length))
  end subroutine
end program
