/* A btl to the process itself, with the abilities that the template lacks. */
#include <mortise_component.h>
#include <stdlib.h>
#include <string.h>

/* A frame, the end of a transfer, or a buffer that waits for bulk data. */
struct event {
    struct event *next;
    mortise_completion done;
    bool is_frame;
    uint64_t name;
    mortise_buffer buffer;
    size_t len;
    char frame[];
};

struct loopback {
    mortise_peer me;
    struct event *first, **last, *named;
};

static struct event *event_new(mortise_completion done, size_t len)
{
    struct event *event = calloc(1, sizeof *event + len);
    event->done = done;
    event->len = len;
    return event;
}

static mortise_error *accept(struct loopback *self, struct event *event, bool *accepted)
{
    event->next = NULL;
    *(self->first ? self->last : &self->first) = event;
    self->last = &event->next;
    *accepted = true;
    return NULL;
}

static mortise_error *open_loopback(void *self, const mortise_host *host)
{
    ((struct loopback *)self)->me = mortise_me(host);
    return NULL;
}

static mortise_limits limits(void *self)
{
    mortise_abilities rdma = MORTISE_BTL_PUT | MORTISE_BTL_GET | MORTISE_BTL_ATOMICS;
    return (mortise_limits){MORTISE_BTL_SELF | MORTISE_BTL_BULK | rdma, 4096, 2048, 2048};
}

static mortise_error *reach(void *self, mortise_peer peer)
{
    return peer == ((struct loopback *)self)->me ? NULL : mortise_decline("it is another process");
}

static mortise_error *send_frame(void *self, mortise_peer peer, mortise_client client,
                                 mortise_bytes header, mortise_buffer payload, bool *accepted)
{
    struct event *event = event_new((mortise_completion){client}, header.len + mortise_len(payload));
    event->is_frame = true;
    memcpy(event->frame, header.data, header.len);
    mortise_read(payload, 0, event->frame + header.len, mortise_len(payload));
    return accept(self, event, accepted);
}

static mortise_error *poll_events(void *component, mortise_delivery *to, bool *moved)
{
    struct loopback *self = component;
    struct event *event = self->first;
    if (!event)
        return NULL;
    self->first = event->next;
    mortise_error *error = event->is_frame
        ? mortise_deliver(to, self->me, event->done.client, event->frame, event->len)
        : mortise_complete(to, self->me, event->done);
    free(event);
    *moved = true;
    return error;
}

static bool is_idle(void *self)
{
    return !((struct loopback *)self)->first;
}

static mortise_error *receive_bulk(void *component, mortise_peer peer, uint64_t name,
                                   mortise_buffer buffer, mortise_completion done, bool *accepted)
{
    struct loopback *self = component;
    struct event *event = event_new(done, 0);
    event->name = name;
    event->buffer = buffer;
    event->next = self->named;
    self->named = event;
    *accepted = true;
    return NULL;
}

static mortise_error *send_bulk(void *self, mortise_peer peer, uint64_t name, mortise_buffer buffer,
                                mortise_completion done, bool *accepted)
{
    struct event **link = &((struct loopback *)self)->named;
    while ((*link)->name != name || (*link)->done.client != done.client)
        link = &(*link)->next;
    struct event *target = *link, *sent = event_new(done, mortise_len(buffer));
    *link = target->next;
    mortise_read(buffer, 0, sent->frame, sent->len);
    mortise_write(target->buffer, 0, sent->frame, sent->len);
    accept(self, target, accepted);
    return accept(self, sent, accepted);
}

static mortise_error *register_memory(void *self, void *address, size_t len, uint64_t *id,
                                      mortise_bytes *key)
{
    *id = 7;
    *key = (mortise_bytes){"key", 3};
    return NULL;
}

static mortise_error *deregister(void *self, uint64_t id)
{
    return id == 7 ? NULL : mortise_fail(MORTISE_ERR_INTERN, "the id has changed");
}

static mortise_error *end_access(void *self, mortise_bytes key, mortise_completion done, bool *accepted)
{
    if (key.len != 3 || memcmp(key.data, "key", 3))
        return mortise_fail(MORTISE_ERR_INTERN, "the key has changed");
    return accept(self, event_new(done, 0), accepted);
}

static mortise_error *put(void *self, mortise_buffer local, mortise_remote remote, mortise_bytes key,
                          mortise_completion done, bool *accepted)
{
    mortise_read(local, 0, (void *)remote.address, mortise_len(local));
    return end_access(self, key, done, accepted);
}

static mortise_error *get(void *self, mortise_buffer local, mortise_remote remote, mortise_bytes key,
                          mortise_completion done, bool *accepted)
{
    mortise_write(local, 0, (void *)remote.address, mortise_len(local));
    return end_access(self, key, done, accepted);
}

static mortise_error *atomic(void *self, const mortise_atomic *atomic, mortise_remote remote,
                             mortise_bytes key, mortise_completion done, bool *accepted)
{
    uint64_t old = 0, compare = 0, operand = atomic->operand;
    memcpy(&old, (void *)remote.address, atomic->width);
    memcpy(&compare, &atomic->compare, atomic->width);
    uint64_t results[] = {
        [MORTISE_ATOMIC_ADD] = old + operand, [MORTISE_ATOMIC_AND] = old & operand,
        [MORTISE_ATOMIC_OR] = old | operand,  [MORTISE_ATOMIC_XOR] = old ^ operand,
        [MORTISE_ATOMIC_SWAP] = operand,      [MORTISE_ATOMIC_COMPARE_SWAP] = old == compare ? operand : old,
    };
    memcpy((void *)remote.address, &results[atomic->op], atomic->width);
    memcpy(atomic->result, &old, atomic->width);
    return end_access(self, key, done, accepted);
}

static const mortise_btl_component declaration = {
    .base = {.name = "loopback", .help = "Reaches this process.", .priority = 900000,
             .size = sizeof(struct loopback), .open = open_loopback},
    .limits = limits, .reach = reach, .send = send_frame, .poll = poll_events, .may_sleep = is_idle,
    .receive_bulk = receive_bulk, .send_bulk = send_bulk,
    .register_memory = register_memory, .deregister = deregister, .put = put, .get = get, .atomic = atomic,
};

MORTISE_COMPONENT(btl, declaration);
