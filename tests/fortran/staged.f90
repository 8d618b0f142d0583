! Sections that no simple datatype describes, in operations that outlive their call. On 2 or more ranks.
program staged
  use mpi_f08
  implicit none
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD, self = MPI_COMM_SELF
  integer(MPI_ADDRESS_KIND), parameter :: zero = 0
  type record
    integer :: given, guard, got
  end type
  type(record), asynchronous :: r(24)
  type(MPI_Request) :: request
  type(MPI_Datatype) :: alternate
  integer :: rank, ranks, next, previous, i

  call MPI_Init()
  call MPI_Comm_rank(world, rank)
  call MPI_Comm_size(world, ranks)
  next = modulo(rank + 1, ranks)
  previous = modulo(rank - 1, ranks)
  call MPI_Type_vector(3, 1, 2, MPI_INTEGER, alternate)
  call MPI_Type_commit(alternate)
  call reductions()
  call varied_blocks()
  call interleaved()
  call partitioned()
  call one_sided()
  call files()
  call MPI_Type_free(alternate)
  call MPI_Finalize()
  if (rank == 0) print '(a)', 'ok'

contains
  include 'check.inc'

  subroutine reset()
    r = [(record(100 * rank + i, -7, -1), i = 1, size(r))]
  end subroutine

  subroutine expect(values, what)
    integer, intent(in) :: values(:)
    character(*), intent(in) :: what
    call check(all(r(:size(values))%got == values), what)
    call check(all(r(size(values) + 1:)%got == -1) .and. all(r%guard == -7), what // ': other memory')
  end subroutine

  subroutine reductions()
    integer :: round
    logical :: done
    call reset()
    call MPI_Iallreduce(r%given, r%got, 3, MPI_INTEGER, MPI_MAX, world, request)
    r(4)%got = 44
    done = .false.
    do while (.not. done)
      call MPI_Request_get_status(request, done, MPI_STATUS_IGNORE)
    end do
    call expect([100 * (ranks - 1) + [1, 2, 3], 44], 'a nonblocking reduction')
    r(1)%got = 11
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(r(1)%got == 11, 'the result is stored once')

    call reset()
    call MPI_Scan_init(MPI_IN_PLACE, r%got, 2, MPI_INTEGER, MPI_SUM, world, MPI_INFO_NULL, request)
    do round = 1, 3
      r(:2)%got = [1, round]
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      call expect((rank + 1) * [1, round], 'each start reads the section')
    end do
    call MPI_Request_free(request)
  end subroutine

  subroutine varied_blocks()
    integer, asynchronous :: ones(ranks), places(ranks), bytes(ranks)
    type(MPI_Datatype), asynchronous :: types(ranks)
    ones = 1
    places = [(ranks - i, i = 1, ranks)]
    bytes = 4 * places
    types = MPI_INTEGER
    call reset()
    call MPI_Iallgatherv(r(2:)%given, 1, MPI_INTEGER, r%got, ones, places, MPI_INTEGER, world, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call expect(100 * places + 2, 'displacements in items')
    call reset()
    call MPI_Ialltoallw(r%given, ones, bytes, types, r%got, ones, bytes, types, world, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call expect(100 * places + ranks - rank, 'displacements in bytes')
  end subroutine

  ! Two receives share a section, and neither undoes the other.
  subroutine interleaved()
    type(MPI_Request) :: sends(2)
    integer, asynchronous :: rows(2, 6)
    call reset()
    rows = -1
    call MPI_Irecv(rows(1, :), 1, alternate, previous, 1, world, request)
    call MPI_Isend(r%given, 1, alternate, next, 1, world, sends(1))
    call MPI_Issend(r(11:)%given, 1, alternate, next, 2, world, sends(2))
    call MPI_Request_free(sends(1))
    call MPI_Recv(rows(1, 2:), 1, alternate, previous, 2, world, MPI_STATUS_IGNORE)
    call MPI_Waitall(2, sends, MPI_STATUSES_IGNORE)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(rows(1, :) == 100 * previous + [1, 11, 3, 13, 5, 15]) .and. all(rows(2, :) == -1), 'interleaved')
  end subroutine

  subroutine partitioned()
    type(MPI_Request) :: send
    integer :: round
    logical :: arrived
    call reset()
    call MPI_Psend_init(r%given, 2, 2_MPI_COUNT_KIND, MPI_INTEGER, 0, 0, self, MPI_INFO_NULL, send)
    call MPI_Precv_init(r%got, 2, 2_MPI_COUNT_KIND, MPI_INTEGER, 0, 0, self, MPI_INFO_NULL, request)
    do round = 1, 2
      r%got = -1
      call MPI_Start(request)
      call MPI_Start(send)
      r(3:4)%given = round * [3, 4]
      call MPI_Pready(1, send)
      arrived = .false.
      do while (.not. arrived)
        call MPI_Parrived(request, 1, arrived)
      end do
      call expect([-1, -1, round * [3, 4]], 'a partition that has arrived')
      r(1:2)%given = round * [1, 2]
      call MPI_Pready(0, send)
      call MPI_Wait(send, MPI_STATUS_IGNORE)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      call expect(round * [1, 2, 3, 4], 'all partitions')
    end do
    call MPI_Request_free(send)
    call MPI_Request_free(request)
  end subroutine

  subroutine one_sided()
    integer, asynchronous :: exposed(4)
    type(MPI_Win) :: win
    call reset()
    exposed = 0
    call MPI_Win_create(exposed, 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, win)
    call MPI_Win_fence(0, win)
    call MPI_Accumulate(r%given, 2, MPI_2INTEGER, next, zero, 2, MPI_2INTEGER, MPI_MAXLOC, win)
    call MPI_Win_fence(0, win)
    call check(all(exposed == 100 * previous + [1, 2, 3, 4]), 'items of two elements')
    call MPI_Get(r%got, 1, alternate, next, zero, 3, MPI_INTEGER, win)
    call MPI_Win_fence(MPI_MODE_NOSUCCEED, win)
    call expect([100 * rank + 1, -1, 100 * rank + 2, -1, 100 * rank + 3], 'a fence completes a get')

    call MPI_Win_lock_all(0, win)
    call reset()
    call MPI_Rget(r%got, 1, MPI_2INTEGER, next, zero, 1, MPI_2INTEGER, win, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call expect(100 * rank + [1, 2], 'its request completes a get')
    call reset()
    call MPI_Fetch_and_op(r%given, r%got, MPI_INTEGER, next, zero, MPI_NO_OP, win)
    call MPI_Win_flush_local(next, win)
    call expect([100 * rank + 1], 'a flush completes an atomic')
    call MPI_Win_unlock_all(win)
    call MPI_Win_free(win)
  end subroutine

  subroutine files()
    integer, parameter :: mode = MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE
    integer(MPI_OFFSET_KIND) :: place
    type(MPI_File) :: file
    call reset()
    place = 12 * rank
    call MPI_File_open(world, 'staged', mode, MPI_INFO_NULL, file)
    call MPI_File_iwrite_at(file, place, r%given, 1, alternate, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_File_read_at_all_begin(file, place, r%got, 1_MPI_COUNT_KIND, MPI_2INTEGER)
    call MPI_File_read_at_all_end(file, r%got, MPI_STATUS_IGNORE)
    call expect(100 * rank + [1, 3], 'a split read')
    call MPI_File_close(file)
  end subroutine
end program
