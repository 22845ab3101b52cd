/* The coordinator's calls to the hosts of a collective. A host joins with its first order, and is
 * then called all the time, which renews its lease and shows that it lives. Main thread only. */
#pragma once

#include "sweep/agent.h"
#include "sweep/protocol.h"

struct collective_calls;

/* Each is called from the event loop, but for `write`. */
struct collective_listener {
    /* The host's order for a step, as rank_order_members has it. NULL when out of memory. */
    json_t *(*write)(uint32_t host, enum rank_step step, void *arg);
    /* It may take what `status` holds, and leave that zeroed. */
    void (*reported)(uint32_t host, struct rank_status *status, void *arg);
    /* The host has refused or stopped answering, and has left. */
    void (*failed)(uint32_t host, const struct fault *fault, void *arg);
    /* No host has an order in hand or is still leaving. It must not free the calls. */
    void (*settled)(void *arg);
    void *arg;
};

/* Of `common` it keeps `sweep`, `kind` and the reference to `test`. `hosts` must outlive it. NULL
 * when out of memory. */
struct collective_calls *collective_calls_new(const struct sweep_services *services,
                                              const struct hostlist *hosts, uint32_t rail_count,
                                              const struct collective_order *common,
                                              struct collective_listener listener);
void collective_calls_free(struct collective_calls *calls); /* takes NULL */

/* Only while no host has joined. */
void collective_calls_begin(struct collective_calls *calls, int64_t round);

/* The host must have finished its last order. */
void collective_calls_order(struct collective_calls *calls, uint32_t host, enum rank_step step);

/* Cuts short the orders in hand. */
void collective_calls_stop(struct collective_calls *calls);

/* Has the host free its ranks, if it has joined. */
void collective_calls_dismiss(struct collective_calls *calls, uint32_t host);

/* Has `settled` called once, as soon as that is true. */
void collective_calls_await(struct collective_calls *calls);
