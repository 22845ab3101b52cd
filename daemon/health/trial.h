/* A test for monitoring: it answers by its deadline whatever the test does, and the history keeps
 * it only when it fails. Main thread only. */
#pragma once

#include "result/summary.h"

struct trial;

/* What trials run on. Its owner keeps `config` at the one in force. */
struct trial_services {
    struct event_base *base;
    struct peers *peers;
    struct tests *tests;
    const struct config *config;
};

/* Runs once, and never before trial_start returns. The trial is gone by then. */
typedef void trial_done_fn(const struct test_summary *summary, void *arg);

/* Lets peers have trials run here. */
void trial_serve(struct trial_services *services);

/* Shortens the request's timeout_s, so that the test can explain itself within `span_s`. False when
 * that leaves no time for its traffic. */
bool trial_fit(struct request *request, double span_s);

/* Runs a fitted request on this host, or when `host` is not NULL has that daemon run it. NULL when
 * out of memory. */
struct trial *trial_start(struct trial_services *services, const char *host,
                          const struct request *request, trial_done_fn *done, void *arg);

/* Drops a trial whose `done` has not run; it then never does. Takes NULL. */
void trial_cancel(struct trial *trial);
