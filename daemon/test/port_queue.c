#include "test/port_queue.h"

#include <string.h>

static bool same_port(const struct ticket *a, const struct ticket *b)
{
    return a->port == b->port && strcmp(a->device, b->device) == 0;
}

const struct ticket *port_queue_other_holder(const struct port_queue *ports,
                                             const struct ticket *ticket)
{
    const struct ticket *other;
    TAILQ_FOREACH (other, ports, link)
        if (other != ticket && other->granted && same_port(other, ticket))
            return other;
    return NULL;
}

/* A port with waiters always has a holder, so a free port has nobody to overtake. */
static bool may_hold(const struct port_queue *ports, const struct ticket *ticket)
{
    const struct ticket *other = port_queue_other_holder(ports, ticket);
    return !other || strcmp(other->holder, ticket->holder) == 0;
}

void port_queue_request(struct port_queue *ports, struct ticket *ticket)
{
    ticket->granted = may_hold(ports, ticket);
    ticket->queued = true;
    TAILQ_INSERT_TAIL(ports, ticket, link);
}

void port_queue_release(struct port_queue *ports, struct ticket *ticket)
{
    if (!ticket->queued)
        return;
    bool held = ticket->granted;
    TAILQ_REMOVE(ports, ticket, link);
    ticket->queued = ticket->granted = false;
    if (!held || port_queue_other_holder(ports, ticket))
        return;

    struct ticket *waiter;
    TAILQ_FOREACH (waiter, ports, link) {
        if (same_port(waiter, ticket) && may_hold(ports, waiter)) {
            waiter->granted = true;
            waiter->on_grant(waiter);
        }
    }
}
