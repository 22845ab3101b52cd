/* The blocking half of one rank: its opened port, its queues, and the worker that moves its traffic
 * while this thread watches the port. It stays on one thread until it is closed. */
#pragma once

#include "collective/run.h"
#include "test/traffic_watch.h"

/* Zero it, set the members down to `interrupt`, which are lent, and initialise its `watch`. */
struct rank_port {
    enum collective_kind kind;
    unsigned index; /* among the host's */
    const struct request *request;
    const struct config *config;
    const struct interrupt *interrupt;

    struct rank_port_status status; /* what it points to lasts until the next step */
    struct rank_run run;            /* any thread may read its `sizes_done` */

    struct port_list host;
    struct port_list own; /* borrows this port from `host` */
    json_t *own_json;
    struct open_port nic;
    struct counter_window counting;
    struct traffic_watch watch;
    struct placement placement;
    struct rank_queues queues;
    struct messenger *messenger;
    struct interrupt halt;     /* to the worker */
    struct interrupt finished; /* from it */
    bool has_interrupts;
};

/* Any step from `open` on, in its turn. The outcome is in `status`. */
void rank_port_perform(struct rank_port *port, const struct rank_order *order);

/* Lets go of the device. `status` keeps its fault and its sizes. */
void rank_port_close(struct rank_port *port);

/* Frees the rest, once it is closed or was never opened. Does not block. */
void rank_port_clear(struct rank_port *port);
