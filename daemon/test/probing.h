/* The driver's probe of a path, and what its results mean. */
#pragma once

#include "test/driver.h"

/* Not over TCP, iWARP or EFA. */
bool probing_is_possible(const struct driver *driver);

/* Has both sides open `driver->path`. `next` is to call probing_take_attached. */
void probing_attach(struct driver *driver, driver_step *next);
void probing_take_attached(struct driver *driver);

/* Once they have. It leaves the path's round trip and rates in `driver->tuning`. */
void probing_run(struct driver *driver, driver_step *next);
