/* Counts the program's messages, and times its collectives. Rank 0 prints the totals at the end. */
#include <inttypes.h>
#include <mortise_component.h>
#include <string.h>

struct totals {
    uint64_t messages, collectives, nanoseconds;
};

struct tally {
    size_t min_size;
    const mortise_host *host;
    struct totals totals;
};

static const mortise_param params[] = {
    {MORTISE_FIELD(struct tally, min_size), .kind = MORTISE_KIND_SIZE,
     .help = "Smaller messages are not counted."},
};

static mortise_error *open_tally(void *component, const mortise_host *host)
{
    ((struct tally *)component)->host = host;
    return NULL;
}

static mortise_error *collective(const mortise_call *call)
{
    struct tally *tally = (struct tally *)call->component;
    uint64_t start = mortise_now(tally->host);
    if (mortise_pass_down(call) && !mortise_is_internal(call)) {
        tally->totals.collectives++;
        tally->totals.nanoseconds += mortise_now(tally->host) - start;
    }
    return NULL;
}

static void sending(void *component, mortise_request_id request, mortise_peer to,
                    const mortise_envelope *envelope, mortise_buffer data)
{
    struct tally *tally = (struct tally *)component;
    if (mortise_len(data) >= tally->min_size && mortise_is_communicator(tally->host, envelope->context))
        tally->totals.messages++;
}

static mortise_bytes report(void *component)
{
    mortise_bytes totals = {&((struct tally *)component)->totals, sizeof(struct totals)};
    return totals;
}

static mortise_error *conclude(void *component, const mortise_bytes *reports, size_t count,
                               FILE *summary)
{
    for (size_t rank = 0; rank < count; rank++) {
        struct totals its;
        if (reports[rank].len != sizeof its)
            return mortise_fail(MORTISE_ERR_OTHER, "rank %zu sent no totals", rank);
        memcpy(&its, reports[rank].data, sizeof its);
        fprintf(summary, "rank %zu: %" PRIu64 " messages, %" PRIu64 " collectives in %.3f ms\n",
                rank, its.messages, its.collectives, its.nanoseconds / 1e6);
    }
    return NULL;
}

static const mortise_addon_component declaration = {
    .base = {.name = "template", .help = "Counts messages, and times collectives.",
             .version = "0.1.0", .priority = 50, .size = sizeof(struct tally),
             .params = MORTISE_LIST(params), .open = open_tally},
    .collective = collective,
    .sending = sending,
    .report = report,
    .conclude = conclude,
};

MORTISE_COMPONENT(addon, declaration);
