/* usage: initial_handler NAME [spawn [CHILD_NAME]]. Checks that NAME is the initial error handler.
 * With `unstarted` or `no-session` instead, MPI is expected not to start. */
#include "api.h"

static void has(MPI_Comm comm, MPI_Errhandler wanted) {
    MPI_Errhandler handler;
    OK(MPI_Comm_get_errhandler(comm, &handler));
    CHECK(handler == wanted);
}

static void names(MPI_Info info, const char *wanted) {
    char value[64];
    int length = sizeof value, found;
    OK(MPI_Info_get_string(info, "mpi_initial_errhandler", &length, value, &found));
    CHECK(found && !strcmp(value, wanted));
}

static void spawn(char *program, char *name) {
    char *arguments[] = {name ? name : "mpi_errors_are_fatal", NULL};
    MPI_Comm children;
    MPI_Info info;
    OK(MPI_Info_create(&info) || MPI_Info_set(info, "mpi_initial_errhandler", "shrug"));
    OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN));
    FAILS(MPI_Comm_spawn(program, arguments, 1, info, 0, WORLD, &children, MPI_ERRCODES_IGNORE), MPI_ERR_SPAWN, "`shrug`");
    OK(name ? MPI_Info_set(info, "mpi_initial_errhandler", name) : MPI_Info_delete(info, "mpi_initial_errhandler"));
    OK(MPI_Comm_spawn(program, arguments, 1, info, 0, WORLD, &children, MPI_ERRCODES_IGNORE));
    OK(MPI_Comm_disconnect(&children) || MPI_Info_free(&info));
}

int main(int argc, char **argv) {
    int returns = !strcmp(argv[1], "mpi_errors_return"), class;
    MPI_Errhandler handler, wanted = returns ? MPI_ERRORS_RETURN : strstr(argv[1], "abort") ? MPI_ERRORS_ABORT : MPI_ERRORS_ARE_FATAL;
    MPI_Comm parent, copy;
    MPI_Session session;
    MPI_Info info;
    MPI_Win window;

    if (!strcmp(argv[1], "unstarted")) {
        CHECK(MPI_Init(NULL, NULL) != MPI_SUCCESS);
        FAILS(MPI_Barrier(WORLD), MPI_ERR_OTHER, "nonesuch");
        return puts("ok") < 0;
    }
    if (!strcmp(argv[1], "no-session")) {
        CHECK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session) != MPI_SUCCESS);
        FAILS(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session), MPI_ERR_OTHER, "nonesuch");
        return puts("ok") < 0;
    }
    OK(MPI_Info_create_env(argc, argv, &info));
    names(info, argv[1]);
    OK(MPI_Info_free(&info));
    if (returns) FAILS(MPI_Barrier(WORLD), MPI_ERR_OTHER, "not been initialised");

    OK(MPI_Init(NULL, NULL) || MPI_Comm_rank(WORLD, &rank) || MPI_Comm_get_parent(&parent) || MPI_Comm_dup(MPI_COMM_SELF, &copy));
    names(MPI_INFO_ENV, argv[1]);
    has(WORLD, wanted), has(MPI_COMM_SELF, wanted), has(copy, wanted);
    OK(MPI_Win_create_dynamic(MPI_INFO_NULL, copy, &window) || MPI_Win_get_errhandler(window, &handler));
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    OK(MPI_Win_free(&window) || MPI_Comm_free(&copy));
    if (returns) {
        FAILS(MPI_Send(NULL, 0, MPI_INT, 99, 0, WORLD), MPI_ERR_RANK, "99");
        FAILS(MPI_Type_size(MPI_DATATYPE_NULL, &class), MPI_ERR_TYPE, "datatype");
        CHECK(MPI_Error_class(-5, &class) != MPI_SUCCESS);
    }
    if (argc > 2) spawn(argv[0], argv[3]);
    if (parent != MPI_COMM_NULL) {
        has(parent, wanted);
        OK(MPI_Comm_disconnect(&parent));
    }

    /* What the program set ends with the world. */
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL) || MPI_Finalize());
    if (returns) FAILS(MPI_Barrier(WORLD), MPI_ERR_OTHER, "finalised");
    if (rank == 0) puts("ok");
}
