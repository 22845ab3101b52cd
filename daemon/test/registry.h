/* What the initiator's and the responder's halves of tests.h share: the list of live tests, their
 * documents and watchers, and the way that each ends. Main thread only. */
#pragma once

#include "base/timer.h"
#include "result/figures.h"
#include "test/side.h"
#include "test/tests.h"

#define REMEMBERED_ENDINGS 2048

struct tests {
    struct side_host host;
    const struct config *config;
    struct peers *peers;
    struct store *store;
    struct known_ports *known;
    LIST_HEAD(, test) live;
    size_t live_count;
    void (*observer)(const struct test_result *result, void *arg);
    void *observer_arg;
    bool stopping;
    void (*stopped)(void *arg);
    void *stopped_arg;
    char ended_ids[REMEMBERED_ENDINGS][TEST_ID_BYTES]; /* so that a late call revives nothing */
    size_t endings;
};

enum test_phase {
    TEST_LIVE,
    TEST_CLOSING, /* its sides are destroying what they hold */
    TEST_STORING,
    TEST_ANNOUNCED, /* kept only while a side is stuck in its device */
};

struct test {
    LIST_ENTRY(test) link;
    struct tests *tests;
    char id[TEST_ID_BYTES];
    enum test_keep keep;
    json_t *document;
    LIST_HEAD(, test_watcher) watchers;
    struct side *sides[2];            /* by enum role; a loopback test has both */
    const struct test_result *result; /* the initiator's, and else NULL */

    /* How its owner, the initiator's or the responder's half, is told to end it early. */
    void (*stop)(struct test *test, const struct fault *cause);
    /* Called when the test has been announced, to free `owner`. */
    void (*release)(struct test *test);
    void *owner;

    enum test_phase phase;
    json_t *final;
    bool stored_ahead;
    unsigned closing_sides;
    struct timer closing_timer;
};

/* Adds a test, which takes the reference to `document`. NULL and a fault when the daemon is full,
 * stopping or out of memory. One with an empty `id` only counts as live, and is never found. */
struct test *registry_add(struct tests *tests, const char *id, enum test_keep keep,
                          json_t *document, struct fault *fault);

/* Undoes registry_add, before anything was published. */
void registry_discard(struct test *test);

/* Makes `document`, which is lent and must not change, the test's current one. */
void registry_publish(struct test *test, json_t *document);

void registry_notify(struct test *test, enum test_event event, json_t *data);

/* Begins to store `final`, which is lent, while the owner does what it must before registry_finish.
 */
void registry_store_ahead(struct test *test, json_t *final);

/* Closes the sides, stores `final`, whose reference it takes, and announces it. */
void registry_finish(struct test *test, json_t *final);

void registry_remember_ending(struct tests *tests, const char *id);
bool registry_has_ended(const struct tests *tests, const char *id);
