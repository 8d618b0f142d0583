/* Topologies of 16 ranks that may be reordered. With an argument, 0 or 1, it only exchanges halos on a grid. */
#include "api.h"

enum { RANKS = 16, HALO = 1000 };
static const int dims[] = {4, 4}, periods[] = {0, 0};
static int node;

/* How many of the edges that this rank receives on come from another node, summed over all ranks. */
static int edges_between_nodes(MPI_Comm comm, int degree, const int *sources) {
    int own[2] = {0, node}, heard[RANKS][2], count = 0;
    OK(MPI_Comm_rank(comm, &own[0]) || MPI_Neighbor_allgather(own, 2, MPI_INT, heard, 2, MPI_INT, comm));
    for (int i = 0; i < degree; i++) {
        if (sources[i] == MPI_PROC_NULL) continue;
        CHECK(heard[i][0] == sources[i]);
        count += heard[i][1] != node;
    }
    OK(MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm) || MPI_Comm_free(&comm));
    return count;
}

static int grid(int reorder) {
    MPI_Comm comm;
    int new, mapped, sources[4];
    OK(MPI_Cart_create(WORLD, 2, dims, periods, reorder, &comm) || MPI_Comm_rank(comm, &new));
    OK(MPI_Cart_map(WORLD, 2, dims, periods, &mapped));
    CHECK(new == (reorder ? mapped : rank));
    OK(MPI_Cart_shift(comm, 0, 1, &sources[0], &sources[1]) || MPI_Cart_shift(comm, 1, 1, &sources[2], &sources[3]));
    return edges_between_nodes(comm, 4, sources);
}

/* Three rings of four, each of every third vertex. The last four ranks are left out. */
static int graph(int reorder) {
    MPI_Comm comm;
    int ends[12], edges[24], new, mapped;
    for (int i = 0; i < 12; i++) ends[i] = 2 * i + 2, edges[2 * i] = (i + 3) % 12, edges[2 * i + 1] = (i + 9) % 12;
    OK(MPI_Graph_create(WORLD, 12, ends, edges, reorder, &comm) || MPI_Graph_map(WORLD, 12, ends, edges, &mapped));
    CHECK((comm == MPI_COMM_NULL) == (rank >= 12) && (mapped == MPI_UNDEFINED) == (rank >= 12));
    if (comm == MPI_COMM_NULL) return 0;
    OK(MPI_Comm_rank(comm, &new));
    CHECK(new == (reorder ? mapped : rank));
    return edges_between_nodes(comm, 2, &edges[2 * new]);
}

/* Each vertex has a heavy edge to the fourth after it, and a light one to the next. */
static int distributed(int reorder, int adjacent) {
    MPI_Comm comm;
    int from[] = {(rank + 12) % RANKS, left}, to[] = {(rank + 4) % RANKS, right}, new;
    int in[] = {100 + from[0], 1}, out[] = {100 + rank, 1};
    if (adjacent) OK(MPI_Dist_graph_create_adjacent(WORLD, 2, from, in, 2, to, out, MPI_INFO_NULL, reorder, &comm));
    else OK(MPI_Dist_graph_create(WORLD, 1, &rank, (int[]){2}, to, out, MPI_INFO_NULL, reorder, &comm));
    OK(MPI_Comm_rank(comm, &new) || MPI_Dist_graph_neighbors(comm, 2, from, in, 2, to, out));
    CHECK(to[0] == (new + 4) % RANKS && out[0] == 100 + new && to[1] == (new + 1) % RANKS && out[1] == 1);
    int heavy = adjacent ? 0 : in[1] > in[0];
    CHECK(from[heavy] == (new + 12) % RANKS && in[heavy] == 100 + from[heavy]);
    CHECK(from[!heavy] == (new + RANKS - 1) % RANKS);
    return edges_between_nodes(comm, 2, from);
}

static void exchange_halos(int reorder) {
    static char out[HALO], in[HALO];
    MPI_Comm comm;
    OK(MPI_Cart_create(WORLD, 2, dims, periods, reorder, &comm));
    for (int way = 0, source, dest; way < 4; way++) {
        OK(MPI_Cart_shift(comm, way / 2, way % 2 ? 1 : -1, &source, &dest));
        OK(MPI_Sendrecv(out, HALO, MPI_BYTE, dest, 0, in, HALO, MPI_BYTE, source, 0, comm, MPI_STATUS_IGNORE));
    }
}

int main(int argc, char **argv) {
    MPI_Comm local;
    begin(MPI_THREAD_SINGLE);
    CHECK(size == RANKS);
    if (argc > 1) return exchange_halos(atoi(argv[1])), end();
    OK(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &local));
    OK(MPI_Allreduce(&rank, &node, 1, MPI_INT, MPI_MIN, local));
    for (int reorder = 0; reorder < 2; reorder++) {
        int cut[4];
        cut[0] = grid(reorder), cut[1] = graph(reorder), cut[2] = distributed(reorder, 0), cut[3] = distributed(reorder, 1);
        if (rank == 0) printf("%d %d %d %d\n", cut[0], cut[1], cut[2], cut[3]);
    }
    return end();
}
