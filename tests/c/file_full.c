/* Writes more than the working directory, of 1 MiB, has room for; and a file that may not be read. */
#include <sys/stat.h>
#include <unistd.h>

#include "api.h"

int main(void) {
    enum { BLOCK = 64, BLOCKS = 1 << 15, NOBODY = 65534 };
    static char data[BLOCK * BLOCKS];
    MPI_File file;
    MPI_Datatype dealt;
    begin(MPI_THREAD_SINGLE);
    OK(MPI_File_open(WORLD, "big", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    OK(MPI_Type_vector(BLOCKS, BLOCK, BLOCK * size, MPI_BYTE, &dealt));
    OK(MPI_Type_commit(&dealt));
    OK(MPI_File_set_view(file, BLOCK * rank, MPI_BYTE, dealt, "native", MPI_INFO_NULL));
    FAILS(MPI_File_write_at_all(file, 0, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE, "`big`");
    FAILS(MPI_File_write_at(file, 0, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE, "`big`");
    FAILS(MPI_File_preallocate(file, 1 << 24), MPI_ERR_NO_SPACE, "`big`");
    OK(MPI_File_close(&file));

    CHECK(chmod("big", 0600) == 0);
    OK(MPI_Barrier(WORLD));
    if (rank == size - 1) CHECK(seteuid(NOBODY) == 0);
    FAILS(MPI_File_open(WORLD, "big", MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_ACCESS, "`big`");
    CHECK(seteuid(0) == 0);
    return end();
}
