/* /v1/tests */
#include <stdlib.h>

#include "api/api.h"
#include "api/collection.h"
#include "api/port_screen.h"
#include "base/mailbox.h"
#include "test/tests.h"

struct test_watch {
    struct test_watcher watcher;
    struct follower *follower;
    bool removed;
};

static void *start(struct api *api, json_t *body, const struct config *config,
                   struct problem *problem)
{
    struct request request;
    if (!request_parse(body, config, &request, problem))
        return NULL;
    return tests_start(api->tests, &request, &(struct test_options){.asked = body}, problem);
}

static void *find(struct api *api, const char *id)
{
    return tests_find(api->tests, id);
}

static json_t *document(void *test)
{
    return json_incref(test_document(test));
}

static void cancel(void *test)
{
    test_cancel(test);
}

static void relay(struct test_watcher *watcher, enum test_event event, json_t *data)
{
    struct test_watch *watch = CONTAINER_OF(watcher, struct test_watch, watcher);
    switch (event) {
    case TEST_EVENT_STATE:
        follower_state(watch->follower, data);
        break;
    case TEST_EVENT_INTERVAL:
        follower_event(watch->follower, "interval", data);
        break;
    case TEST_EVENT_DONE:
        watch->removed = true;
        follower_result(watch->follower, data);
        break;
    case TEST_EVENT_READY:
        break;
    }
}

static void *begin_watch(void *test, struct follower *follower)
{
    struct test_watch *watch = malloc(sizeof *watch);
    if (!watch)
        return NULL;
    *watch = (struct test_watch){.watcher.notify = relay, .follower = follower};
    test_watch(test, &watch->watcher);
    return watch;
}

static void end_watch(void *arg)
{
    struct test_watch *watch = arg;
    if (!watch->removed)
        test_unwatch(&watch->watcher);
    free(watch);
}

static void catch_up(void *test, struct follower *follower)
{
    json_t *intervals = test_past_intervals(test);
    if (json_array_size(intervals) > 0)
        follower_event(follower, "past_intervals", intervals);
    json_decref(intervals);
}

static void load(struct api *api, const char *id, store_read_fn *done, void *arg)
{
    store_get_test(api->store, id, done, arg);
}

static void list(struct exchange *exchange, struct api *api)
{
    struct store_filter filter = {0};
    if (collection_read_filter(exchange, &filter))
        store_list_tests(api->store, &filter, exchange_reply_read, exchange);
}

const struct collection api_tests = {
    .path = "/v1/tests",
    .screen = port_screen,
    .start = start,
    .find = find,
    .document = document,
    .cancel = cancel,
    .watch = begin_watch,
    .unwatch = end_watch,
    .catch_up = catch_up,
    .load = load,
    .list = list,
};
