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

/* A ticket that shares may pass one that waits to have the port alone, but only while a holder from
 * before that one is left. So runs that start together run together, and nobody waits for ever
 * behind runs that keep overlapping. */
static bool may_hold(const struct port_queue *ports, const struct ticket *ticket)
{
    bool held = false;
    bool barred = false;
    bool is_ahead = true;
    const struct ticket *other;
    TAILQ_FOREACH (other, ports, link) {
        is_ahead &= other != ticket;
        if (other == ticket || !same_port(other, ticket))
            continue;
        if (other->granted && strcmp(other->holder, ticket->holder) == 0)
            return true;
        if (other->granted)
            barred |= !other->shares || !ticket->shares;
        else
            barred |= is_ahead && !held;
        held |= other->granted;
    }
    return !barred;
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
    TAILQ_REMOVE(ports, ticket, link);
    ticket->queued = ticket->granted = false;
    const struct ticket *holder = port_queue_other_holder(ports, ticket);
    if (holder && !holder->shares)
        return;

    struct ticket *waiter;
    TAILQ_FOREACH (waiter, ports, link) {
        if (!waiter->granted && same_port(waiter, ticket) && may_hold(ports, waiter)) {
            waiter->granted = true;
            waiter->on_grant(waiter);
        }
    }
}
