/* Info objects and error codes serve any thread, though the program has asked for no lock. */
#include <pthread.h>

#include "api.h"

enum { THREADS = 3, ROUNDS = 1500 };

static void *work(void *name) {
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Info info;
        char value[MPI_MAX_ERROR_STRING];
        int length = sizeof value, found, class;
        OK(MPI_Info_dup(MPI_INFO_ENV, &info) || MPI_Info_set(info, "name", name));
        OK(MPI_Info_get_string(info, "name", &length, value, &found));
        CHECK(found && strcmp(value, name) == 0);
        FAILS(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY, "");
        OK(MPI_Info_free(&info));
        OK(MPI_Add_error_class(&class) || MPI_Add_error_string(class, name));
        OK(MPI_Error_string(class, value, &length));
        CHECK(strcmp(value, name) == 0);
        char version[MPI_MAX_LIBRARY_VERSION_STRING];
        OK(MPI_Get_library_version(version, &length));
        CHECK(strstr(version, "Mortise") != NULL);
        OK(MPI_Remove_error_string(class) || MPI_Remove_error_class(class));
    }
    return NULL;
}

int main(void) {
    static char names[THREADS][2] = {"a", "b", "c"};
    pthread_t threads[THREADS];
    begin(MPI_THREAD_FUNNELED);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, names[i]);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Info info;
        MPI_Errhandler handler;
        OK(MPI_Comm_get_info(WORLD, &info) || MPI_Comm_set_info(MPI_COMM_SELF, info) || MPI_Info_free(&info));
        OK(MPI_Comm_get_errhandler(WORLD, &handler) || MPI_Errhandler_free(&handler));
        FAILS(MPI_Send(NULL, 0, MPI_INT, size, 0, WORLD), MPI_ERR_RANK, "");
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    return end();
}
