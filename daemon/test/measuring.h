/* The driver's steps on a path that works: connecting the sides, and a run for each size. */
#pragma once

#include "test/driver.h"

void measuring_run(struct driver *driver, driver_step *done);

/* Adds the run in hand to the result. `reports` are by enum role. */
void measuring_add_run(struct driver *driver, const struct run_report *const reports[2],
                       enum figures_ending ending);

/* Forgets the runs, for a test that starts over. */
void measuring_drop_runs(struct driver *driver);

/* The `sampled` of its rpc_setup; `arg` is the driver. */
void measuring_take_sample(enum role role, const struct interval_sample *sample, void *arg);

/* As test_past_intervals. */
json_t *measuring_past_intervals(const struct driver *driver);
