/* The driver's search for a path that works: choosing ports, queueing for them, making sure that
 * they are idle, and probing. */
#pragma once

#include "test/driver.h"

/* On success both sides hold and have opened `driver->path`, and its round trip and rates are
 * in `driver->tuning`. Where a port is taken it fills in `driver->queued` and fails with no
 * fault; called again after that wait, it goes on from there. */
bool path_setup_find(struct driver *driver);

/* Goes on to the other candidates, if the driver's fault says that the best one is blocked. */
bool path_setup_pass_over(struct driver *driver);

/* After a stand-down: waits for the same ports, which it still holds, and probes them again. */
bool path_setup_await_again(struct driver *driver);

/* Opens and probes `driver->path` again, after a failure. */
bool path_setup_recheck(struct driver *driver);

/* Whether both sides are on one port. */
bool path_setup_is_loopback(const struct driver *driver);
