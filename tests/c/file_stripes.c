/* In a working directory with large blocks, the default stripe is one block. */
#include <sys/stat.h>

#include "api.h"

int main(void) {
    MPI_File file;
    MPI_Info hints;
    struct stat about;
    char stripe[32];
    int length = sizeof stripe, found;
    begin(MPI_THREAD_SINGLE);
    OK(MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    OK(MPI_File_get_info(file, &hints));
    OK(MPI_Info_get_string(hints, "striping_unit", &length, stripe, &found));
    CHECK(stat("data", &about) == 0 && about.st_blksize > 512 << 10);
    CHECK(found && atol(stripe) == about.st_blksize);
    OK(MPI_Info_free(&hints));
    OK(MPI_File_close(&file));
    return end();
}
