! Calls MPI through both modules, from a frame whose size varies.
subroutine modern(n)
  use mpi_f08
  integer :: n, values(n)
  type(MPI_Request) :: request
  values = 1
  call MPI_Iallreduce(MPI_IN_PLACE, values, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
end subroutine

program call_sites
  use mpi
  integer :: error, i
  call MPI_Init(error)
  do i = 1, 3
    call modern(100**(4 - i) / 10)
    call MPI_Barrier(MPI_COMM_WORLD, error)
  end do
  call MPI_Finalize(error)
end program
