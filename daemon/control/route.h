/* The conductor's search for a path that works: choosing ports, queueing for them, making sure that
 * they are idle, and probing. */
#pragma once

#include "control/conductor.h"

/* On success both sides hold and have opened `conductor->path`, and its round trip and rates are
 * in `conductor->tuning`. */
bool route_find(struct conductor *conductor);

/* Opens and probes `conductor->path` again, after a failure. */
bool route_recheck(struct conductor *conductor);

/* Whether both sides are on one port. */
bool route_is_loopback(const struct conductor *conductor);
