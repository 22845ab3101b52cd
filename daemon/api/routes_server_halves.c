/* /v1/server-halves: a perftest server half waits for its client for as long as its call lasts. */
#include <stdlib.h>

#include "api/api.h"
#include "base/mailbox.h"
#include "test/server_halves.h"
#include "test/tests.h"

struct waiter {
    struct half half;
    struct tests *tests;
    struct exchange *exchange;
};

struct body {
    struct request_server_half terms;
    struct request_side remote;
};

static void end_wait(void *arg)
{
    struct waiter *waiter = arg;
    server_halves_leave(tests_server_halves(waiter->tests), &waiter->half);
    exchange_stream_end(waiter->exchange);
    json_decref(waiter->half.remote);
    free(waiter);
}

static void on_met(struct half *half, const struct half *client)
{
    struct waiter *waiter = CONTAINER_OF(half, struct waiter, half);
    struct test *test = tests_find(waiter->tests, client->test_id);
    if (test)
        exchange_stream_send(waiter->exchange, "client", test_document(test), true);
    end_wait(waiter);
}

/* Its fields are rows of a test's request. */
static bool read_terms(const json_t *json, struct request_server_half *terms,
                       struct problem *problem)
{
    struct field table[] = {*fields_find(request_fields, "server_half.port"),
                            *fields_find(request_fields, "server_half.tool"),
                            *fields_find(request_fields, "remote"),
                            {0}};
    struct body body = {0};
    table[2].offset = offsetof(struct body, remote);
    fields_clear(table, &body);
    if (!fields_read(table, json, &body, problem))
        return false;
    *terms = body.terms;
    return terms->port != REQUEST_UNSET ||
           field_refuse(problem, "missing_field", "/port", NULL, NULL, "this field is required");
}

static bool admit(struct waiter *waiter, struct problem *problem)
{
    struct half *half = &waiter->half;
    json_t *json = exchange_json(waiter->exchange, problem);
    bool valid = json && read_terms(json, &half->terms, problem);
    half->remote = field_is_given(json, "remote") ? json_incref(json_object_get(json, "remote"))
                                                  : json_object();
    json_decref(json);
    if (!valid)
        return false;
    if (server_halves_is_taken(tests_server_halves(waiter->tests), half->terms.port))
        return problem_set(problem, 409, "port_taken",
                           "Another server half is waiting on port %d of this host.",
                           (int)half->terms.port);
    return half->remote ? exchange_hold(waiter->exchange, end_wait, waiter, problem)
                        : problem_no_memory(problem);
}

static void handle_wait(struct exchange *exchange, void *arg)
{
    struct api *api = arg;
    struct problem problem;
    struct waiter *waiter = malloc(sizeof *waiter);
    if (!waiter) {
        exchange_refuse_no_memory(exchange);
        return;
    }
    *waiter = (struct waiter){.half.met = on_met, .tests = api->tests, .exchange = exchange};
    if (!admit(waiter, &problem)) {
        json_decref(waiter->half.remote);
        free(waiter);
        exchange_refuse(exchange, &problem);
        return;
    }
    exchange_stream_send(exchange, "waiting", waiter->half.remote, true);
    server_halves_enter(tests_server_halves(api->tests), &waiter->half);
}

const struct route api_server_half_routes[] = {
    {"POST", "/v1/server-halves", ACCESS_WRITE, handle_wait, NULL},
    {0},
};
