/* Usage: ends_at_exit ENDER MODEL. Leaves the end of MPI to code that runs after main. */
#include <unistd.h>

#include "api.h"

static const char *ender = "";
static MPI_Session session = MPI_SESSION_NULL;
static MPI_Comm comm = WORLD, relatives = MPI_COMM_NULL;

static void finish(void) {
    int is_main;
    OK(MPI_Barrier(comm));
    if (relatives != MPI_COMM_NULL) OK(MPI_Comm_disconnect(&relatives));
    if (session == MPI_SESSION_NULL) {
        OK(MPI_Is_thread_main(&is_main));
        CHECK(is_main);
        OK(MPI_Finalize());
    } else {
        OK(MPI_Comm_free(&comm));
        OK(MPI_Session_finalize(&session));
    }
    if (rank == 0) puts("ok");
}

__attribute__((destructor)) static void destroy(void) {
    if (!strcmp(ender, "destructor")) finish();
}

int main(int argc, char **argv) {
    if (argc == 1) {
        begin(MPI_THREAD_SINGLE);
        OK(MPI_Comm_get_parent(&relatives));
        OK(MPI_Comm_disconnect(&relatives));
        OK(MPI_Finalize());
        /* Longer than mpirun waits for what a rank has left running. */
        usleep(1300000);
        puts("late");
        return 0;
    }
    ender = argv[1];
    if (!strcmp(ender, "early-handler")) atexit(finish);
    if (!strcmp(argv[2], "session")) {
        MPI_Group all;
        OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
        OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &all));
        OK(MPI_Comm_create_from_group(all, "all", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
        OK(MPI_Group_free(&all));
        OK(MPI_Comm_rank(comm, &rank));
    } else {
        begin(MPI_THREAD_MULTIPLE);
    }
    if (!strcmp(argv[2], "spawn"))
        OK(MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &relatives, MPI_ERRCODES_IGNORE));
    if (!strcmp(ender, "late-handler")) atexit(finish);
    return 0;
}
