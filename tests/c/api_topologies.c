/* Grids, graphs, and the collectives among their neighbours. */
#include "api.h"

static void factors(int nodes, int first, int second, int third) {
    int dims[3] = {0, 0, 0};
    OK(MPI_Dims_create(nodes, 3, dims));
    CHECK(dims[0] == first && dims[1] == second && dims[2] == third);
}

static void dimensions(void) {
    int dims[3] = {0, 3, 0};
    factors(1, 1, 1, 1);
    factors(72, 6, 4, 3);
    factors(360, 10, 6, 6);
    factors(2147483647, 2147483647, 1, 1);
    FAILS(MPI_Dims_create(7, 3, dims), MPI_ERR_DIMS, "nnodes is 7");
    OK(MPI_Dims_create(6, 3, dims));
    CHECK(dims[0] == 2 && dims[1] == 3 && dims[2] == 1);
}

static void grid(void) {
    int dims[2] = {size, 1}, periods[2] = {1, 0}, keep[2] = {0, 1}, place[2], from, to, kind;
    int sent[4] = {10 * rank, 10 * rank + 1, 0, 0}, got[4] = {-1, -1, -1, -1};
    MPI_Comm cart, copy, line;
    OK(MPI_Cart_create(WORLD, 2, dims, periods, 1, &cart));
    OK(MPI_Comm_dup(cart, &copy));
    OK(MPI_Topo_test(copy, &kind));
    OK(MPI_Cart_get(copy, 2, dims, periods, place));
    CHECK(kind == MPI_CART && place[0] == rank && place[1] == 0 && periods[0] && !periods[1]);
    OK(MPI_Cart_shift(cart, 0, 1, &from, &to));
    CHECK(from == left && to == right);
    OK(MPI_Cart_shift(cart, 1, 1, &from, &to));
    CHECK(from == MPI_PROC_NULL && to == MPI_PROC_NULL);
    place[0] = -1;
    OK(MPI_Cart_rank(cart, place, &to));
    CHECK(to == size - 1);
    place[1] = 1;
    FAILS(MPI_Cart_rank(cart, place, &to), MPI_ERR_ARG, "coords[1] is 1");
    FAILS(MPI_Cart_rank(WORLD, place, &to), MPI_ERR_TOPOLOGY, "Cartesian");

    /* What went up arrives from below, even where both neighbours are one rank. */
    OK(MPI_Neighbor_alltoall(sent, 1, MPI_INT, got, 1, MPI_INT, copy));
    CHECK(got[0] == 10 * left + 1 && got[1] == 10 * right && got[2] == -1 && got[3] == -1);
    OK(MPI_Cart_sub(cart, keep, &line));
    OK(MPI_Comm_size(line, &to));
    CHECK(to == 1);
    OK(MPI_Comm_free(&line) || MPI_Comm_free(&copy) || MPI_Comm_free(&cart));
    dims[1] = 2;
    FAILS(MPI_Cart_create(WORLD, 2, dims, periods, 0, &cart), MPI_ERR_ARG, "processes");
}

static void graph(void) {
    int ends[64], edges[128], got[2], count;
    MPI_Comm ring;
    MPI_Request request;
    for (int i = 0; i < size; i++)
        ends[i] = 2 * i + 2, edges[2 * i] = (i + 1) % size, edges[2 * i + 1] = (i + size - 1) % size;
    OK(MPI_Graph_create(WORLD, size, ends, edges, 0, &ring));
    OK(MPI_Graph_neighbors_count(ring, rank, &count));
    OK(MPI_Ineighbor_allgather(&rank, 1, MPI_INT, got, 1, MPI_INT, ring, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(count == 2 && got[0] == right && got[1] == left);
    OK(MPI_Comm_free(&ring));
}

static void distributed_graph(void) {
    /* Each rank describes the edge that leaves its right neighbour. */
    int one = 1, beyond = (right + 1) % size, weight = 50 + right, in, out, weighted, from, to, weights[2];
    MPI_Aint zero = 0;
    MPI_Datatype type = MPI_INT;
    MPI_Comm ring;
    OK(MPI_Dist_graph_create(WORLD, 1, &right, &one, &beyond, &weight, MPI_INFO_NULL, 0, &ring));
    OK(MPI_Dist_graph_neighbors_count(ring, &in, &out, &weighted));
    OK(MPI_Dist_graph_neighbors(ring, 1, &from, &weights[0], 1, &to, &weights[1]));
    CHECK(in == 1 && out == 1 && weighted && from == left && to == right);
    CHECK(weights[0] == 50 + left && weights[1] == 50 + rank);
    OK(MPI_Comm_free(&ring));
    OK(MPI_Dist_graph_create_adjacent(WORLD, 1, &right, MPI_UNWEIGHTED, 1, &left, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &ring));
    OK(MPI_Dist_graph_neighbors_count(ring, &in, &out, &weighted));
    OK(MPI_Neighbor_alltoallw(&rank, &one, &zero, &type, &from, &one, &zero, &type, ring));
    CHECK(!weighted && from == right);
    OK(MPI_Comm_free(&ring));
}

int main(void) {
    begin(MPI_THREAD_SINGLE);
    dimensions();
    grid();
    graph();
    distributed_graph();
    return end();
}
