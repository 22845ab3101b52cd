/* This host's side of any sweep: it answers the calls in sweep/protocol.h. Main thread only. */
#pragma once

#include "base/config.h"

struct agent;
struct event_base;
struct offload;
struct peers;
struct store;
struct tests;

/* What sweeps are run with. Each part outlives them. */
struct sweep_services {
    struct event_base *base;
    struct offload *offload;
    struct peers *peers;
    struct store *store;
    struct tests *tests;
    struct pinger *pinger;
    struct known_ports *known;
    const struct membership *membership;
};

/* NULL when out of memory. */
struct agent *agent_new(const struct sweep_services *services, const struct config *config);
void agent_set_config(struct agent *agent, const struct config *config);

/* Only when no test is live. Takes NULL. */
void agent_free(struct agent *agent);
