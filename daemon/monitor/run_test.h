/* A test for monitoring: it answers by its deadline whatever the test does, and the history keeps
 * it only when it fails. Main thread only. */
#pragma once

#include <sys/queue.h>

#include "result/summary.h"

struct run_test;

/* Embed one in whatever can use the results that peers share. `summary` is as `peer` saw the test,
 * and `terms` is what it gave to run_test_share; all are lent. */
struct run_test_listener {
    LIST_ENTRY(run_test_listener) link;
    void (*notify)(struct run_test_listener *listener, const char *peer, const json_t *terms,
                   const struct test_summary *summary);
};

/* What these tests run on. Its owner keeps `config` at the one in force. */
struct run_test_services {
    struct event_base *base;
    struct peers *peers;
    struct tests *tests;
    struct peer_pings *pings;
    const struct config *config;
    LIST_HEAD(, run_test_listener) listeners;
};

/* Runs once, and never before run_test_start returns. The test is gone by then. */
typedef void run_test_done_fn(const struct test_summary *summary, void *arg);

/* Lets peers share the results of their tests. */
void run_test_serve(struct run_test_services *services);

/* Shortens the request's timeout_s, so that the test can explain itself within `span_s`. False when
 * that leaves no time for its traffic. */
bool run_test_fit(struct request *request, double span_s);

/* Runs a fitted request on this host, or when `host` is not NULL has that daemon run it. NULL when
 * out of memory. */
struct run_test *run_test_start(struct run_test_services *services, const char *host,
                                const struct request *request, run_test_done_fn *done, void *arg);

/* Ends a test on this host as queue_timeout if it still waits for a port after `span_s`. */
void run_test_limit_wait(struct run_test *run, double span_s);

/* Tells a test's peer how it went, if that daemon can be reached. `self` is this host's name in
 * the fleet's list. Takes `terms`, which say what the test was held to. */
void run_test_share(struct run_test_services *services, const char *peer, const char *self,
                    json_t *terms, const struct test_summary *summary);

/* Drops a test whose `done` has not run; it then never does. Takes NULL. */
void run_test_cancel(struct run_test *run);
