/* /v1/sweeps */

#include <stdlib.h>

#include "api/api.h"
#include "api/follower.h"
#include "base/offload.h"
#include "http/body.h"
#include "store/sweeps.h"

struct screening {
    struct job job;
    struct exchange *exchange;
    collection_proceed_fn *proceed;
    void *arg;
    struct config_limits limits;
    const char *bytes;
    size_t size;
    json_t *body; /* NULL when it is refused */
    struct topology_files files;
    struct problem problem;
};

static void read_files(struct job *job)
{
    struct screening *work = CONTAINER_OF(job, struct screening, job);
    json_t *body = body_parse(work->bytes, work->size, work->limits.nesting, &work->problem);
    size_t limit = (size_t)work->limits.body_bytes;
    size_t rest = work->size;
    if (body && topology_files_are_in(body)) {
        if (!topology_files_take(body, &work->files, &work->problem)) {
            json_decref(body);
            return;
        }
        rest = rest > limit ? json_dumpb(body, NULL, 0, JSON_COMPACT) : rest;
    }
    if (rest <= limit) {
        work->body = body;
        return;
    }
    json_decref(body);
    problem_set(&work->problem, 413, "limit_exceeded",
                "Apart from a topology, the body is over the limit of %zu bytes (body_bytes under "
                "[limits]).",
                limit);
}

static void conclude(struct job *job)
{
    struct screening *work = CONTAINER_OF(job, struct screening, job);
    if (work->body)
        work->proceed(work->exchange, work->body, &work->files, work->arg);
    else
        exchange_refuse(work->exchange, &work->problem);
    json_decref(work->body);
    topology_files_clear(&work->files);
    free(work);
}

/* A body with files is read on another thread. */
static void screen(struct exchange *exchange, struct api *api, collection_proceed_fn *proceed,
                   void *arg)
{
    struct screening draft = {.exchange = exchange,
                              .proceed = proceed,
                              .arg = arg,
                              .limits = exchange_config(exchange)->limits};
    draft.bytes = exchange_body(exchange, &draft.size);
    bool small = draft.size <= (size_t)draft.limits.body_bytes;
    json_t *body = small ? exchange_json(exchange, &draft.problem) : NULL;
    struct screening *work = NULL;
    if (small && !topology_files_are_in(body)) {
        proceed(exchange, body, NULL, arg);
    } else if ((work = malloc(sizeof *work))) {
        *work = draft;
        offload_submit_low(api->offload, &work->job, read_files, conclude);
    } else {
        exchange_refuse_no_memory(exchange);
    }
    json_decref(body);
}

static void *start(struct api *api, json_t *body, void *files, const struct config *config,
                   struct problem *problem)
{
    return sweeps_start(api->sweeps, body, files, config, problem);
}

static void *find(struct api *api, const char *id)
{
    return sweeps_find(api->sweeps, id);
}

static json_t *document(void *sweep)
{
    return sweep_document(sweep);
}

static void cancel(void *sweep)
{
    sweep_cancel(sweep);
}

static void relay(struct sweep_watcher *watcher, enum sweep_event event, json_t *data)
{
    struct follower *follower = CONTAINER_OF(watcher, struct follower, watcher);
    if (event == SWEEP_EVENT_STATE)
        follower_state(follower, data);
    else if (event == SWEEP_EVENT_PROGRESS)
        follower_event(follower, "progress", data);
    else
        follower_result(follower, data);
}

static void begin_watch(void *sweep, struct follower *follower)
{
    follower->watcher.sweep.notify = relay;
    sweep_watch(sweep, &follower->watcher.sweep);
}

static void end_watch(struct follower *follower)
{
    sweep_unwatch(&follower->watcher.sweep);
}

const struct collection api_sweeps = {
    .path = "/v1/sweeps",
    .file_bytes = TOPOLOGY_FILES_BODY_BYTES,
    .screen = screen,
    .start = start,
    .find = find,
    .document = document,
    .cancel = cancel,
    .watch = begin_watch,
    .unwatch = end_watch,
    .load = store_get_sweep,
    .list = store_list_sweeps,
};

/* False once it has refused the exchange. */
static bool read_link_filter(struct exchange *exchange, struct link_filter *filter)
{
    struct problem problem;
    const char *name;
    json_t *value;
    json_object_foreach (exchange_parameters(exchange), name, value) {
        if (!store_link_filter_set(filter, name, json_string_value(value), &problem)) {
            exchange_refuse(exchange, &problem);
            return false;
        }
    }
    return true;
}

static void handle_links(struct exchange *exchange, void *arg)
{
    struct api *api = arg;
    struct link_filter filter = {0};
    if (read_link_filter(exchange, &filter))
        store_list_links(api->store, exchange_segment(exchange), &filter, exchange_reply_read,
                         exchange);
}

static void handle_matrix(struct exchange *exchange, void *arg)
{
    struct api *api = arg;
    struct link_filter filter = {0};
    if (read_link_filter(exchange, &filter))
        store_get_matrix(api->store, exchange_segment(exchange), &filter, exchange_reply_read,
                         exchange);
}

static void handle_test(struct exchange *exchange, void *arg)
{
    struct api *api = arg;
    struct link_filter filter = {0};
    if (!exchange_parameter(exchange, "link"))
        exchange_refuse_with(exchange, 400, "invalid_parameter",
                             "link: it is required, and takes a link's index.");
    else if (read_link_filter(exchange, &filter))
        sweeps_fetch_test(api->sweeps, exchange_segment(exchange), (uint32_t)filter.cursor,
                          exchange_reply_read, exchange);
}

const struct route api_sweep_routes[] = {
    {"GET", "/v1/sweeps/*/links", ACCESS_READ, handle_links,
     "verdict host from to rail to_rail cursor limit"},
    {"GET", "/v1/sweeps/*/matrix", ACCESS_READ, handle_matrix,
     "rail to_rail from_index to_index size order"},
    {"GET", "/v1/sweeps/*/test", ACCESS_READ, handle_test, "link"},
    {0},
};
