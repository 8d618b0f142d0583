/* Three barriers and two broadcasts on the world. Given an info key and a value for it, it then
 * makes a communicator with them, and calls one barrier there. */
#include <mpi.h>

int main(int argc, char **argv) {
    char data[64] = {0};
    MPI_Init(&argc, &argv);
    for (int i = 0; i < 3; i++) MPI_Barrier(MPI_COMM_WORLD);
    MPI_Bcast(data, 8, MPI_CHAR, 0, MPI_COMM_WORLD);
    MPI_Bcast(data, 64, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (argc == 3) {
        MPI_Info info;
        MPI_Comm comm;
        MPI_Info_create(&info);
        MPI_Info_set(info, argv[1], argv[2]);
        MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
        MPI_Barrier(comm);
        MPI_Comm_free(&comm);
        MPI_Info_free(&info);
    }
    return MPI_Finalize();
}
