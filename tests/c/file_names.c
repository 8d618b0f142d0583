/* Which file a name means: after moves and renames, with prefixes, and in bytes that are no text. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api.h"

#define NEW (MPI_MODE_CREATE | MPI_MODE_RDWR)
#define SCRATCH (NEW | MPI_MODE_DELETE_ON_CLOSE)
/* Rank 0 checks it, while the others wait. */
#define ONCE(condition) (MPI_Barrier(WORLD), CHECK(rank != 0 || (condition)), MPI_Barrier(WORLD))

static int make(const char *name) { return close(creat(name, 0666)) == 0; }
static int is_gone(const char *name) { return lstat(name, &(struct stat){0}) != 0; }

static MPI_File opened(const char *name, int mode) {
    MPI_File file;
    OK(MPI_File_open(WORLD, name, mode, MPI_INFO_NULL, &file));
    return file;
}

static void share_the_pointer(MPI_File file, MPI_Offset start) {
    MPI_Offset position;
    OK(MPI_File_write_shared(file, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(WORLD));
    OK(MPI_File_get_position_shared(file, &position));
    CHECK(position == start + size);
}

static void moves(void) {
    ONCE(mkdir("a", 0777) == 0 && make("a/f"));
    MPI_File file = opened("ufs:f", SCRATCH);
    CHECK(chdir("a") == 0);
    OK(MPI_File_close(&file));
    CHECK(chdir("..") == 0);
    ONCE(is_gone("f") && !is_gone("a/f"));

    file = opened("f", SCRATCH);
    ONCE(rename("f", "g") == 0 && make("f"));
    OK(MPI_File_close(&file));
    ONCE(is_gone("g") && !is_gone("f"));

    file = opened("f", SCRATCH);
    ONCE(unlink("f") == 0 && make("f") && make("f (deleted)"));
    OK(MPI_File_close(&file));
    ONCE(unlink("f") == 0 && unlink("f (deleted)") == 0 && symlink("f", "a/link") == 0);

    file = opened("a/link", SCRATCH);
    ONCE(rename("a", "b") == 0);
    OK(MPI_File_close(&file));
    ONCE(is_gone("b/link") && symlink("b/f", "f") == 0);

    /* The ranks reach one file from different directories. */
    if (rank == 0) CHECK(chdir("b") == 0);
    file = opened("f", SCRATCH);
    share_the_pointer(file, 0);
    if (rank == 0) CHECK(chdir("..") == 0);
    OK(MPI_File_close(&file));
    ONCE(rmdir("b") == 0 && unlink("f") == 0);
}

static void spellings(void) {
    const char *names[][2] = {{"gpfs:f", "f"},           {"LUSTRE:f", "f"},  {"Nfs:f", "f"},
                              {"./gpfs:f", "gpfs:f"},    {"12:30", "12:30"}, {"caf\xe9\xff", "caf\xe9\xff"},
                              {"daos:\x80", "\x80"}};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        MPI_File file = opened(names[i][0], NEW);
        share_the_pointer(file, 0);
        OK(MPI_File_close(&file));
        ONCE(!is_gone(names[i][1]) && MPI_File_delete(names[i][0], MPI_INFO_NULL) == MPI_SUCCESS);
        ONCE(is_gone(names[i][1]));
        file = opened(names[i][0], SCRATCH);
        OK(MPI_File_close(&file));
        ONCE(is_gone(names[i][1]));
    }
}

/* Nothing can be made beside a name under /proc, even by root. */
static void append_in_a_closed_folder(void) {
    char name[40], here[4096];
    MPI_Offset position;
    ONCE(make("log") && truncate("log", 7) == 0);
    int fd = open("log", O_RDWR);
    snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
    MPI_File file = opened(name, MPI_MODE_WRONLY | MPI_MODE_APPEND);
    share_the_pointer(file, 7);
    OK(MPI_File_close(&file));

    CHECK(getcwd(here, sizeof here) && chdir("/proc") == 0 && setenv("TMPDIR", "/proc", 1) == 0);
    file = opened(name, MPI_MODE_WRONLY | MPI_MODE_APPEND);
    OK(MPI_File_get_position(file, &position));
    CHECK(position == 7 + size);
    OK(MPI_File_close(&file));
    CHECK(chdir(here) == 0 && close(fd) == 0);
    ONCE(unlink("log") == 0);
}

int main(void) {
    begin(MPI_THREAD_SINGLE);
    moves();
    spellings();
    append_in_a_closed_folder();
    return end();
}
