/* Who holds each of this host's ports, and who waits, first come first served. Tickets with the
 * same holder share a port, and so do all that have `shares`. Main thread only. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

#include "host/inventory.h"

#define PORT_HOLDER_BYTES 64

/* Embed one in whatever needs a port; zeroed, it is released. */
struct ticket {
    TAILQ_ENTRY(ticket) link;
    char device[PORT_NAME_BYTES];
    int port;
    char holder[PORT_HOLDER_BYTES];
    bool of_sweep;
    bool shares;
    bool queued;
    bool granted;
    void (*on_grant)(struct ticket *ticket); /* when it had to wait; must not touch the queue */
};

TAILQ_HEAD(port_queue, ticket);

/* Queues a filled-in ticket, which may be granted at once. */
void port_queue_request(struct port_queue *ports, struct ticket *ticket);

/* Gives up the port, or the place in its queue. Harmless when it has neither. */
void port_queue_release(struct port_queue *ports, struct ticket *ticket);

/* Another ticket that holds the same port, or NULL. */
const struct ticket *port_queue_other_holder(const struct port_queue *ports,
                                             const struct ticket *ticket);
