! The mpi module, on 2 or more ranks.
program module_mpi
  use mpi
  implicit none
  integer :: ierr, rank, ranks, provided

  call MPI_Init_thread(required=MPI_THREAD_FUNNELED, provided=provided, ierror=ierr)
  call check(provided == MPI_THREAD_FUNNELED, 'thread level')
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
  call info()
  call handle_arrays()
  call topologies()
  call windows()
  call buffers()
  call sizes_and_statuses()
  call MPI_Finalize(ierr)
  if (rank == 0) print '(a)', 'ok'

contains
  include 'check.inc'

  subroutine info()
    integer :: hints, length
    logical :: found
    character(8) :: value
    character(3) :: short
    call MPI_Info_create(hints, ierr)
    call MPI_Info_set(hints, '  key ', ' a b c  ', ierr)
    call MPI_Info_get_nthkey(hints, 0, value, ierr)
    call check(value == 'key', 'a key is stripped')
    length = 0
    call MPI_Info_get_string(hints, 'key', length, value, found, ierr)
    call check(found .and. length == 5 .and. value == 'key', 'only the length')
    length = 3
    call MPI_Info_get_string(hints, 'key', length, value, found, ierr)
    call check(length == 5 .and. value == 'a b', 'as much as was asked for')
    call MPI_Info_get_string(hints, 'other', length, value, found, ierr)
    call check(.not. found .and. length == 5 .and. value == 'a b', 'nothing changes')
    call MPI_Info_get(hints, 'key', 100, short, found, ierr)
    call check(short == 'a b', 'as much as fits')
    call MPI_Comm_set_name(MPI_COMM_SELF, ' me ', ierr)
    call MPI_Comm_get_name(MPI_COMM_SELF, value, length, ierr)
    call check(value == ' me' .and. length == 3, 'a name keeps its leading blanks')
    call MPI_Comm_get_name(MPI_COMM_WORLD, short, length, ierr)
    call check(short == 'MPI' .and. length == 3, 'a name is cut')
  end subroutine

  subroutine handle_arrays()
    integer :: i, ones(ranks), places(ranks), types(ranks), sent(ranks), got(ranks), requests(1)
    integer :: pair, integers(3), members(2)
    integer(MPI_ADDRESS_KIND) :: addresses(2)
    asynchronous got
    ones = 1
    places = [(4 * i, i = 0, ranks - 1)]
    types = MPI_INTEGER
    sent = [(100 * rank + i, i = 0, ranks - 1)]
    call MPI_Ialltoallw(sent, ones, places, types, got, ones, places, types, MPI_COMM_WORLD, requests(1), ierr)
    call MPI_Waitall(count=1, array_of_requests=requests, array_of_statuses=MPI_STATUSES_IGNORE, ierror=ierr)
    call MPI_F_sync_reg(got)
    call check(all(got == [(100 * i + rank, i = 0, ranks - 1)]), 'alltoallw')

    addresses = [0, 8]
    call MPI_Type_create_struct(2, [1, 1], addresses, [MPI_REAL, MPI_LOGICAL], pair, ierr)
    call MPI_Type_get_contents(pair, 3, 2, 2, integers, addresses, members, ierr)
    call check(all(members == [MPI_REAL, MPI_LOGICAL]), 'the members of a struct')
  end subroutine

  subroutine topologies()
    integer :: grid, graph, dims(2), coords(2), sources, targets
    logical :: periods(2), weighted
    call MPI_Cart_create(MPI_COMM_WORLD, 2, [ranks, 1], [.false., .true.], .false., grid, ierr)
    call MPI_Cart_get(grid, 2, dims, periods, coords, ierr)
    call check(periods(2) .and. .not. periods(1), 'periods')
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [rank], MPI_UNWEIGHTED, 1, [rank], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., graph, ierr)
    call MPI_Dist_graph_neighbors_count(graph, sources, targets, weighted, ierr)
    call check(.not. weighted, 'unweighted')
  end subroutine

  subroutine windows()
    use, intrinsic :: iso_c_binding
    type(c_ptr) :: memory
    integer, pointer :: words(:)
    integer :: win
    integer(MPI_ADDRESS_KIND) :: address, value
    logical :: found
    call MPI_Win_allocate(40_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, memory, win, ierr)
    call c_f_pointer(memory, words, [10])
    call MPI_Get_address(words, address, ierr)
    call MPI_Win_get_attr(win, MPI_WIN_BASE, value, found, ierr)
    call check(found .and. value == address, 'the base')
    call MPI_Win_get_attr(win, win_keyval=MPI_WIN_SIZE, attribute_val=value, flag=found, ierror=ierr)
    call check(value == 40, 'the size')
    call MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, value, found, ierr)
    call check(value == 4, 'the unit')
    call MPI_Win_shared_query(win, rank, value, provided, address, ierr)
    call MPI_Win_free(win, ierr)
    call check(MPI_Aint_diff(MPI_Aint_add(address, value), address) == value, 'addresses')
  end subroutine

  subroutine buffers()
    integer :: room(1000), untouched(2), bytes
    untouched = 7
    call MPI_Buffer_attach(room, 4000, ierr)
    call MPI_Buffer_detach(untouched, bytes, ierr)
    call check(bytes == 4000 .and. all(untouched == 7), 'no address is stored')
  end subroutine

  subroutine sizes_and_statuses()
    complex(kind(1d0)) :: cube(2, 2, 2)
    integer :: bytes, status(MPI_STATUS_SIZE), again(MPI_STATUS_SIZE)
    type(MPI_Status) :: typed
    call MPI_Sizeof(cube, bytes, ierr)
    call check(bytes == 16, 'the size of an element')
    call MPI_Sizeof(1.0, bytes, ierr)
    call check(bytes == 4, 'the size of a scalar')
    call MPI_Sendrecv_replace(bytes, 1, MPI_INTEGER, 0, 9, 0, 9, MPI_COMM_SELF, status, ierr)
    call MPI_Status_f2f08(status, typed, ierr)
    call check(typed%MPI_TAG == 9, 'a status as a type')
    call MPI_Status_f082f(typed, again, ierr)
    call MPI_Get_count(again, MPI_BYTE, bytes, ierr)
    call check(bytes == 4, 'and back')
  end subroutine
end program
