/* Two coll components in one plugin, which use what the template does not. */
#include <mortise_component.h>

static mortise_error *alltoallv(const mortise_call *call)
{
    for (int step = 0; step < call->size; step++) {
        /* Both ends of a pair choose each other in the same step. */
        int peer = (step - call->rank + call->size) % call->size;
        mortise_buffer out = mortise_block_to(call, peer);
        if (call->in_place) {
            mortise_buffer saved = mortise_scratch(call, mortise_len(out));
            mortise_read(out, 0, mortise_data(saved), mortise_len(saved));
            out = saved;
        }
        mortise_exchange(call, out, peer, mortise_block_from(call, peer), peer);
    }
    return NULL;
}

/* It leaves its sends to end by themselves. */
static mortise_error *neighbor_alltoall(const mortise_call *call)
{
    for (int edge = 0; edge < call->destination_count; edge++) {
        mortise_set_tag(call, call->destinations[edge].tag);
        if (call->destinations[edge].rank >= 0)
            mortise_isend(call, mortise_block_to(call, edge), call->destinations[edge].rank);
    }
    for (int edge = 0; edge < call->source_count; edge++) {
        mortise_set_tag(call, call->sources[edge].tag);
        if (call->sources[edge].rank >= 0)
            mortise_ireceive(call, mortise_block_from(call, edge), call->sources[edge].rank);
    }
    mortise_wait_all(call);
    return NULL;
}

/* A chain, in pieces. */
static mortise_error *bcast(const mortise_call *call)
{
    size_t len = mortise_len(call->receive), piece = len / 3 + 1;
    int next = (call->rank + 1) % call->size, previous = (call->rank + call->size - 1) % call->size;
    for (size_t at = 0; at < len; at += piece) {
        mortise_buffer part = mortise_slice(call, call->receive, at, len - at < piece ? len - at : piece);
        mortise_step step = call->rank == call->root ? 0 : mortise_ireceive(call, part, previous);
        while (!mortise_has_ended(call, step))
            mortise_yield(call);
        mortise_wait(call, step);
        if (next != call->root)
            mortise_isend(call, part, next);
    }
    mortise_wait_all(call);
    return NULL;
}

/* Its messages lie on its own stack. */
static mortise_error *barrier(const mortise_call *call)
{
    for (int distance = 1; distance < call->size; distance *= 2) {
        int from = (call->rank + call->size - distance) % call->size;
        mortise_peer mine = mortise_me(call->host), theirs;
        if (mortise_exchange(call, mortise_memory(&mine, sizeof mine), (call->rank + distance) % call->size,
                             mortise_memory(&theirs, sizeof theirs), from)
            && theirs != mortise_peer_of(call, from))
            return mortise_fail(MORTISE_ERR_INTERN, "rank %d is not peer %u", from, theirs);
    }
    return NULL;
}

static const mortise_algorithm own[] = {
    {MORTISE_ALLTOALLV, "pairs", alltoallv},
    {MORTISE_NEIGHBOR_ALLTOALL, "edges", neighbor_alltoall},
    {MORTISE_BCAST, "chain", bcast},
    {MORTISE_BARRIER, "dissemination", barrier},
};

static const mortise_coll_component direct = {
    .base = {.name = "direct", .help = "Sends its own messages.", .priority = 60},
    .algorithms = MORTISE_LIST(own),
};

MORTISE_COMPONENT(coll, direct);

static mortise_error *nest(const mortise_call *call)
{
    mortise_nested(call, NULL, "basic", call->operation, call->send, call->receive, call->root);
    return NULL;
}

static const mortise_algorithm nested[] = {
    {MORTISE_BARRIER, "nest", nest},  {MORTISE_BCAST, "nest", nest},
    {MORTISE_REDUCE, "nest", nest},   {MORTISE_ALLREDUCE, "nest", nest},
    {MORTISE_SCAN, "nest", nest},     {MORTISE_EXSCAN, "nest", nest},
    {MORTISE_GATHER, "nest", nest},   {MORTISE_SCATTER, "nest", nest},
    {MORTISE_ALLTOALL, "nest", nest}, {MORTISE_ALLGATHER, "nest", nest},
    {MORTISE_REDUCE_SCATTER_BLOCK, "nest", nest},
};

static const mortise_coll_component nesting = {
    .base = {.name = "nesting", .help = "Has coll/basic do the work.", .priority = 55},
    .algorithms = MORTISE_LIST(nested),
};

MORTISE_COMPONENT(coll, nesting);
