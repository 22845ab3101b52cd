/* The whole fleet's view and history, gathered from every host when somebody asks. Main thread
 * only. */
#pragma once

#include "base/problem.h"
#include "monitor/mesh.h"

struct fleet_query;
struct membership;

/* Both must outlive every query. */
struct fleet_services {
    struct peers *peers;
    struct store *store;
    struct mesh *mesh;
    struct event_base *base;
    const struct membership *membership;
};

/* Answers other hosts' queries. `services` must outlive the peers. */
void fleet_serve(struct fleet_services *services);

/* Exactly one of the two is not NULL, and both are lent. The query is gone by now. */
typedef void fleet_done_fn(json_t *document, const struct problem *problem, void *arg);

/* These three give the documents of /v1/fleet, /v1/fleet/history and /v1/fleet/port. `done` runs
 * once, never before they return. NULL when out of memory. */
struct fleet_query *fleet_ask_status(const struct fleet_services *services,
                                     const struct config *config, fleet_done_fn *done, void *arg);
struct fleet_query *fleet_ask_history(const struct fleet_services *services,
                                      const struct config *config, int64_t since_ms,
                                      fleet_done_fn *done, void *arg);

/* `host` is an index of the present members. */
struct fleet_query *fleet_ask_port(const struct fleet_services *services,
                                   const struct config *config, size_t host, const char *device,
                                   int port, fleet_done_fn *done, void *arg);

/* Drops a query whose `done` has not run; it then never does. */
void fleet_query_cancel(struct fleet_query *query);
