#include "api/collection.h"

#include <stdlib.h>
#include <string.h>

#include "api/api.h"
#include "api/follower.h"
#include "api/idempotency.h"
#include "base/text.h"
#include "http/parameter.h"
#include "http/server.h"

enum {
    OK = 200,
    ACCEPTED = 202,
    PATH_BYTES = 128,
    ROUTE_COUNT = 5,
    CANCEL_WAIT_S = 15,
    MAX_WAIT_S = 365 * 86400,
};

struct served {
    const struct collection *collection;
    struct api *api;
    struct idempotency *idempotency;
    char paths[ROUTE_COUNT][PATH_BYTES];
    struct route routes[ROUTE_COUNT + 1];
};

/* Leaves `wait_s` as it is when the query has none. */
static bool read_wait(const struct exchange *exchange, double *wait_s, struct problem *problem)
{
    return parameter_number(exchange, "wait", UNIT_SECONDS, 0, MAX_WAIT_S, wait_s, problem);
}

static void reply_with_item(const struct served *served, struct exchange *exchange, unsigned status,
                            void *item)
{
    json_t *document = served->collection->document(item);
    follower_reply_live(served->api->store, exchange, status, document);
    json_decref(document);
}

/* One that is still live after `wait_s` comes with `late_status`. */
static void show(const struct served *served, struct exchange *exchange, const char *id,
                 double wait_s, unsigned late_status)
{
    struct problem problem;
    struct follower *follower;
    void *item = served->collection->find(served->api, id);
    if (!item)
        served->collection->load(served->api->store, id, exchange_reply_read, exchange);
    else if (wait_s == 0)
        reply_with_item(served, exchange, late_status, item);
    else if ((follower = follower_new(served->collection, served->api, exchange, &problem)))
        follower_wait(follower, item, wait_s, late_status);
    else
        exchange_refuse(exchange, &problem);
}

/* Relative to the collection, so that it also holds under a proxy's sub-path. */
static void add_location(const struct served *served, struct exchange *exchange, const char *id)
{
    char location[PATH_BYTES];
    text_format(location, sizeof location, "%s/%s", strrchr(served->collection->path, '/') + 1, id);
    exchange_add_header(exchange, "Location", location);
}

/* The wait is secured first, so that a refusal always means that nothing was started. */
static void start(struct served *served, struct exchange *exchange, json_t *body, void *findings,
                  const char *key, double wait_s)
{
    const struct collection *collection = served->collection;
    struct problem problem;
    struct follower *follower =
        wait_s > 0 ? follower_new(collection, served->api, exchange, &problem) : NULL;
    void *item = NULL;
    if (follower || wait_s == 0)
        item = collection->start(served->api, body, findings, exchange_config(exchange), &problem);
    if (!item) {
        if (follower)
            follower_refuse(follower, &problem);
        else
            exchange_refuse(exchange, &problem);
        return;
    }

    json_t *document = collection->document(item);
    const char *id = json_string_value(json_object_get(document, "id"));
    if (id) {
        json_t *record = idempotency_remember(served->idempotency, key, body, id);
        if (record)
            store_put_key(served->api->store, record);
        json_decref(record);
        add_location(served, exchange, id);
    }
    if (follower)
        follower_wait(follower, item, wait_s, ACCEPTED);
    else
        follower_reply_live(served->api->store, exchange, ACCEPTED, document);
    json_decref(document);
}

static void handle_create(struct exchange *exchange, json_t *screened, void *findings, void *arg)
{
    struct served *served = arg;
    struct problem problem;
    double wait_s = 0;
    /* Its Idempotency-Key went with the caller, whose retry would then start a second item. */
    if (exchange_caller_has_left(exchange)) {
        exchange_refuse_with(exchange, 503, "unavailable", "The caller has gone.");
        return;
    }
    char id[IDEMPOTENCY_ID_BYTES];
    const char *key = exchange_header(exchange, "Idempotency-Key");
    json_t *body = screened ? json_incref(screened) : exchange_json(exchange, &problem);
    if (!body || !read_wait(exchange, &wait_s, &problem) ||
        !idempotency_find(served->idempotency, key, body, id, &problem)) {
        exchange_refuse(exchange, &problem);
    } else if (*id) {
        add_location(served, exchange, id);
        show(served, exchange, id, wait_s, ACCEPTED);
    } else {
        start(served, exchange, body, findings, key, wait_s);
    }
    json_decref(body);
}

static void handle_post(struct exchange *exchange, void *arg)
{
    struct served *served = arg;
    if (served->collection->screen)
        served->collection->screen(exchange, served->api, handle_create, served);
    else
        handle_create(exchange, NULL, NULL, served);
}

static void handle_list(struct exchange *exchange, void *arg)
{
    struct served *served = arg;
    struct store_filter filter = {0};
    struct problem problem;
    const char *name;
    json_t *value;
    json_object_foreach (exchange_parameters(exchange), name, value) {
        if (!store_filter_set(&filter, name, json_string_value(value), &problem)) {
            exchange_refuse(exchange, &problem);
            return;
        }
    }
    served->collection->list(served->api->store, &filter, exchange_reply_read, exchange);
}

static void handle_get(struct exchange *exchange, void *arg)
{
    struct problem problem;
    double wait_s = 0;
    if (read_wait(exchange, &wait_s, &problem))
        show(arg, exchange, exchange_segment(exchange), wait_s, OK);
    else
        exchange_refuse(exchange, &problem);
}

static void handle_cancel(struct exchange *exchange, void *arg)
{
    struct served *served = arg;
    const struct collection *collection = served->collection;
    const char *id = exchange_segment(exchange);
    struct problem problem;
    double wait_s = CANCEL_WAIT_S;
    if (!read_wait(exchange, &wait_s, &problem)) {
        exchange_refuse(exchange, &problem);
        return;
    }
    void *item = collection->find(served->api, id);
    if (item)
        collection->cancel(item);

    /* It is cancelled even when there is no room to wait for the end. */
    item = collection->find(served->api, id);
    struct follower *follower =
        item && wait_s > 0 ? follower_new(collection, served->api, exchange, &problem) : NULL;
    if (follower)
        follower_wait(follower, item, wait_s, ACCEPTED);
    else
        show(served, exchange, id, 0, ACCEPTED);
}

static void stream_stored(json_t *document, const struct problem *problem, void *exchange)
{
    if (problem) {
        exchange_refuse(exchange, problem);
        return;
    }
    exchange_stream_send(exchange, "result", document, true);
    exchange_stream_end(exchange);
}

static bool read_tied(const struct exchange *exchange, bool *tied, struct problem *problem)
{
    return parameter_bool(exchange, "tied", tied, problem) &&
           (!*tied || exchange_access(exchange) >= ACCESS_WRITE ||
            problem_set(problem, 403, "forbidden", "The token is read-only, and tied cancels."));
}

static void handle_events(struct exchange *exchange, void *arg)
{
    struct served *served = arg;
    struct problem problem;
    struct follower *follower;
    bool tied = false;
    void *item = served->collection->find(served->api, exchange_segment(exchange));
    bool valid = read_tied(exchange, &tied, &problem);
    if (valid && !item) {
        served->collection->load(served->api->store, exchange_segment(exchange), stream_stored,
                                 exchange);
    } else if (valid &&
               (follower = follower_new(served->collection, served->api, exchange, &problem))) {
        follower->tied = tied;
        follower_stream(follower, item);
    } else {
        exchange_refuse(exchange, &problem);
    }
}

/* Their paths follow the collection's. */
static const struct route patterns[ROUTE_COUNT] = {
    {"POST", "", ACCESS_WRITE, handle_post, "wait"},
    {"GET", "", ACCESS_READ, handle_list, "*"},
    {"GET", "/*", ACCESS_READ, handle_get, "wait"},
    {"POST", "/*/cancel", ACCESS_WRITE, handle_cancel, "wait"},
    {"GET", "/*/events", ACCESS_READ, handle_events, "tied"},
};

static void release(void *arg)
{
    struct served *served = arg;
    idempotency_free(served->idempotency);
    free(served);
}

bool collection_serve(const struct collection *collection, struct api *api, struct server *server,
                      const json_t *earlier_keys)
{
    struct served *served = calloc(1, sizeof *served);
    if (!served || !(served->idempotency = idempotency_new(collection->path, earlier_keys))) {
        free(served);
        return false;
    }
    served->collection = collection;
    served->api = api;
    for (size_t i = 0; i < ROUTE_COUNT; i++) {
        text_format(served->paths[i], PATH_BYTES, "%s%s", collection->path, patterns[i].path);
        served->routes[i] = patterns[i];
        served->routes[i].path = served->paths[i];
    }
    server_add_routes(server, served->routes, collection->file_bytes, served, release);
    return true;
}
