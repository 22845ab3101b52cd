#include "test/registry.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "host/known_ports.h"
#include "result/document.h"
#include "store/store.h"

/* A device that hangs in a destroy call keeps its port, but not the test's result. */
#define CLOSING_NS (5 * NS_PER_S)

void registry_remember_ending(struct tests *tests, const char *id)
{
    text_copy(tests->ended_ids[tests->endings++ % REMEMBERED_ENDINGS], TEST_ID_BYTES, id);
}

bool registry_has_ended(const struct tests *tests, const char *id)
{
    for (size_t i = 0; i < tests->endings && i < REMEMBERED_ENDINGS; i++)
        if (strcmp(tests->ended_ids[i], id) == 0)
            return true;
    return false;
}

/* A callback may remove its own watcher. */
void registry_notify(struct test *test, enum test_event event, json_t *data)
{
    struct test_watcher *next;
    for (struct test_watcher *watcher = LIST_FIRST(&test->watchers); watcher; watcher = next) {
        next = LIST_NEXT(watcher, link);
        watcher->notify(watcher, event, data);
    }
}

void registry_publish(struct test *test, json_t *document)
{
    json_incref(document);
    json_decref(test->document);
    test->document = document;
    if (test->keep == TEST_KEEP_ALWAYS)
        store_put_test(test->tests->store, document, NULL, NULL);
    registry_notify(test, TEST_EVENT_STATE, document);
}

void registry_discard(struct test *test)
{
    struct tests *tests = test->tests;
    LIST_REMOVE(test, link);
    tests->live_count--;
    timer_stop(&test->closing_timer);
    json_decref(test->document);
    free(test);
    if (tests->stopped && !tests->live_count) {
        void (*stopped)(void *arg) = tests->stopped;
        tests->stopped = NULL;
        stopped(tests->stopped_arg);
    }
}

static void log_ending(const struct test *test)
{
    struct document_outline outline = document_read(test->document);
    const char *colon = *outline.error_code ? ": " : "";
    bool routine = test->keep != TEST_KEEP_ALWAYS && !*outline.error_code;
    log_write(routine ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO, "test %s, %s to %s: %s, %s%s%s%s%s",
              test->id, outline.hosts[ROLE_LOCAL], outline.hosts[ROLE_REMOTE], outline.state,
              verdict_name(outline.verdict), colon, outline.error_code, colon,
              outline.error_detail);
}

static void announce(void *arg)
{
    struct test *test = arg;
    struct tests *tests = test->tests;
    json_decref(test->document);
    test->document = test->final;
    test->phase = TEST_ANNOUNCED;
    registry_remember_ending(tests, test->id);
    log_ending(test);
    if (tests->observer && test->result)
        tests->observer(test->result, tests->observer_arg);
    for (struct test_watcher *watcher; (watcher = LIST_FIRST(&test->watchers));) {
        test_unwatch(watcher);
        watcher->notify(watcher, TEST_EVENT_DONE, test->document);
    }
    test->release(test);
    if (!test->closing_sides)
        registry_discard(test);
}

static bool is_kept(const struct test *test, json_t *final)
{
    return test->keep == TEST_KEEP_ALWAYS ||
           (test->keep == TEST_KEEP_FAILED && document_read(final).verdict == VERDICT_FAIL);
}

void registry_store_ahead(struct test *test, json_t *final)
{
    test->stored_ahead = is_kept(test, final);
    if (test->stored_ahead)
        store_put_test(test->tests->store, final, NULL, NULL);
}

static void store_final(struct test *test)
{
    test->phase = TEST_STORING;
    timer_stop(&test->closing_timer);
    if (test->stored_ahead)
        store_flush(test->tests->store, announce, test);
    else if (is_kept(test, test->final))
        store_put_test(test->tests->store, test->final, announce, test);
    else
        announce(test);
}

static void on_side_closed(void *arg)
{
    struct test *test = arg;
    if (--test->closing_sides)
        return;
    if (test->phase == TEST_CLOSING)
        store_final(test);
    else if (test->phase == TEST_ANNOUNCED)
        registry_discard(test);
}

static void on_closing_late(void *arg)
{
    struct test *test = arg;
    log_warning("test %s: the device is slow to let go, and its port stays held until it does",
                test->id);
    store_final(test);
}

static void note_reached_port(const struct test *test)
{
    const struct side *local = test->sides[ROLE_LOCAL];
    const struct side *remote = test->sides[ROLE_REMOTE];
    const struct path_end *end = !local != !remote ? side_used_port(local ? local : remote) : NULL;
    if (end && document_read(test->final).verdict == VERDICT_PASS)
        known_ports_note_reached(test->tests->known, test->tests->config, end->device, end->port);
}

void registry_finish(struct test *test, json_t *final)
{
    test->final = final;
    test->phase = TEST_CLOSING;
    note_reached_port(test);
    timer_start(&test->closing_timer, CLOSING_NS);
    test->closing_sides = 1; /* this call's own, so that no side ends the test under it */
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        struct side *side = test->sides[role];
        test->sides[role] = NULL;
        if (side) {
            test->closing_sides++;
            side_close(side, on_side_closed, test);
        }
    }
    on_side_closed(test);
}

static bool has_room(const struct tests *tests, struct fault *fault)
{
    if (tests->stopping)
        return fault_set(fault, FAULT_INTERRUPTED, "the daemon is stopping");
    return (int64_t)tests->live_count < tests->config->limits.tests ||
           fault_set(fault, FAULT_LIMIT_EXCEEDED,
                     "%" PRId64 " tests are queued or running, which is the limit ([limits] tests)",
                     tests->config->limits.tests);
}

struct test *registry_add(struct tests *tests, const char *id, enum test_keep keep,
                          json_t *document, struct fault *fault)
{
    struct test *test = has_room(tests, fault) && document ? calloc(1, sizeof *test) : NULL;
    if (!test) {
        json_decref(document);
        fault_call(fault, "calloc", ENOMEM);
        return NULL;
    }
    test->tests = tests;
    test->keep = keep;
    test->document = document;
    text_copy(test->id, sizeof test->id, id);
    LIST_INSERT_HEAD(&tests->live, test, link);
    tests->live_count++;
    timer_init(&test->closing_timer, tests->host.base, on_closing_late, test);
    return test;
}

struct test *tests_find(struct tests *tests, const char *id)
{
    struct test *test;
    LIST_FOREACH (test, &tests->live, link)
        if (test->phase != TEST_ANNOUNCED && *id && strcmp(test->id, id) == 0)
            return test;
    return NULL;
}

void test_watch(struct test *test, struct test_watcher *watcher)
{
    LIST_INSERT_HEAD(&test->watchers, watcher, link);
}

void test_unwatch(struct test_watcher *watcher)
{
    if (watcher->link.le_prev)
        LIST_REMOVE(watcher, link);
    watcher->link.le_prev = NULL;
}
