! Strings that are not UTF-8 come back as they were given.
program bytes
  use mpi_f08
  implicit none
  character(*), parameter :: latin = char(255) // 'caf' // char(233)
  character(MPI_MAX_OBJECT_NAME) :: text
  type(MPI_Info) :: info
  integer :: length
  logical :: found

  call MPI_Init()
  call MPI_Comm_set_name(MPI_COMM_SELF, latin)
  call MPI_Comm_get_name(MPI_COMM_SELF, text, length)
  call check(text == latin .and. length == len(latin), 'a name')

  call MPI_Info_create(info)
  call MPI_Info_set(info, 'key', latin)
  text = 'untouched'
  length = len(text)
  call MPI_Info_get_string(info, 'other', length, text, found)
  call check(.not. found .and. text == 'untouched', 'no value')
  call MPI_Info_get_string(info, 'key', length, text, found)
  call check(found .and. text == latin .and. length == len(latin), 'a value')
  call MPI_Info_free(info)
  call MPI_Finalize()
  print '(a)', 'ok'

contains
  include 'check.inc'
end program
