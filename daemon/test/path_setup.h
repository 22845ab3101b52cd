/* The driver's search for a path that works: choosing ports, queueing for them, making sure that
 * they are idle, and probing. */
#pragma once

#include "test/driver.h"

/* On success both sides hold and have opened `driver->path`, and its round trip and rates are in
 * `driver->tuning`. */
void path_setup_find(struct driver *driver, driver_step *done);

/* After a stand-down for `load` on `side`: waits for the same ports, which it still holds, and
 * probes them again. */
void path_setup_await_again(struct driver *driver, enum role side, const struct port_load *load,
                            driver_step *done);

/* Whether both sides are on one port. */
bool path_setup_is_loopback(const struct driver *driver);
