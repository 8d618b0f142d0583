/* No rank leaves a call that makes a communicator, or is collective on a window, before the late one has entered it.
 * Each call is made once with each rank as the late one, which counts in shared memory just before it enters. */
#include "api.h"
#include <unistd.h>

enum { DUP, DUP_WITH_INFO, IDUP, CREATE, CREATE_GROUP, SPLIT, SPLIT_TYPE, FROM_GROUP, CART, CART_SUB, GRAPH,
       ADJACENT, DIST_GRAPH, INTER, INTER_DUP, INTER_CREATE, INTER_SPLIT, MERGE, FROM_GROUPS,
       WIN_CREATE, WIN_SET_INFO, WIN_FENCE, WIN_FREE, CALLS };

static MPI_Comm half, inter, grid;
static MPI_Win windows[64];
static int window_count;
static MPI_Group everyone, ours, theirs;

static MPI_Comm make(int call) {
    MPI_Comm new = MPI_COMM_NULL;
    MPI_Request request;
    int none[4] = {0}, one = 1;
    switch (call) {
    case DUP: OK(MPI_Comm_dup(WORLD, &new)); break;
    case DUP_WITH_INFO: OK(MPI_Comm_dup_with_info(WORLD, MPI_INFO_NULL, &new)); break;
    case IDUP:
        OK(MPI_Comm_idup(WORLD, &new, &request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        break;
    case CREATE: OK(MPI_Comm_create(WORLD, rank % 2 ? ours : MPI_GROUP_EMPTY, &new)); break;
    case CREATE_GROUP: OK(MPI_Comm_create_group(WORLD, everyone, 3, &new)); break;
    case SPLIT: OK(MPI_Comm_split(WORLD, MPI_UNDEFINED, 0, &new)); break;
    case SPLIT_TYPE: OK(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &new)); break;
    case FROM_GROUP: OK(MPI_Comm_create_from_group(everyone, "all", MPI_INFO_NULL, MPI_ERRORS_RETURN, &new)); break;
    case CART: OK(MPI_Cart_create(WORLD, 1, &one, none, 0, &new)); break;
    case CART_SUB: OK(MPI_Cart_sub(grid, none, &new)); break;
    case GRAPH: OK(MPI_Graph_create(WORLD, 2, none, none, 0, &new)); break;
    case ADJACENT: OK(MPI_Dist_graph_create_adjacent(WORLD, 0, none, none, 0, none, none, MPI_INFO_NULL, 0, &new)); break;
    case DIST_GRAPH: OK(MPI_Dist_graph_create(WORLD, 0, none, none, none, none, MPI_INFO_NULL, 0, &new)); break;
    case INTER: OK(MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 5, &new)); break;
    case INTER_DUP: OK(MPI_Comm_dup(inter, &new)); break;
    case INTER_CREATE: OK(MPI_Comm_create(inter, ours, &new)); break;
    case INTER_SPLIT: OK(MPI_Comm_split(inter, 0, 0, &new)); break;
    case MERGE: OK(MPI_Intercomm_merge(inter, rank % 2, &new)); break;
    case WIN_CREATE: OK(MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, WORLD, &windows[window_count++])); break;
    case WIN_SET_INFO: OK(MPI_Win_set_info(windows[0], MPI_INFO_ENV)); break;
    case WIN_FENCE: OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, windows[0])); break;
    case WIN_FREE: OK(MPI_Win_free(&windows[--window_count])); break;
    case FROM_GROUPS:
        OK(MPI_Intercomm_create_from_groups(ours, 0, theirs, 0, "both", MPI_INFO_NULL, MPI_ERRORS_RETURN, &new));
        break;
    }
    return new;
}

int main(void) {
    MPI_Win window;
    MPI_Aint bytes;
    _Atomic int *entered;
    int unit, periodic = 0, turn = 0;
    begin(MPI_THREAD_SINGLE);
    OK(MPI_Win_allocate_shared(sizeof *entered, 1, MPI_INFO_NULL, WORLD, &entered, &window));
    *entered = 0;
    OK(MPI_Win_shared_query(window, 0, &bytes, &unit, &entered));
    OK(MPI_Comm_split(WORLD, rank % 2, 0, &half));
    OK(MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 4, &inter));
    OK(MPI_Cart_create(WORLD, 1, &size, &periodic, 0, &grid));
    OK(MPI_Comm_group(WORLD, &everyone));
    OK(MPI_Comm_group(half, &ours));
    OK(MPI_Comm_remote_group(inter, &theirs));
    for (int call = 0; call < CALLS; call++)
        for (int late = 0; late < size; late++) {
            OK(MPI_Barrier(WORLD));
            turn++;
            if (rank == late) usleep(10000), *entered = turn;
            MPI_Comm new = make(call);
            if (*entered != turn) fprintf(stderr, "call %d did not wait for rank %d\n", call, late);
            CHECK(*entered == turn);
            if (new != MPI_COMM_NULL) OK(MPI_Comm_free(&new));
        }
    OK(MPI_Win_free(&window));
    return end();
}
