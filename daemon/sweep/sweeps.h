/* The sweeps that this host runs, and its part in those that others run. Main thread only. */
#pragma once

#include <jansson.h>
#include <sys/queue.h>

#include "store/store.h"
#include "sweep/agent.h"
#include "sweep/topology_files.h"

#define SWEEPS_MAX_LIVE 8

struct sweeps;
struct sweep;
struct planner;
struct port_matrix;
struct report;

enum sweep_event {
    SWEEP_EVENT_STATE,    /* data: the document */
    SWEEP_EVENT_PROGRESS, /* data: its `progress` */
    SWEEP_EVENT_DONE,     /* data: the final document, already stored. The sweep is then gone. */
};

/* Embed one in whatever listens. `data` is lent. A callback may remove its own watcher. */
struct sweep_watcher {
    LIST_ENTRY(sweep_watcher) link;
    void (*notify)(struct sweep_watcher *watcher, enum sweep_event event, json_t *data);
};

/* NULL when out of memory. */
struct sweeps *sweeps_new(const struct sweep_services *services, const struct config *config);
void sweeps_set_config(struct sweeps *sweeps, const struct config *config);

/* Calls `ended` with the final document, lent, of each sweep that this host coordinates. */
void sweeps_observe(struct sweeps *sweeps, void (*ended)(const json_t *document, void *arg),
                    void *arg);

/* Refuses new sweeps, ends the live ones as `interrupted`, and calls `done` when none is left. */
void sweeps_shutdown(struct sweeps *sweeps, void (*done)(void *arg), void *arg);

/* Only when no sweep and no test is live. Takes NULL. */
void sweeps_free(struct sweeps *sweeps);

/* `body` is lent. `files` is NULL, or what topology_files_take made of the body; a sweep that
 * starts takes what it holds. The sweep is valid until its SWEEP_EVENT_DONE; no event fires before
 * this returns. NULL and `problem` when it is refused. */
struct sweep *sweeps_start(struct sweeps *sweeps, json_t *body, struct topology_files *files,
                           const struct config *config, struct problem *problem);

/* For one who runs a sweep as a part of something larger. Both functions may be NULL. */
struct sweep_owner {
    /* May empty slots and drop rails, before anything is planned. */
    void (*lay_out)(struct port_matrix *matrix, void *arg);
    /* Of each test, between two ports of that matrix. */
    void (*reported)(const uint32_t ends[2], const struct report *report, void *arg);
    void *arg;
};

/* Right after sweeps_start. */
void sweep_set_owner(struct sweep *sweep, struct sweep_owner owner);

/* Lent. NULL until the sweep has a plan. At SWEEP_EVENT_DONE its verdicts are final. */
const struct planner *sweep_planner(const struct sweep *sweep);

/* NULL once the sweep has ended: then the store has it. */
struct sweep *sweeps_find(struct sweeps *sweeps, const char *id);

/* The test behind one of a sweep's links, from the history of a host that ran it. */
void sweeps_fetch_test(struct sweeps *sweeps, const char *id, uint32_t link, store_read_fn *done,
                       void *arg);

/* A new reference. */
json_t *sweep_document(const struct sweep *sweep);

void sweep_cancel(struct sweep *sweep);

/* Every watcher must leave with sweep_unwatch, at SWEEP_EVENT_DONE at the latest. */
void sweep_watch(struct sweep *sweep, struct sweep_watcher *watcher);
void sweep_unwatch(struct sweep_watcher *watcher);
