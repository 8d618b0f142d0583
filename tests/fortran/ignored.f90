! C knows the addresses that each binding passes for an ignored status.
subroutine with_include_file()
  include 'mpif.h'
  interface
    subroutine old_ignored(one, several) bind(C)
      type(*) :: one(*), several(*)
    end subroutine
  end interface
  call old_ignored(MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE)
end subroutine

subroutine with_module()
  use mpi
  interface
    subroutine old_ignored(one, several) bind(C)
      type(*) :: one(*), several(*)
    end subroutine
  end interface
  call old_ignored(MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE)
end subroutine

program ignored
  use mpi_f08
  interface
    subroutine f08_ignored(one, several) bind(C)
      type(*) :: one, several(*)
    end subroutine
  end interface
  call MPI_Init()
  call with_include_file()
  call with_module()
  call f08_ignored(MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE)
  call MPI_Finalize()
  print '(a)', 'ok'
end program
