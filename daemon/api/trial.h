/* A test for monitoring: it answers by its deadline whatever the test does, and the history keeps
 * it only when it fails. Main thread only. */
#pragma once

#include "api/api.h"
#include "api/reading.h"

struct trial;

/* Runs once, and never before trial_start returns. The trial is gone by then. */
typedef void trial_done_fn(const struct reading *reading, void *arg);

/* Lets peers have trials run here. */
void trial_serve(struct api *api);

/* Shortens the request's timeout_s, so that the test can explain itself within `span_s`. False when
 * that leaves no time for its traffic. */
bool trial_fit(struct request *request, double span_s);

/* Runs a fitted request on this host, or when `host` is not NULL has that daemon run it. NULL when
 * out of memory. */
struct trial *trial_start(struct api *api, const char *host, const struct request *request,
                          trial_done_fn *done, void *arg);

/* Drops a trial whose `done` has not run; it then never does. Takes NULL. */
void trial_cancel(struct trial *trial);
