! Handles, attributes and callbacks shared with mixed.c, which starts and ends MPI.
subroutine fortran_part(comm, c_key, request) bind(C)
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  type(MPI_Comm), intent(in) :: comm
  integer(c_int), intent(in) :: c_key
  type(MPI_Request), intent(inout) :: request
  interface
    subroutine c_expects(comm, key, bytes, value) bind(C)
      import
      type(MPI_Comm), intent(in) :: comm
      integer(c_int), value :: key, bytes
      integer(c_intptr_t), value :: value
    end subroutine
    subroutine c_caches(comm, key, address) bind(C)
      import
      type(MPI_Comm), intent(in) :: comm
      integer(c_int), value :: key
      integer(c_intptr_t), value :: address
    end subroutine
  end interface
  external MPI_Attr_put, MPI_Attr_get
  integer(MPI_ADDRESS_KIND), parameter :: big = 2_MPI_ADDRESS_KIND**40 + 3
  integer(MPI_ADDRESS_KIND) :: value
  integer :: key, short, ierr
  logical :: found
  type(MPI_Comm) :: copy

  call MPI_Send(42, 1, MPI_INTEGER, 0, 0, comm)
  call MPI_Wait(request, MPI_STATUS_IGNORE)

  ! C sees a pointer to what Fortran caches, even after C's own callback has copied it.
  call MPI_Comm_set_attr(comm, c_key, big)
  call MPI_Comm_dup(comm, copy)
  call MPI_Attr_put(comm, c_key, -7, ierr)
  call c_expects(copy, c_key, 8, big)
  call c_expects(comm, c_key, 4, -7_c_intptr_t)
  call MPI_Comm_get_attr(comm, c_key, value, found)
  call check(found .and. value == -7, 'the sign is extended')
  call MPI_Attr_get(copy, c_key, short, found, ierr)
  call check(found .and. short == 3, 'the low bits are kept')
  call MPI_Comm_free(copy)

  ! Fortran sees C's address as an integer, and its predefined callback leaves it an address.
  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, big)
  call c_caches(comm, key, big)
  call MPI_Comm_dup(comm, copy)
  call MPI_Comm_get_attr(copy, key, value, found)
  call check(found .and. value == big, 'an address')
  call c_expects(copy, key, 0, big)
  call MPI_Comm_free(copy)
contains
  include 'check.inc'
end subroutine
