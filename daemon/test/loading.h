/* The driver's steps for a latency test's load: a bandwidth test on an engine of its own, which
 * runs for as long as the loaded samples take. After a fault, `failed` takes the place of `done`.
 */
#pragma once

#include "test/driver.h"

/* Fits the load to the path and the link that were found, before the test itself is. The round trip
 * in the test's tuning then includes the load's queue. False with the driver's `fault` set. */
bool loading_tune(struct driver *driver, const struct device_limits limits[2]);

void loading_connect(struct driver *driver, driver_step *done);

/* Is done once the load has warmed up, and still delivers, in each of its directions. */
void loading_start(struct driver *driver, driver_step *done);

/* Is done once all of it has arrived. The sides' reports are then the driver's `outcomes`. */
void loading_stop(struct driver *driver, driver_step *done);

/* What the load carried, as the `load` of a result, and for the checks. `reports` are by enum role.
 * A new reference. */
json_t *loading_add_run(struct driver *driver, const struct run_report *const reports[2],
                        enum figures_ending ending);
