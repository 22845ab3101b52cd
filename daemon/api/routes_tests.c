/* /v1/tests */

#include <stdlib.h>

#include "api/api.h"
#include "api/follower.h"
#include "base/offload.h"
#include "path/contradiction.h"

struct screening {
    struct job job;
    struct exchange *exchange;
    collection_proceed_fn *proceed;
    void *arg;
    const struct config *config;
    struct request request;
    struct problem problem;
    bool passed;
};

static void check(struct job *job)
{
    struct screening *screening = CONTAINER_OF(job, struct screening, job);
    struct port_list list;
    screening->passed =
        !port_list_read(screening->config, 0, &list) ||
        contradiction_check(&list, &screening->request, ROLE_LOCAL, &screening->problem);
    port_list_clear(&list);
}

static void conclude(struct job *job)
{
    struct screening *screening = CONTAINER_OF(job, struct screening, job);
    if (screening->passed)
        screening->proceed(screening->exchange, NULL, NULL, screening->arg);
    else
        exchange_refuse(screening->exchange, &screening->problem);
    free(screening);
}

/* Refuses a test whose request contradicts this host's ports, or else calls `proceed`: at once,
 * unless the ports have to be read. Any other fault in the body is left for `proceed` to find. */
static void screen(struct exchange *exchange, struct api *api, collection_proceed_fn *proceed,
                   void *arg)
{
    struct screening *screening = malloc(sizeof *screening);
    if (!screening) {
        exchange_refuse_no_memory(exchange);
        return;
    }
    *screening = (struct screening){.exchange = exchange,
                                    .proceed = proceed,
                                    .arg = arg,
                                    .config = exchange_config(exchange),
                                    .passed = true};
    json_t *body = exchange_json(exchange, &screening->problem);
    bool doubtful =
        json_object_get(body, "local") &&
        request_parse(body, screening->config, &screening->request, &screening->problem) &&
        contradiction_is_possible(&screening->request, ROLE_LOCAL);
    json_decref(body);
    if (doubtful)
        offload_submit(api->offload, &screening->job, check, conclude);
    else
        conclude(&screening->job);
}

static void *start(struct api *api, json_t *body, void *findings, const struct config *config,
                   struct problem *problem)
{
    struct request request;
    (void)findings;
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
    struct follower *follower = CONTAINER_OF(watcher, struct follower, watcher);
    if (event == TEST_EVENT_STATE)
        follower_state(follower, data);
    else if (event == TEST_EVENT_INTERVAL)
        follower_event(follower, "interval", data);
    else if (event == TEST_EVENT_DONE)
        follower_result(follower, data);
}

static void begin_watch(void *test, struct follower *follower)
{
    follower->watcher.test.notify = relay;
    test_watch(test, &follower->watcher.test);
}

static void end_watch(struct follower *follower)
{
    test_unwatch(&follower->watcher.test);
}

static void catch_up(void *test, struct follower *follower)
{
    json_t *intervals = test_past_intervals(test);
    if (json_array_size(intervals) > 0)
        follower_event(follower, "past_intervals", intervals);
    json_decref(intervals);
}

const struct collection api_tests = {
    .path = "/v1/tests",
    .screen = screen,
    .start = start,
    .find = find,
    .document = document,
    .cancel = cancel,
    .watch = begin_watch,
    .unwatch = end_watch,
    .catch_up = catch_up,
    .load = store_get_test,
    .list = store_list_tests,
};
