/* The tests that are live on this host, started here or by a peer. Main thread only. */
#pragma once

#include <jansson.h>
#include <sys/queue.h>

#include "result/result.h"

struct event_base;
struct known_ports;
struct peers;
struct port_usages;
struct server_halves;
struct store;
struct tests;
struct test;

enum test_keep {
    TEST_KEEP_ALWAYS,
    TEST_KEEP_FAILED, /* stored only with the verdict `fail` */
    TEST_KEEP_NEVER,
};

struct test_options {
    enum test_keep keep; /* on both hosts */
    const char *group;   /* tests of one group share their ports; may be NULL; copied */
    bool gated;          /* once connected, wait for test_open_gate */
    json_t *asked;       /* the caller's body, for the document; may be NULL; must not change */
};

enum test_event {
    TEST_EVENT_STATE,    /* data: the document */
    TEST_EVENT_READY,    /* a gated test is connected; data: the document */
    TEST_EVENT_INTERVAL, /* data: {size_bytes, direction, start_s, window_s, bits_per_s, ...} */
    TEST_EVENT_DONE,     /* data: the final document, already stored. The test is then gone. */
};

/* Embed one in whatever listens. `data` is lent for the call and never changes, so it may be kept
 * with json_incref. A callback may remove its own watcher and start or cancel tests. */
struct test_watcher {
    LIST_ENTRY(test_watcher) link;
    void (*notify)(struct test_watcher *watcher, enum test_event event, json_t *data);
};

/* Serves the peer method "test". `peers`, `store` and `known` must outlive it. NULL when out of
 * memory. */
struct tests *tests_new(struct event_base *base, const struct config *config, struct peers *peers,
                        struct store *store, struct known_ports *known);
void tests_set_config(struct tests *tests, const struct config *config);

/* Refuses new tests, ends the live ones as `interrupted`, and calls `done` when none is left. */
void tests_shutdown(struct tests *tests, void (*done)(void *arg), void *arg);

/* Only when no test is live. */
void tests_free(struct tests *tests);

/* `options` may be NULL. The test belongs to `tests` and is valid until its TEST_EVENT_DONE; no
 * event fires before this returns. NULL and `problem` when it is refused. */
struct test *tests_start(struct tests *tests, const struct request *request,
                         const struct test_options *options, struct problem *problem);

/* NULL once the test has ended: then the store has it. */
struct test *tests_find(struct tests *tests, const char *id);
struct port_usages *tests_port_usages(struct tests *tests);     /* lent */
struct server_halves *tests_server_halves(struct tests *tests); /* lent */
size_t tests_live_count(const struct tests *tests);

/* Calls `ended` with the result of each test that this host started. */
void tests_observe(struct tests *tests, void (*ended)(const struct test_result *result, void *arg),
                   void *arg);

/* Lent; NULL unless this host started the test. */
const struct test_result *test_result(const struct test *test);

/* Lent; an immutable snapshot. */
json_t *test_document(const struct test *test);

/* The intervals so far of the size that is being measured, each as TEST_EVENT_INTERVAL gives it,
 * but merged in a long run. A new array, perhaps empty; or NULL. */
json_t *test_past_intervals(const struct test *test);

/* TEST_EVENT_DONE removes every watcher; one that leaves before it must call test_unwatch, which
 * is harmless afterwards. */
void test_watch(struct test *test, struct test_watcher *watcher);
void test_unwatch(struct test_watcher *watcher);

void test_cancel(struct test *test);
void test_open_gate(struct test *test);
