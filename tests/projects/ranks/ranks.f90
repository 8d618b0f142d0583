program count_ranks
  use mpi_f08
  implicit none
  type(MPI_Comm) :: parent
  integer :: ranks
  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call MPI_Comm_get_parent(parent)
  if (parent == MPI_COMM_NULL) print '(i0, a)', ranks, ' ranks'
  call MPI_Finalize()
end program
