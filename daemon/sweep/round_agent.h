/* One host's part in one round of a sweep: the tests that it starts, which are cancelled if the
 * coordinator stops calling. The node check has peers run its tests this way too. Main thread only.
 */
#pragma once

#include <sys/queue.h>

#include "test/tests.h"

struct round_agent;
struct peer_request;

/* Fill in the first four members, and zero the rest. */
struct round_agents {
    struct event_base *base;
    struct tests *tests;
    const struct config *config;
    LIST_HEAD(, round_agent) list;
    size_t count;
};

/* The peer_method_fn of PROTOCOL_ROUND. */
void round_agents_serve(struct peer_request *request, json_t *body, void *round_agents);

/* Only when no test is live. */
void round_agents_clear(struct round_agents *round_agents);
