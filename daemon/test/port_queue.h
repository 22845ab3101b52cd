/* Who holds each of this host's ports, and who waits, first come first served. Tickets with the
 * same holder share a port. Main thread only. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

#include "host/inventory.h"

#define PORTS_HOLDER_BYTES 64

/* Embed one in whatever needs a port; zeroed, it is released. */
struct ticket {
    TAILQ_ENTRY(ticket) link;
    char device[INVENTORY_NAME_BYTES];
    int port;
    char holder[PORTS_HOLDER_BYTES];
    bool of_sweep;
    bool queued;
    bool granted;
    void (*on_grant)(struct ticket *ticket); /* when it had to wait; must not touch the queue */
};

TAILQ_HEAD(ports, ticket);

/* Queues a filled-in ticket, which may be granted at once. */
void ports_request(struct ports *ports, struct ticket *ticket);

/* Gives up the port, or the place in its queue. Harmless when it has neither. */
void ports_release(struct ports *ports, struct ticket *ticket);

/* Another ticket that holds the same port, or NULL. */
const struct ticket *ports_other_holder(const struct ports *ports, const struct ticket *ticket);
