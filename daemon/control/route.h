/* The conductor's search for a path that works: choosing ports, queueing for them, making sure that
 * they are idle, and probing. */
#pragma once

#include "control/conductor.h"

struct route_search {
    struct request asked; /* before it was fitted to a path */
    struct path paths[PATH_MAX_CANDIDATES];
    size_t count;
    int64_t spent_ns;  /* on probes */
    int64_t probed_ns; /* when the last one ended */
};

/* On success both sides hold and have opened `conductor->path`, and its round trip and rates are
 * in `conductor->tuning`. */
bool route_find(struct conductor *conductor, struct route_search *search);

/* Goes on to the other candidates, if the conductor's fault says that the best one is blocked. */
bool route_pass_over(struct conductor *conductor, struct route_search *search);

/* After a stand-down: waits for the same ports, which it still holds, and probes them again. */
bool route_await_again(struct conductor *conductor, struct route_search *search);

/* Opens and probes `conductor->path` again, after a failure. */
bool route_recheck(struct conductor *conductor);

/* Whether both sides are on one port. */
bool route_is_loopback(const struct conductor *conductor);
