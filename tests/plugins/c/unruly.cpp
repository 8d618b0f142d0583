// A coll component that misbehaves as its parameter `flaw` says, and otherwise passes calls down.
#include <mortise_component.h>

#include <stdexcept>

enum Flaw : char { NONE, THROWS, THROWS_IN_OPEN, RANK, SLICE, BLOCK, LENGTHS, STEP, FAILS, RECURSES };

struct Unruly {
    Flaw flaw;
    short small;
    int64_t patience;
    const char *greeting;
};

static const mortise_param params[] = {
    {MORTISE_FIELD(Unruly, flaw), .kind = MORTISE_KIND_CHOICE, .help = "What it does wrong.",
     .choices = "none, throws, throws_in_open, rank, slice, block, lengths, step, fails, recurses"},
    {MORTISE_FIELD(Unruly, small), .help = "A short.", .default_value = "-3"},
    {MORTISE_FIELD(Unruly, patience), .kind = MORTISE_KIND_DURATION, .help = "A time.",
     .default_value = "5s"},
    {MORTISE_FIELD(Unruly, greeting), .kind = MORTISE_KIND_TEXT, .help = "Some text."},
};

static mortise_error *open_unruly(void *component, const mortise_host *host)
{
    auto self = static_cast<Unruly *>(component);
    if (self->flaw == THROWS_IN_OPEN)
        throw 7;
    if (mortise_me(host) == 0) {
        mortise_log(host, 10, "%s, %d, %lld", self->greeting, self->small, (long long)self->patience);
        mortise_log(host, 40, "in detail");
    }
    return nullptr;
}

static int recurse(long depth)
{
    volatile char frame[256] = {1};
    return depth == 0 ? 0 : recurse(depth - 1) + frame[depth % 256];
}

static mortise_error *allreduce(const mortise_call *call)
{
    // So that it goes wrong after a wait.
    mortise_pass_down(call);
    switch (call->rank == 0 ? static_cast<Unruly *>(call->component)->flaw : NONE) {
    case THROWS: throw std::runtime_error("rank 0 is upset");
    case RANK: mortise_send(call, call->send, call->size); break;
    case SLICE: mortise_slice(call, call->send, 1, mortise_len(call->send)); break;
    case BLOCK: mortise_block_from(call, 1); break;
    case LENGTHS: mortise_reduce(call, call->send, mortise_scratch(call, 1), call->receive); break;
    case STEP: mortise_wait(call, 99); break;
    case FAILS: return mortise_error_help(mortise_fail(MORTISE_ERR_ARG, "%d is odd", 7), "try 8");
    case RECURSES: recurse(1L << 40); break;
    default: break;
    }
    return nullptr;
}

static const mortise_algorithm algorithms[] = {{MORTISE_ALLREDUCE, "wild", allreduce}};

static const mortise_coll_component declaration = {
    .base = {.name = "unruly", .help = "Misbehaves.", .priority = 60, .size = sizeof(Unruly),
             .params = MORTISE_LIST(params), .open = open_unruly},
    .algorithms = MORTISE_LIST(algorithms),
};

MORTISE_COMPONENT(coll, declaration);
