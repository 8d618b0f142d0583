/* Collective file calls wait for a late rank. With `nfs:`, reads and writes wait for a lock. */
#include <fcntl.h>
#include <unistd.h>

#include "api.h"

enum { PAUSE = 20000, INTS = 64 };

/* The late rank leaves a mark just before its call, and the others find it after theirs. */
#define WAITS(call) \
    for (int late = 0; late < size; late += size - 1) { \
        char mark[32]; \
        snprintf(mark, sizeof mark, "mark-%d-%d", __LINE__, late); \
        if (rank == late) usleep(PAUSE), close(creat(mark, 0600)); \
        OK(call); \
        check(access(mark, F_OK) == 0, #call, "did not wait", __LINE__); \
    }

/* The last rank stands for another client, whose data reaches the file just before it unlocks. */
static void access_under_a_lock(MPI_File file, int writing, int together, int round) {
    struct flock range = {.l_type = F_WRLCK};
    int fd = open("data", O_RDWR), theirs[2 * INTS], own[INTS] = {0}, other = rank == size - 1;
    for (int i = 0; i < 2 * INTS; i++) theirs[i] = round;
    OK(MPI_Barrier(WORLD));
    if (other) CHECK(fcntl(fd, F_SETLKW, &range) == 0);
    OK(MPI_Barrier(WORLD));
    if (other) {
        usleep(PAUSE);
        CHECK(pwrite(fd, theirs, sizeof theirs, 0) == sizeof theirs);
    } else if (writing) {
        OK((together ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, own, INTS, MPI_INT, MPI_STATUS_IGNORE));
    } else {
        OK((together ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, own, INTS, MPI_INT, MPI_STATUS_IGNORE));
        CHECK(own[0] == round && own[INTS - 1] == round);
    }
    close(fd);
    OK(MPI_Barrier(WORLD));
    if (!other && writing) {
        OK(MPI_File_read_at(file, 0, own, INTS, MPI_INT, MPI_STATUS_IGNORE));
        CHECK(own[0] == 0 && own[INTS - 1] == 0);
    }
}

int main(void) {
    MPI_File files[2], file = MPI_FILE_NULL;
    MPI_Comm clients;
    MPI_Datatype alternate;
    begin(MPI_THREAD_SINGLE);
    CHECK(size == 3);
    WAITS(MPI_File_open(WORLD, "data", late ? MPI_MODE_RDONLY : MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &files[!!late]));
    WAITS(MPI_File_set_view(files[0], 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    WAITS(MPI_File_set_size(files[0], 8 * INTS));
    WAITS(MPI_File_preallocate(files[0], 0));
    WAITS(MPI_File_sync(files[!!late]));
    WAITS(MPI_File_set_atomicity(files[0], 0));
    WAITS(MPI_File_set_info(files[0], MPI_INFO_NULL));
    WAITS(MPI_File_seek_shared(files[0], 0, MPI_SEEK_SET));
    WAITS(MPI_File_close(&files[!!late]));

    OK(MPI_Comm_split(WORLD, rank == size - 1, rank, &clients));
    OK(MPI_Type_create_resized(MPI_INT, 0, 8, &alternate));
    OK(MPI_Type_commit(&alternate));
    OK(MPI_File_open(clients, "nfs:data", MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    OK(MPI_File_set_view(file, 4 * rank, MPI_INT, alternate, "native", MPI_INFO_NULL));
    for (int round = 1; round <= 4; round++) access_under_a_lock(file, round > 2, round % 2, round);
    OK(MPI_File_close(&file));
    OK(MPI_Type_free(&alternate));
    OK(MPI_Comm_free(&clients));
    return end();
}
