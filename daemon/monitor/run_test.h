/* A test for monitoring: it answers by its deadline whatever the test does, and the history keeps
 * it only when it fails. Main thread only. */
#pragma once

#include <sys/queue.h>

#include "result/summary.h"

struct trial;

/* Embed one in whatever can use the results that peers share. `summary` is as `peer` saw the test,
 * and `terms` is what it gave to trial_share; all are lent. */
struct trial_listener {
    LIST_ENTRY(trial_listener) link;
    void (*notify)(struct trial_listener *listener, const char *peer, const json_t *terms,
                   const struct test_summary *summary);
};

/* What trials run on. Its owner keeps `config` at the one in force. */
struct trial_services {
    struct event_base *base;
    struct peers *peers;
    struct tests *tests;
    const struct config *config;
    LIST_HEAD(, trial_listener) listeners;
};

/* Runs once, and never before trial_start returns. The trial is gone by then. */
typedef void trial_done_fn(const struct test_summary *summary, void *arg);

/* Lets peers have trials run here, and share the results of theirs. */
void trial_serve(struct trial_services *services);

/* Shortens the request's timeout_s, so that the test can explain itself within `span_s`. False when
 * that leaves no time for its traffic. */
bool trial_fit(struct request *request, double span_s);

/* Runs a fitted request on this host, or when `host` is not NULL has that daemon run it. NULL when
 * out of memory. */
struct trial *trial_start(struct trial_services *services, const char *host,
                          const struct request *request, trial_done_fn *done, void *arg);

/* Ends a trial on this host as queue_timeout if it still waits for a port after `span_s`. */
void trial_limit_wait(struct trial *trial, double span_s);

/* Tells a trial's peer how it went, if that daemon can be reached. `self` is this host's name in
 * the fleet's list. Takes `terms`, which say what the trial was held to. */
void trial_share(struct trial_services *services, const char *peer, const char *self, json_t *terms,
                 const struct test_summary *summary);

/* Drops a trial whose `done` has not run; it then never does. Takes NULL. */
void trial_cancel(struct trial *trial);
