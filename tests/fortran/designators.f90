! Each way to name a buffer, in a receive that ends after its call has returned.
program designators
  use mpi_f08
  implicit none
  type(MPI_Comm), parameter :: self = MPI_COMM_SELF
  type record
    integer :: key = -1
    real(8) :: weight = -1
    integer :: triple(3) = -1
    character(5) :: name = '-----'
  end type
  type(record), target, asynchronous :: records(4), grid(3, 2)
  complex, asynchronous :: waves(3) = (-1, -1)
  integer, asynchronous :: table(2, 3) = -1, scalar
  integer, allocatable :: nothing(:)
  real(8), pointer, asynchronous :: weights(:)
  integer(MPI_ADDRESS_KIND) :: places(2)
  type(MPI_Request) :: request
  type(MPI_Datatype) :: absolute

  call MPI_Init()
  call MPI_Irecv(records%key, 4, MPI_INTEGER, 0, 0, self, request)
  call deliver([1, 2, 3, 4])
  call check(all(records%key == [1, 2, 3, 4]) .and. all(records%weight == -1), 'a component')

  call MPI_Irecv(grid(3:1:-2, :)%triple(2), 4, MPI_INTEGER, 0, 0, self, request)
  call deliver([1, 2, 3, 4])
  call check(all([grid%triple(2)] == [2, -1, 1, 4, -1, 3]) .and. all(grid%triple(1) == -1), 'backwards')

  weights => records%weight
  call MPI_Irecv(weights(::2), 2, MPI_REAL8, 0, 0, self, request)
  call deliver(transfer([5d0, 6d0], [0]))
  call check(all(records%weight == [5, -1, 6, -1]), 'a pointer')

  call MPI_Irecv(records%name(2:4), 8, MPI_CHARACTER, 0, 0, self, request)
  call deliver(transfer('abcdefgh', [0]))
  call check(all(records%name == ['-abc-', '-def-', '-gh--', '-----']), 'substrings')

  call MPI_Irecv(waves%im, 3, MPI_REAL, 0, 0, self, request)
  call deliver(transfer([1., 2., 3.], [0]))
  call check(all(waves == [(-1, 1), (-1, 2), (-1, 3)]), 'imaginary parts')

  call MPI_Irecv(grid(1, :), 2 * storage_size(grid) / 8, MPI_BYTE, 0, 0, self, request)
  call deliver(transfer(records(1:2), [0]))
  call check(all(grid(1, :)%key == [1, 2]) .and. all(grid(2:, :)%key == -1), 'whole records')

  call assumed_size(table)
  call check(all([table] == [1, 2, 3, -1, -1, -1]), 'an assumed size')

  call MPI_Irecv(table(1, 3:2), 0, MPI_INTEGER, 0, 0, self, request)
  call deliver([integer ::])
  call MPI_Irecv(nothing, 0, MPI_INTEGER, 0, 0, self, request)
  call deliver([integer ::])

  call MPI_Irecv(scalar, 1, MPI_INTEGER, 0, 0, self, request)
  call deliver([8])
  call MPI_Iallreduce(MPI_IN_PLACE, scalar, 1, MPI_INTEGER, MPI_SUM, self, request)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  call check(scalar == 8, 'a scalar, in place')

  call MPI_Get_address(records%key, places(1))
  call MPI_Get_address(records(3)%key, places(2))
  call MPI_Type_create_hindexed_block(2, 1, places, MPI_INTEGER, absolute)
  call MPI_Type_commit(absolute)
  call MPI_Irecv(MPI_BOTTOM, 1, absolute, 0, 0, self, request)
  call deliver([7, 9])
  call check(all(records%key == [7, 2, 9, 4]), 'addresses')
  call MPI_Type_free(absolute)

  call MPI_Finalize()
  print '(a)', 'ok'

contains
  include 'check.inc'

  subroutine deliver(words)
    integer, intent(in) :: words(:)
    call MPI_Send(words, 4 * size(words), MPI_BYTE, 0, 0, self)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
  end subroutine

  subroutine assumed_size(array)
    integer, asynchronous :: array(2, *)
    call MPI_Irecv(array, 3, MPI_INTEGER, 0, 0, self, request)
    call deliver([1, 2, 3])
  end subroutine
end program
