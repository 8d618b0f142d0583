/* Allreduces of two sizes in turn, with broadcasts in between. */
#include "api.h"

int main(void) {
    static int out[1024], in[1024];
    begin(MPI_THREAD_SINGLE);
    for (int round = 0; round < 64; round++) {
        for (int count = 16; count <= 1024; count *= 64) {
            out[count - 1] = round + rank;
            OK(MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, WORLD));
            CHECK(in[count - 1] == round * size + size * (size - 1) / 2);
        }
        OK(MPI_Bcast(out, 4, MPI_INT, 0, WORLD));
    }
    return end();
}
