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

    /* A file that can be written but not read cannot be mapped. */
    if (rank == 0) CHECK(truncate("big", 0) == 0 && chmod("big", 0622) == 0);
    OK(MPI_Barrier(WORLD));
    CHECK(seteuid(NOBODY) == 0);
    OK(MPI_File_open(MPI_COMM_SELF, "big", MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    CHECK(seteuid(0) == 0);
    OK(MPI_File_set_view(file, BLOCK * rank, MPI_BYTE, dealt, "native", MPI_INFO_NULL));
    memset(data, 'a' + rank, 100 * BLOCK);
    OK(MPI_File_write_at(file, 0, data, 100 * BLOCK, MPI_BYTE, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
    OK(MPI_Barrier(WORLD));
    FILE *written = fopen("big", "r");
    for (int i = 0; i < 100 * BLOCK * size; i++) CHECK(getc(written) == 'a' + i / BLOCK % size);
    CHECK(getc(written) == EOF && fclose(written) == 0);

    CHECK(chmod("big", 0600) == 0);
    OK(MPI_Barrier(WORLD));
    if (rank == size - 1) CHECK(seteuid(NOBODY) == 0);
    FAILS(MPI_File_open(WORLD, "big", MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_ACCESS, "`big`");
    CHECK(seteuid(0) == 0);
    return end();
}
