/* The HTTP API: the server and all its routes. Main thread only. */
#pragma once

#include "api/exchange.h"

struct server;

/* What handlers work on; their `arg`. main.c owns it, and each part outlives the server. */
struct api {
    struct event_base *base;
    struct offload *offload; /* for short blocking jobs, such as reading sysfs */
    struct store *store;
    struct peers *peers;
    struct tests *tests;
    struct sweeps *sweeps;
};

/* Gives `server` every table of routes. False when out of memory. */
bool api_add_routes(struct api *api, struct server *server);

extern const struct route api_host_routes[];
extern const struct route api_schema_routes[];
extern const struct route api_peer_routes[];
extern const struct route api_sweep_routes[];
