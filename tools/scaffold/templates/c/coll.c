/* An allreduce: up a tree to rank 0, and down again. */
#include <mortise_component.h>

struct tree {
    int fanout;
};

static const mortise_param params[] = {
    {MORTISE_FIELD(struct tree, fanout), .help = "Children of each rank, unless a rule sets `fanout`.",
     .default_value = "2", .range = "1..=64", .agreed = true},
};

/* It serves the blocking, nonblocking and persistent forms. If a step fails, so does the call. */
static mortise_error *allreduce(const mortise_call *call)
{
    const struct tree *tree = (const struct tree *)call->component;
    long fanout = call->tuning.fanout ? (long)call->tuning.fanout : tree->fanout;
    long first = call->rank * fanout + 1;
    long end = first + fanout < call->size ? first + fanout : call->size;
    mortise_buffer sum = call->receive, theirs = mortise_scratch(call, mortise_len(sum));

    mortise_copy(call, call->send, sum);
    for (long child = first; child < end; child++) {
        mortise_receive(call, theirs, child);
        mortise_reduce(call, sum, theirs, sum);
    }
    if (call->rank > 0) {
        int parent = (call->rank - 1) / fanout;
        mortise_send(call, sum, parent);
        mortise_receive(call, sum, parent);
    }
    for (long child = first; child < end; child++)
        mortise_isend(call, sum, child);
    mortise_wait_all(call);
    return NULL;
}

static const mortise_algorithm algorithms[] = {
    {.operation = MORTISE_ALLREDUCE, .name = "tree", .run = allreduce,
     .needs = MORTISE_NEEDS_COMMUTATIVE, .knobs = MORTISE_KNOB_FANOUT},
};

static const mortise_coll_component declaration = {
    .base = {.name = "template", .help = "Reduces up a tree, and hands the result down it.",
             .version = "0.1.0", .priority = 60, .size = sizeof(struct tree),
             .params = MORTISE_LIST(params)},
    .algorithms = MORTISE_LIST(algorithms),
};

MORTISE_COMPONENT(coll, declaration);
