/* /v1/sweeps */

#include "api/api.h"
#include "api/file_body.h"
#include "api/follower.h"
#include "store/sweeps.h"

static void screen(struct exchange *exchange, struct api *api, collection_proceed_fn *proceed,
                   void *arg)
{
    file_body_screen(exchange, api, NULL, proceed, arg);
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

static void begin_watch(void *sweep, struct follower *follower)
{
    sweep_watch(sweep, follower_sweep_watcher(follower));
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
    .unwatch = follower_end_sweep_watch,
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
