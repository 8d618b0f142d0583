/* Writes or reads numbers in external32, with any MPI library. usage: file_portable write|read FILE */
#include "api.h"

enum { COUNT = 500 };

static int writes;

static void move(MPI_File file, MPI_Offset start, MPI_Datatype type, void *values, int width) {
    char in[COUNT * 8] = {0};
    OK(MPI_File_set_view(file, start + rank * COUNT * width, type, type, "external32", MPI_INFO_NULL));
    OK(writes ? MPI_File_write_all(file, values, COUNT, type, MPI_STATUS_IGNORE)
              : MPI_File_read_all(file, in, COUNT, type, MPI_STATUS_IGNORE));
    CHECK(writes || memcmp(in, values, COUNT * width) == 0);
}

int main(int argc, char **argv) {
    short shorts[COUNT];
    int ints[COUNT];
    double doubles[COUNT];
    MPI_File file;
    begin(MPI_THREAD_SINGLE);
    CHECK(argc == 3);
    writes = strcmp(argv[1], "write") == 0;
    for (int i = 0; i < COUNT; i++) doubles[i] = (ints[i] = 70001 * (shorts[i] = 3 * i - 99 * rank)) / 7.0;
    OK(MPI_File_open(WORLD, argv[2], writes ? MPI_MODE_CREATE | MPI_MODE_WRONLY : MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    move(file, 0, MPI_DOUBLE, doubles, 8);
    move(file, 8 * COUNT * size, MPI_INT, ints, 4);
    move(file, 12 * COUNT * size, MPI_SHORT, shorts, 2);
    OK(MPI_File_close(&file));
    return end();
}
