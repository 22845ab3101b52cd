/* The conductor's search for a path that works: choosing ports, queueing for them, making sure that
 * they are idle, and probing. */
#pragma once

#include "test/driver.h"

/* On success both sides hold and have opened `conductor->path`, and its round trip and rates are
 * in `conductor->tuning`. Where a port is taken it fills in `conductor->queued` and fails with no
 * fault; called again after that wait, it goes on from there. */
bool route_find(struct conductor *conductor);

/* Goes on to the other candidates, if the conductor's fault says that the best one is blocked. */
bool route_pass_over(struct conductor *conductor);

/* After a stand-down: waits for the same ports, which it still holds, and probes them again. */
bool route_await_again(struct conductor *conductor);

/* Opens and probes `conductor->path` again, after a failure. */
bool route_recheck(struct conductor *conductor);

/* Whether both sides are on one port. */
bool route_is_loopback(const struct conductor *conductor);
