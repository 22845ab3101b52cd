/* The acceptances that this host runs. Each is a sequence of sweeps. Main thread only. */
#pragma once

#include "sweep/sweeps.h"

#define ACCEPTANCES_MAX_LIVE 4

struct acceptances;
struct acceptance;

/* `sweeps` must outlive it. NULL when out of memory. */
struct acceptances *acceptances_new(const struct sweep_services *services, struct sweeps *sweeps);

/* Refuses new ones, ends the live ones as `interrupted`, and calls `done` when none is left.
 * sweeps_shutdown must follow. */
void acceptances_shutdown(struct acceptances *acceptances, void (*done)(void *arg), void *arg);

/* Only when none is live. Takes NULL. */
void acceptances_free(struct acceptances *acceptances);

/* The rest is as for a sweep, and has the same events. */
struct acceptance *acceptances_start(struct acceptances *acceptances, json_t *body,
                                     struct topology_files *files, const struct config *config,
                                     struct problem *problem);
struct acceptance *acceptances_find(struct acceptances *acceptances, const char *id);
json_t *acceptance_document(const struct acceptance *acceptance);
void acceptance_cancel(struct acceptance *acceptance);

/* Leave with sweep_unwatch. */
void acceptance_watch(struct acceptance *acceptance, struct sweep_watcher *watcher);
