/* /v1/mesh and /v1/fleet */
#include <stdlib.h>

#include "api/fleet_watch.h"
#include "fleet/membership.h"
#include "http/parameter.h"
#include "store/store.h"

/* Each has every host read its disk. */
#define MOST_HISTORIES 8

static void handle_mesh(struct exchange *exchange, void *arg)
{
    struct api *api = arg;
    json_t *document = mesh_document(api->fleet.mesh);
    exchange_reply(exchange, 200, document);
    json_decref(document);
}

static void handle_fleet(struct exchange *exchange, void *api)
{
    fleet_watch_add(api, exchange, false);
}

static void handle_events(struct exchange *exchange, void *api)
{
    fleet_watch_add(api, exchange, true);
}

struct fleet_request {
    struct exchange *exchange;
    struct fleet_query *query;
    unsigned *count; /* that includes it, or NULL */
};

static void release(struct fleet_request *request)
{
    if (request->count)
        --*request->count;
    free(request);
}

static void on_done(json_t *document, const struct problem *problem, void *arg)
{
    struct fleet_request *request = arg;
    exchange_reply_read(document, problem, request->exchange);
    release(request);
}

static void on_left(void *arg)
{
    struct fleet_request *request = arg;
    if (request->query)
        fleet_query_cancel(request->query);
    exchange_refuse_with(request->exchange, 503, "unavailable", "The request was given up.");
    release(request);
}

/* NULL and `problem` when the caller cannot be kept waiting. */
static struct fleet_request *hold(struct exchange *exchange, struct problem *problem)
{
    struct fleet_request *request = calloc(1, sizeof *request);
    problem_no_memory(problem);
    if (request && exchange_hold_reader(exchange, on_left, request, problem)) {
        request->exchange = exchange;
        return request;
    }
    free(request);
    return NULL;
}

static void handle_history(struct exchange *exchange, void *arg)
{
    struct api *api = arg;
    const char *since = exchange_parameter(exchange, "since");
    struct store_filter filter = {0};
    struct problem problem;
    bool may_ask = store_filter_set(&filter, "since", since ? since : "24h", &problem) &&
                   (api->fleet_histories < MOST_HISTORIES ||
                    problem_set(&problem, 429, "limit_exceeded",
                                "The fleet's history is being gathered for %d callers already.",
                                MOST_HISTORIES));
    struct fleet_request *request = may_ask ? hold(exchange, &problem) : NULL;
    if (!request) {
        exchange_refuse(exchange, &problem);
        return;
    }
    ++*(request->count = &api->fleet_histories);
    request->query =
        fleet_ask_history(&api->fleet, api->runs.config, filter.since_ms, on_done, request);
    if (!request->query)
        on_left(request);
}

static bool read_port(const struct exchange *exchange, const struct members *members, int *host,
                      int64_t *port, struct problem *problem)
{
    const char *name = exchange_parameter(exchange, "host");
    if (!name || !exchange_parameter(exchange, "device"))
        return parameter_refuse(problem, name ? "device" : "host", "it is missing");
    if (!parameter_count(exchange, "port", 1, 255, port, problem))
        return false;
    *host = hostlist_find(&members->names, name);
    return *host >= 0 || problem_set(problem, 404, "not_found",
                                     "%.300s is not among the hosts under [fleet].", name);
}

static void handle_port(struct exchange *exchange, void *arg)
{
    struct api *api = arg;
    const struct config *config = api->runs.config;
    struct problem problem;
    int host = -1;
    int64_t port = 1;
    struct fleet_request *request =
        read_port(exchange, membership_current(api->membership), &host, &port, &problem)
            ? hold(exchange, &problem)
            : NULL;
    if (!request)
        exchange_refuse(exchange, &problem);
    else if (!(request->query = fleet_ask_port(&api->fleet, config, (size_t)host,
                                               exchange_parameter(exchange, "device"), (int)port,
                                               on_done, request)))
        on_left(request);
}

const struct route api_fleet_routes[] = {
    {"GET", "/v1/mesh", ACCESS_READ, handle_mesh, NULL},
    {"GET", "/v1/fleet", ACCESS_READ, handle_fleet, NULL},
    {"GET", "/v1/fleet/events", ACCESS_READ, handle_events, NULL},
    {"GET", "/v1/fleet/history", ACCESS_READ, handle_history, "since"},
    {"GET", "/v1/fleet/port", ACCESS_READ, handle_port, "host device port"},
    {0},
};
