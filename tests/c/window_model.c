/* Random programs of one-sided operations, against a sequential model.
 * usage: window_model SEED EPOCHS FLAVOR...      (created, allocated, shared or dynamic)
 *
 * Each window has a lane that only one origin touches, where order counts, and a common part into
 * which all origins add. Every rank draws the whole program, and carries out its own part. */
#include "api.h"

enum { LANE = 12000, COMMON = 3000, MOST_RANKS = 6, STEPS = 12, SPAN = 4, GAP = -77 };
enum { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP, ADD_TO_COMMON, KINDS };
enum { FENCE, PSCW, LOCK, LOCK_ALL, EPOCHS };

static unsigned long long state;
static int model[MOST_RANKS][MOST_RANKS * LANE + COMMON];
static MPI_Aint bases[MOST_RANKS];
static MPI_Win win;
static int unit;

static int below(int limit) {
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int)((state >> 33) % limit);
}

/* `count` ints, in blocks of `block` that are `stride` apart, perhaps in falling order. */
struct layout {
    int count, block, stride, backwards;
};

static struct layout draw_layout(int count) {
    int block = 1 + below(3);
    struct layout l = {count, count % block ? 1 : block, 0, below(4) == 0};
    l.stride = l.block + below(2) * below(SPAN - l.block + 1);
    return l;
}

static int place(struct layout l, int i) {
    int block = i / l.block;
    return (l.backwards ? l.count / l.block - 1 - block : block) * l.stride + i % l.block;
}

static MPI_Datatype type_of(struct layout l) {
    int blocks = l.count / l.block, *starts = malloc((blocks + 1) * sizeof *starts);
    MPI_Datatype type;
    for (int b = 0; b < blocks; b++) starts[b] = place(l, b * l.block);
    OK(MPI_Type_create_indexed_block(blocks, l.block, starts, MPI_INT, &type));
    OK(MPI_Type_commit(&type));
    free(starts);
    return type;
}

static int combine(int op, int new, int old) {
    int results[] = {new + old, new > old ? new : old, new ^ old, new, old};
    return results[op];
}

/* Buffers stay until the epoch ends, when each result is compared with what the model gave. */
static struct pending {
    int *origin, *result, *wanted, length;
} pending[MOST_RANKS * STEPS];
static int pendings;

static void issue(int kind, MPI_Op op, int by_request, struct pending *p, struct layout layouts[3], int target, int at) {
    MPI_Datatype origin = type_of(layouts[0]), result = type_of(layouts[1]), remote = type_of(layouts[2]);
    MPI_Aint disp = bases[target] + at * (MPI_Aint)sizeof(int) / unit;
    MPI_Request request = MPI_REQUEST_NULL;
#define EITHER(plain, with_request, ...) OK(by_request ? with_request(__VA_ARGS__, win, &request) : plain(__VA_ARGS__, win))
    if (kind == PUT) EITHER(MPI_Put, MPI_Rput, p->origin, 1, origin, target, disp, 1, remote);
    if (kind == GET) EITHER(MPI_Get, MPI_Rget, p->result, 1, result, target, disp, 1, remote);
    if (kind == ACCUMULATE || kind == ADD_TO_COMMON)
        EITHER(MPI_Accumulate, MPI_Raccumulate, p->origin, 1, origin, target, disp, 1, remote, op);
    if (kind == GET_ACCUMULATE)
        EITHER(MPI_Get_accumulate, MPI_Rget_accumulate, p->origin, 1, origin, p->result, 1, result, target, disp, 1, remote, op);
    if (kind == FETCH_AND_OP) OK(MPI_Fetch_and_op(p->origin, p->result, MPI_INT, target, disp, op, win));
    if (kind == COMPARE_AND_SWAP) OK(MPI_Compare_and_swap(p->origin, p->origin + 1, p->result, MPI_INT, target, disp, win));
    OK(MPI_Type_free(&origin));
    OK(MPI_Type_free(&result));
    OK(MPI_Type_free(&remote));
    if (request == MPI_REQUEST_NULL) return;
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(memcmp(p->result, p->wanted, p->length * sizeof(int)) == 0);
    memset(p->origin, 0, p->length * sizeof(int));
}

/* Puts and gets keep no order, so outside a passive epoch one is the only access to its lane. */
static void step(int who, int target, int passive, int alone) {
    const MPI_Op ops[] = {MPI_SUM, MPI_MAX, MPI_BXOR, MPI_REPLACE, MPI_NO_OP};
    int kind = passive || alone ? below(KINDS) : ACCUMULATE + below(KINDS - ACCUMULATE);
    int room = kind == ADD_TO_COMMON ? COMMON : LANE, single = kind == FETCH_AND_OP || kind == COMPARE_AND_SWAP;
    int count = single ? 1 : below(below(4) ? 8 : room / SPAN), by_request = passive && below(3) == 0;
    int op = kind == PUT ? 3 : kind == GET ? 4 : kind == ADD_TO_COMMON ? 0 : below(kind == ACCUMULATE ? 4 : 5);
    int at = (kind == ADD_TO_COMMON ? size : who) * LANE + below(count < 8 ? 6 : room - count * SPAN);
    struct layout layouts[3];
    for (int i = 0; i < 3; i++) layouts[i] = draw_layout(count);

    struct pending p = {.length = count * SPAN + 2};
    int **buffers[] = {&p.origin, &p.result, &p.wanted}, fetches = kind == GET || kind == GET_ACCUMULATE || single;
    for (int b = 0; b < 3; b++) {
        *buffers[b] = malloc(p.length * sizeof(int));
        for (int i = 0; i < p.length; i++) (*buffers[b])[i] = GAP;
    }
    for (int i = 0; i < count; i++) {
        int *cell = &model[target][at + place(layouts[2], i)], new = p.origin[place(layouts[0], i)] = below(1000);
        if (fetches) p.wanted[place(layouts[1], i)] = *cell;
        if (kind == COMPARE_AND_SWAP) p.origin[1] = *cell + below(2);
        *cell = kind != COMPARE_AND_SWAP ? combine(op, new, *cell) : p.origin[1] == *cell ? new : *cell;
    }
    if (who != rank) return free(p.origin), free(p.result), free(p.wanted);
    if (passive && kind <= GET) OK(MPI_Win_flush(target, win));
    issue(kind, ops[op], by_request, &p, layouts, target, at);
    if (passive && kind <= GET) OK(MPI_Win_flush_all(win));
    pending[pendings++] = p;
}

static void epoch(MPI_Group all) {
    int style = below(EPOCHS), lock = below(2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE;
    if (style == FENCE) OK(MPI_Win_fence(MPI_MODE_NOPRECEDE, win));
    if (style == PSCW) OK(MPI_Win_post(all, 0, win));
    if (style == PSCW) OK(MPI_Win_start(all, 0, win));
    if (style == LOCK_ALL) OK(MPI_Win_lock_all(0, win));
    for (int who = 0; who < size; who++)
        for (int target = 0; target < size; target++) {
            if (style == LOCK && who == rank) OK(MPI_Win_lock(lock, target, 0, win));
            for (int steps = 1 + below(2) * below(STEPS), i = 0; i < steps; i++) step(who, target, style >= LOCK, steps == 1);
            if (style == LOCK && who == rank) OK(MPI_Win_unlock(target, win));
        }
    if (style == FENCE) OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    if (style == PSCW) OK(MPI_Win_complete(win));
    if (style == PSCW) OK(MPI_Win_wait(win));
    if (style == LOCK_ALL) OK(MPI_Win_unlock_all(win));
    while (pendings > 0) {
        struct pending p = pending[--pendings];
        CHECK(memcmp(p.result, p.wanted, p.length * sizeof(int)) == 0);
        free(p.origin), free(p.result), free(p.wanted);
    }
}

static void run(const char *flavor, int epochs) {
    MPI_Aint bytes = (size * LANE + COMMON) * sizeof(int), base = 0;
    int *own = malloc(bytes), *memory = own;
    MPI_Group all;
    unit = flavor[0] == 'd' ? 1 : sizeof(int);
    if (flavor[0] == 'c') OK(MPI_Win_create(own, bytes, unit, MPI_INFO_NULL, WORLD, &win));
    if (flavor[0] == 'a') OK(MPI_Win_allocate(bytes, unit, MPI_INFO_NULL, WORLD, &memory, &win));
    if (flavor[0] == 's') OK(MPI_Win_allocate_shared(bytes, unit, MPI_INFO_NULL, WORLD, &memory, &win));
    if (flavor[0] == 'd') {
        OK(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win));
        OK(MPI_Win_attach(win, own, bytes));
        OK(MPI_Get_address(own, &base));
    }
    OK(MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN));
    OK(MPI_Win_get_group(win, &all));
    memset(model, 0, sizeof model);
    memset(memory, 0, bytes);
    OK(MPI_Allgather(&base, 1, MPI_AINT, bases, 1, MPI_AINT, WORLD));
    while (epochs--) {
        epoch(all);
        OK(MPI_Barrier(WORLD));
        CHECK(memcmp(memory, model[rank], bytes) == 0);
        OK(MPI_Barrier(WORLD));
    }
    OK(MPI_Group_free(&all));
    OK(MPI_Win_free(&win));
    free(own);
}

int main(int argc, char **argv) {
    begin(MPI_THREAD_SINGLE);
    CHECK(argc > 3 && size <= MOST_RANKS);
    state = atoi(argv[1]);
    for (int i = 3; i < argc; i++) run(argv[i], atoi(argv[2]));
    return end();
}
