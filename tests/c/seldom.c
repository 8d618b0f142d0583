/* Rank 0 stays outside MPI for longer than a handshake may take, between all its calls. */
#include <unistd.h>

#include "api.h"

int main(void) {
    int done = 0;
    MPI_Request request;
    begin(MPI_THREAD_SINGLE);
    if (rank == 1) OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
    if (rank == 0) OK(MPI_Isend(NULL, 0, MPI_INT, 1, 0, WORLD, &request));
    for (int tests = 0; rank == 0 && !done; tests++) {
        CHECK(tests < 30);
        usleep(200000);
        OK(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
    }
    return end();
}
