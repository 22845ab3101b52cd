/* Before a sweep's rounds, a few pings on each rail that is in doubt tell whether it is one; see
 * localize/doubtful_ports.h. They are not among the sweep's links. Main thread only. */
#pragma once

#include "sweep/round_client.h"

struct scout;

/* `trusted` has a bit for each rail that is known to be one. `finished` is called after each round.
 * `services`, `request` and `roster` must outlive it. NULL when out of memory. */
struct scout *scout_new(const struct fleet_services *services, const struct sweep_request *request,
                        const struct roster *roster, uint64_t trusted, void (*finished)(void *arg),
                        void *arg);

/* Only between rounds. Takes NULL. */
void scout_free(struct scout *scout);

/* Starts the next round. False when it knows enough, or cannot go on. */
bool scout_run(struct scout *scout);

/* Cancels the round's pings. It still finishes. */
void scout_stop(struct scout *scout);

/* Takes what is no rail out of the roster, and names it in `names`. */
void scout_drop_rails(const struct scout *scout, struct roster *roster, char *names, size_t size);
