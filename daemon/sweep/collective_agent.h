/* One host's part in a sweep's collective: it passes the coordinator's orders to this host's ranks,
 * and ends them if the coordinator stops calling. Main thread only. */
#pragma once

#include <sys/queue.h>

#include "test/tests.h"

struct collective_agent;
struct peer_request;

/* Fill in the first three members, and zero the rest. */
struct collective_agents {
    struct event_base *base;
    struct tests *tests;
    const struct config *config; /* lent */
    LIST_HEAD(, collective_agent) list;
    size_t count;
};

/* The peer_method_fn of PROTOCOL_COLLECTIVE. */
void collective_agents_serve(struct peer_request *request, json_t *body, void *collective_agents);

/* Only when no test is live. */
void collective_agents_clear(struct collective_agents *agents);
