/* One call to many hosts of the fleet, for the files that make its documents. */
#pragma once

#include "base/timer.h"
#include "monitor/fleet.h"
#include "monitor/mesh_view.h"

#define FLEET_STATUS "fleet_status"   /* takes nothing, gives a struct mesh_view */
#define FLEET_HISTORY "fleet_history" /* takes a struct fleet_order, gives suspects and sweeps */
#define FLEET_PORT "fleet_port"       /* takes the same, gives a document or an empty object */

struct fleet_order {
    int64_t since_ms;
    char device[PORT_NAME_BYTES];
    int port;
};

extern const struct codec_member fleet_order_members[];

struct fleet_query_kind {
    const char *method;
    int64_t timeout_ns;
    size_t state_bytes; /* for each host and one more, zeroed */
    /* Exactly one of `reply` and `fault` is not NULL, and both are lent. */
    void (*take)(struct fleet_query *query, size_t host, json_t *reply, const struct fault *fault);
    /* A new reference, or NULL and `problem`. */
    json_t *(*finish)(struct fleet_query *query, struct problem *problem);
    void (*clear)(struct fleet_query *query); /* may be NULL */
};

struct fleet_query {
    const struct fleet_query_kind *kind;
    const struct fleet_services *services;
    const struct config *config;
    const struct members *members; /* as they were when it began */
    void *states;                  /* by host */
    json_t *json;                  /* these two are the kind's */
    struct problem problem;

    struct fleet_call {
        struct fleet_query *query;
        struct peer_call *call;
    } * calls;         /* by host */
    size_t unanswered; /* so far */
    size_t failed;
    struct timer end;
    fleet_done_fn *done;
    void *arg;
};

/* NULL when out of memory. It ends once the calls that are made at once have. */
struct fleet_query *fleet_query_new(const struct fleet_query_kind *kind,
                                    const struct fleet_services *services,
                                    const struct config *config, fleet_done_fn *done, void *arg);

/* Calls the hosts from `first` up to `end`, but for `skipped`, which may be -1. */
void fleet_query_call(struct fleet_query *query, const struct fleet_order *order, size_t first,
                      size_t end, int skipped);
