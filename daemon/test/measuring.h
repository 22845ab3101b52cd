/* The driver's steps on a path that works: connecting the sides, and a run for each size. */
#pragma once

#include "test/driver.h"

void measuring_run(struct driver *driver, driver_step *done);

/* Once the sides have halted, adds what there is of the size in hand to the result. */
void measuring_add_halted_run(struct driver *driver);

/* Forgets the runs, for a test that starts over. */
void measuring_drop_runs(struct driver *driver);

/* The `sampled` of its rpc_setup; `arg` is the driver. */
void measuring_take_sample(enum role role, const struct interval_sample *sample, void *arg);

/* As test_past_intervals. */
json_t *measuring_past_intervals(const struct driver *driver);
