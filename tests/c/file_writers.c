/* The last rank changes a file without MPI, while the others write strided pieces of it. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api.h"

enum { ROWS = 20000, FOREIGN = -1 };
static int data[ROWS], is_outsider;
static MPI_Comm writers;

static MPI_File open_strided(const char *name, MPI_Comm comm, MPI_Offset start, MPI_Aint stride) {
    MPI_File file;
    MPI_Datatype spaced;
    OK(MPI_Type_create_resized(MPI_INT, 0, stride, &spaced));
    OK(MPI_Type_commit(&spaced));
    OK(MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    OK(MPI_File_set_view(file, start, MPI_INT, spaced, "native", MPI_INFO_NULL));
    OK(MPI_Type_free(&spaced));
    return file;
}

/* Each rank has a column. The outsider fills its own, which extends the file, or keeps cutting it. */
static void race(const char *name, int together, int cutting) {
    int fd = open(name, O_CREAT | O_RDWR, 0600), foreign = FOREIGN, done = 0;
    MPI_File file = is_outsider ? MPI_FILE_NULL : open_strided(name, writers, 4 * rank, 4 * size);
    MPI_Request finished;
    OK(MPI_Barrier(WORLD));
    for (int row = 0; is_outsider && row < ROWS; row++)
        CHECK(cutting ? ftruncate(fd, 0) == 0 : pwrite(fd, &foreign, 4, 4 * (row * size + rank)) == 4);
    OK(MPI_Ibarrier(WORLD, &finished));
    for (int all_done = is_outsider; !all_done;) {
        OK((together ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, data, ROWS, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_Test(&finished, &done, MPI_STATUS_IGNORE));
        OK(MPI_Allreduce(&done, &all_done, 1, MPI_INT, MPI_LAND, writers));
    }
    OK(MPI_Wait(&finished, MPI_STATUS_IGNORE));
    if (!is_outsider) {
        if (cutting) OK(MPI_File_write_at(file, 0, data, ROWS, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_close(&file));
    }
    OK(MPI_Barrier(WORLD));
    int count = ROWS * size - cutting, *all = malloc(4 * count + 4);
    CHECK(pread(fd, all, 4 * count + 4, 0) == 4 * count);
    for (int i = 0; i < count; i++) CHECK(all[i] == (i % size < size - 1 ? i + 1 : cutting ? 0 : FOREIGN));
    free(all);
    close(fd);
}

/* Pieces far apart, then two dense groups far apart: only their own blocks take room. */
static void holes(void) {
    enum { FAR = 40 << 20, PIECES = 8 };
    struct stat about;
    MPI_File file = open_strided("sparse", MPI_COMM_SELF, 0, FAR);
    OK(MPI_File_write_at(file, 0, data, PIECES, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
    file = open_strided("sparse", MPI_COMM_SELF, 0, 8);
    OK(MPI_File_write_at(file, FAR / 2, data, 500, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_write_at(file, FAR / 8, data, 500, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
    CHECK(stat("sparse", &about) == 0 && about.st_size == (PIECES - 1L) * FAR + 4);
    CHECK(about.st_blocks * 512 <= 4 * PIECES * about.st_blksize);
    int fd = open("sparse", O_RDONLY), value;
    for (long at = FAR; at <= 4L * FAR; at += 3L * FAR)
        CHECK(pread(fd, &value, 4, at + 8 * 300) == 4 && value == data[300]);
    close(fd);
}

int main(void) {
    begin(MPI_THREAD_SINGLE);
    is_outsider = rank == size - 1;
    OK(MPI_Comm_split(WORLD, is_outsider, rank, &writers));
    for (int row = 0; row < ROWS; row++) data[row] = row * size + rank + 1;
    race("alone", 0, 0);
    race("together", 1, 0);
    race("cut", 0, 1);
    if (rank == 0) holes();
    OK(MPI_Comm_free(&writers));
    return end();
}
