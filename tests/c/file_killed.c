/* Is killed while the shared pointer's file still has its name, in a folder whose name is not UTF-8. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api.h"

int unlink(const char *path) {
    if (strstr(path, "caf\xe9/.mortise-pointer-") && !access(path, F_OK)) raise(SIGKILL);
    return unlinkat(AT_FDCWD, path, 0);
}

int main(void) {
    MPI_File file;
    begin(MPI_THREAD_SINGLE);
    mkdir("caf\xe9", 0700);
    OK(MPI_File_open(WORLD, "caf\xe9/data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    OK(MPI_File_close(&file));
    return end();
}
