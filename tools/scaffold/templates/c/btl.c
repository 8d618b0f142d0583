/* A transport inside one node. Each process has an inbox in shared memory, with a ring of slots for
 * each sender. A ring has one writer and one reader, and each advances only its own counter. */
#include <mortise_component.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FRAME 8192

struct slot {
    uint32_t len;
    mortise_client client;
    char frame[MAX_FRAME];
};

/* Its slots follow it. */
struct ring {
    uint64_t written __attribute__((aligned(64)));
    uint64_t read __attribute__((aligned(64)));
};

struct inboxes {
    size_t slots;
    const mortise_host *host;
    /* The processes of this node. Each is known by its seat, which is its place in this list. */
    mortise_peer *neighbours;
    size_t count, my_seat, last_polled;
    mortise_segment inbox, *outboxes;
};

static const mortise_param params[] = {
    {MORTISE_FIELD(struct inboxes, slots), .help = "Frames that one sender may have in an inbox.",
     .default_value = "16", .range = "1..=4096", .agreed = true},
};

static size_t ring_size(const struct inboxes *self)
{
    return sizeof(struct ring) + (self->slots * sizeof(struct slot) + 63) / 64 * 64;
}

static struct ring *ring_of(const struct inboxes *self, const mortise_segment *inbox, size_t sender)
{
    return (struct ring *)((char *)inbox->address + sender * ring_size(self));
}

static struct slot *slot_of(const struct inboxes *self, struct ring *ring, uint64_t number)
{
    return (struct slot *)(ring + 1) + number % self->slots;
}

/* `count` for a peer that has no seat. */
static size_t seat_of(const struct inboxes *self, mortise_peer peer)
{
    size_t seat = 0;
    while (seat < self->count && self->neighbours[seat] != peer)
        seat++;
    return seat;
}

static void close_inboxes(void *component)
{
    struct inboxes *self = (struct inboxes *)component;
    for (size_t seat = 0; self->outboxes && seat < self->count; seat++)
        mortise_release_segment(&self->outboxes[seat]);
    mortise_release_segment(&self->inbox);
    free(self->outboxes);
    free(self->neighbours);
}

static mortise_error *open_inboxes(void *component, const mortise_host *host)
{
    struct inboxes *self = (struct inboxes *)component;
    self->host = host;
    self->count = mortise_local_peers(host, NULL, 0);
    MORTISE_TRY(mortise_create_segment(host, self->count * ring_size(self), self->count, &self->inbox));
    self->neighbours = (mortise_peer *)calloc(self->count, sizeof(mortise_peer));
    self->outboxes = (mortise_segment *)calloc(self->count, sizeof(mortise_segment));
    if (!self->neighbours || !self->outboxes) {
        close_inboxes(self);
        return mortise_fail(MORTISE_ERR_NO_MEM, "no memory for %zu peers", self->count);
    }
    mortise_local_peers(host, self->neighbours, self->count);
    self->my_seat = seat_of(self, mortise_me(host));
    return NULL;
}

static mortise_limits limits(void *component)
{
    mortise_limits limits = {.abilities = MORTISE_BTL_NODE, .max_frame = MAX_FRAME,
                             .fragment = MAX_FRAME - MORTISE_MIN_FRAME, .eager = 4 * MAX_FRAME};
    return limits;
}

static mortise_bytes card(void *component)
{
    mortise_bytes card = {&((struct inboxes *)component)->inbox.id, sizeof(mortise_segment_id)};
    return card;
}

static mortise_error *reach(void *component, mortise_peer peer)
{
    struct inboxes *self = (struct inboxes *)component;
    size_t seat = seat_of(self, peer), len;
    mortise_segment_id id;
    if (seat == self->count)
        return mortise_decline("it has no inbox on this node");
    MORTISE_TRY(mortise_card(self->host, peer, &id, sizeof id, &len));
    return mortise_attach_segment(self->host, &id, &self->outboxes[seat]);
}

/* Leaving `accepted` false means "not now": the ring is full, and the client tries again. */
static mortise_error *send_frame(void *component, mortise_peer peer, mortise_client client,
                                 mortise_bytes header, mortise_buffer payload, bool *accepted)
{
    struct inboxes *self = (struct inboxes *)component;
    struct ring *ring = ring_of(self, &self->outboxes[seat_of(self, peer)], self->my_seat);
    if (ring->written - __atomic_load_n(&ring->read, __ATOMIC_ACQUIRE) == self->slots)
        return NULL;
    struct slot *slot = slot_of(self, ring, ring->written);
    slot->len = header.len + mortise_len(payload);
    slot->client = client;
    memcpy(slot->frame, header.data, header.len);
    mortise_read(payload, 0, slot->frame + header.len, mortise_len(payload));
    __atomic_store_n(&ring->written, ring->written + 1, __ATOMIC_RELEASE);
    *accepted = true;
    return mortise_wake(self->host, peer);
}

static mortise_error *poll_inbox(void *component, mortise_delivery *to, bool *moved)
{
    struct inboxes *self = (struct inboxes *)component;
    for (size_t turn = 1; turn <= self->count; turn++) {
        size_t seat = (self->last_polled + turn) % self->count;
        struct ring *ring = ring_of(self, &self->inbox, seat);
        if (__atomic_load_n(&ring->written, __ATOMIC_ACQUIRE) == ring->read)
            continue;
        struct slot *slot = slot_of(self, ring, ring->read);
        MORTISE_TRY(mortise_deliver(to, self->neighbours[seat], slot->client, slot->frame, slot->len));
        __atomic_store_n(&ring->read, ring->read + 1, __ATOMIC_RELEASE);
        self->last_polled = seat;
        *moved = true;
        /* The sender may be waiting for room. */
        return mortise_wake(self->host, self->neighbours[seat]);
    }
    return NULL;
}

static const mortise_btl_component declaration = {
    .base = {.name = "template", .help = "Carries frames through a ring for each pair of processes.",
             .version = "0.1.0", .priority = 70000, .size = sizeof(struct inboxes),
             .params = MORTISE_LIST(params), .open = open_inboxes, .close = close_inboxes},
    .limits = limits,
    .card = card,
    .reach = reach,
    .send = send_frame,
    .poll = poll_inbox,
};

MORTISE_COMPONENT(btl, declaration);
