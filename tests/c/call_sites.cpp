// Calls MPI from a method, through a class like those of MPI's old C++ bindings.
#include <mpi.h>

namespace MPI {
struct Comm {
    void Barrier() const { MPI_Barrier(MPI_COMM_WORLD); }
};
}

namespace grid {
struct Solver {
    void step(int times) {
        for (int i = 0; i < times; i++) MPI::Comm().Barrier();
    }
};
}

int main() {
    MPI_Init(nullptr, nullptr);
    grid::Solver().step(3);
    return MPI_Finalize();
}
