/* Before a sweep's rounds, a few pings tell whether ports that look unlike a rail reach other
 * hosts; see localize/doubtful_ports.h. The pings are not among the sweep's links. Main thread
 * only. */
#pragma once

#include "sweep/round_client.h"

struct rail_check;

/* `trusted` has a bit for each rail that is known to be one. `finished` is called after each round.
 * `services`, `request` and `matrix` must outlive it. NULL when out of memory. */
struct rail_check *rail_check_new(const struct sweep_services *services,
                                  const struct sweep_request *request,
                                  const struct port_matrix *matrix, uint64_t trusted,
                                  void (*finished)(void *arg), void *arg);

/* Only between rounds. Takes NULL. */
void rail_check_free(struct rail_check *rail_check);

/* Starts the next round. False when it knows enough, or cannot go on. */
bool rail_check_run(struct rail_check *rail_check);

/* Cancels the round's pings. It still finishes. */
void rail_check_stop(struct rail_check *rail_check);

/* Takes what is no rail out of the port matrix, and names it in `names`. */
void rail_check_drop_rails(const struct rail_check *rail_check, struct port_matrix *matrix,
                           char *names, size_t size);
