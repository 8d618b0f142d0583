/* Runs out of something, by name, once MPI has started. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "api.h"

#define IS(name) (strcmp(argv[1], name) == 0)

static void limit(int resource, rlim_t most) { CHECK(setrlimit(resource, &(struct rlimit){most, most}) == 0); }

static void pass_round(int count) {
    char *bytes = calloc(count, 1);
    bytes[count - 1] = rank;
    OK(MPI_Sendrecv_replace(bytes, count, MPI_CHAR, right, 0, left, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK(bytes[count - 1] == left);
    free(bytes);
}

int main(int argc, char **argv) {
    void *memory;
    MPI_Win win;
    MPI_File file;
    begin(MPI_THREAD_SINGLE);
    if (IS("descriptors")) {
        limit(RLIMIT_NOFILE, 64);
        while (dup(0) >= 0) continue;
        /* Long enough for the others to want to sleep. */
        if (rank == 0) usleep(100000);
        pass_round(1 << 20);
        int mode = MPI_MODE_CREATE | MPI_MODE_RDWR;
        FAILS(MPI_File_open(WORLD, "data", mode, MPI_INFO_NULL, &file), MPI_ERR_IO, "open files");
    } else if (IS("address-space")) {
        long pages;
        CHECK(fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages) == 1);
        limit(RLIMIT_AS, pages * getpagesize() + (64 << 20));
        FAILS(MPI_Alloc_mem(1 << 28, MPI_INFO_NULL, &memory), MPI_ERR_NO_MEM, "ulimit -v");
        FAILS(MPI_Win_allocate(1 << 28, 1, MPI_INFO_NULL, WORLD, &memory, &win), MPI_ERR_NO_MEM, "ulimit -v");
        FAILS(MPI_Win_allocate_shared(1 << 28, 1, MPI_INFO_NULL, WORLD, &memory, &win), MPI_ERR_NO_MEM, "ulimit -v");
        pass_round(1 << 20);
    } else if (IS("shared-memory")) {
        FAILS(MPI_Win_allocate_shared(1L << 44, 1, MPI_INFO_NULL, WORLD, &memory, &win), MPI_ERR_NO_MEM, "memory and swap");
        limit(RLIMIT_FSIZE, 32 << 20);
        FAILS(MPI_Win_allocate_shared(1 << 26, 1, MPI_INFO_NULL, WORLD, &memory, &win), MPI_ERR_NO_MEM, "ulimit -f");
        OK(MPI_Win_allocate_shared(1 << 10, 1, MPI_INFO_NULL, WORLD, &memory, &win));
        OK(MPI_Win_free(&win));
    } else if (IS("nesting")) {
        int word = 5, copy = 0, position = 0;
        MPI_Datatype type = MPI_INT, outer;
        for (int depth = 0; depth < 20000; depth++, type = outer) {
            OK(MPI_Type_create_struct(1, (int[]){1}, (MPI_Aint[]){0}, &type, &outer));
            if (depth > 0) OK(MPI_Type_free(&type));
        }
        OK(MPI_Type_commit(&type));
        OK(MPI_Pack(&word, 1, type, &copy, sizeof copy, &position, WORLD));
        CHECK(copy == word);
        OK(MPI_Type_free(&type));
        OK(MPI_Type_contiguous_c(1L << 40, MPI_DOUBLE, &type));
        CHECK(MPI_Type_contiguous_c(1L << 40, type, &outer) != MPI_SUCCESS);
    } else if (IS("leaks")) {
        static int word;
        MPI_Request request;
        MPI_Comm comm;
        OK(MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, &request));
        OK(MPI_Comm_dup(WORLD, &comm));
    } else if (IS("session-leaks")) {
        MPI_Session session;
        MPI_Group group;
        OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
        end();
        OK(MPI_Group_from_session_pset(session, "mpi://SELF", &group));
        return MPI_Session_finalize(&session);
    } else if (IS("last-words")) {
        printf("rank %d wrote this", rank), fflush(stdout);
        OK(MPI_Barrier(WORLD));
        if (rank == 1) raise(SIGSEGV);
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    } else {
        check(0, "there is no such scene", argv[1], __LINE__);
    }
    return end();
}
