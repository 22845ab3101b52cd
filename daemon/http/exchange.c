/* An exchange's life, and what a handler may ask about its request. */
#include "http/exchange.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

#include "http/body.h"
#include "http/connections.h"
#include "http/internal.h"

static void exchange_free(struct exchange *exchange)
{
    if (exchange->response)
        MHD_destroy_response(exchange->response);
    if (exchange->body)
        evbuffer_free(exchange->body);
    if (exchange->stream.backlog)
        evbuffer_free(exchange->stream.backlog);
    timer_stop(&exchange->stream.heartbeat);
    json_decref(exchange->parameters);
    json_decref(exchange->headers);
    config_unref(exchange->config);
    free(exchange);
}

struct exchange *exchange_new(struct server *server, struct MHD_Connection *http)
{
    struct exchange *exchange = malloc(sizeof *exchange);
    if (!exchange)
        return NULL;
    *exchange = (struct exchange){
        .server = server,
        .http = http,
        .base = server->base,
        .config = config_ref(server->config),
        .parameters = json_object(),
        .headers = json_object(),
    };
    if (!exchange->parameters || !exchange->headers) {
        exchange_free(exchange);
        return NULL;
    }
    LIST_INSERT_HEAD(&server->exchanges, exchange, link);
    return exchange;
}

void exchange_release_hold(struct exchange *exchange)
{
    if (!exchange->left)
        return;
    exchange->left = NULL;
    exchange->server->waiters--;
    event_free(exchange->hangup);
}

void exchange_abandon(struct exchange *exchange)
{
    void (*left)(void *) = exchange->left;
    exchange_release_hold(exchange);
    if (left)
        left(exchange->left_arg);
}

void exchange_detach(struct exchange *exchange)
{
    exchange_abandon(exchange);
    LIST_REMOVE(exchange, link);
    exchange->server = NULL;
    exchange->http = NULL;
    exchange->suspended = false;
    if (!exchange->reply_pending)
        exchange_free(exchange);
}

void exchange_finish(struct exchange *exchange)
{
    exchange_release_hold(exchange);
    exchange->reply_pending = false;
    if (!exchange->http)
        exchange_free(exchange);
}

void exchange_suspend(struct exchange *exchange)
{
    exchange->suspended = true;
    MHD_suspend_connection(exchange->http);
}

void exchange_resume(struct exchange *exchange)
{
    if (!exchange->suspended)
        return;
    exchange->suspended = false;
    MHD_resume_connection(exchange->http);
    server_wake(exchange->server);
}

/* libmicrohttpd does not watch a suspended connection, so it would never notice. */
static void check_hangup(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct pollfd state = {.fd = fd, .events = POLLRDHUP};
    if (poll(&state, 1, 0) > 0)
        exchange_abandon(arg);
}

static bool hold(struct exchange *exchange, bool only_reads, void (*left)(void *arg), void *arg,
                 struct problem *problem)
{
    struct server *server = exchange->server;
    if (!server || server->draining)
        return problem_set(problem, MHD_HTTP_SERVICE_UNAVAILABLE, "shutting_down",
                           "The daemon is stopping.");
    int64_t limit = connections_waiter_limit(server->connections);
    int64_t kept = only_reads ? limit / (exchange->access == ACCESS_WRITE ? 4 : 2) : 0;
    if (server->waiters >= limit - kept)
        return problem_set(problem, MHD_HTTP_TOO_MANY_REQUESTS, "limit_exceeded",
                           "%" PRId64 " callers are waiting already, which is the limit (waiters "
                           "under [limits], and at most half of connections)%s.",
                           server->waiters,
                           kept ? " for one who only reads; the other places are kept for those "
                                  "who start tests"
                                : "");
    exchange->hangup = event_new(server->base, connections_socket(exchange->http),
                                 EV_READ | EV_ET | EV_PERSIST, check_hangup, exchange);
    if (!exchange->hangup)
        return problem_no_memory(problem);
    event_add(exchange->hangup, NULL);
    exchange->left = left;
    exchange->left_arg = arg;
    server->waiters++;
    return true;
}

bool exchange_hold(struct exchange *exchange, void (*left)(void *arg), void *arg,
                   struct problem *problem)
{
    return hold(exchange, false, left, arg, problem);
}

bool exchange_hold_reader(struct exchange *exchange, void (*left)(void *arg), void *arg,
                          struct problem *problem)
{
    return hold(exchange, exchange->route->access == ACCESS_READ, left, arg, problem);
}

const struct config *exchange_config(const struct exchange *exchange)
{
    return exchange->config;
}

enum access exchange_access(const struct exchange *exchange)
{
    return exchange->access;
}

const char *exchange_segment(const struct exchange *exchange)
{
    return exchange->segment;
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    if (!exchange->http)
        return NULL;
    return MHD_lookup_connection_value(exchange->http, MHD_HEADER_KIND, name);
}

const char *exchange_parameter(const struct exchange *exchange, const char *name)
{
    return json_string_value(json_object_get(exchange->parameters, name));
}

json_t *exchange_parameters(const struct exchange *exchange)
{
    return exchange->parameters;
}

const char *exchange_body(const struct exchange *exchange, size_t *size)
{
    const char *bytes = exchange->body ? (const char *)evbuffer_pullup(exchange->body, -1) : NULL;
    *size = bytes ? evbuffer_get_length(exchange->body) : 0;
    return bytes ? bytes : "";
}

json_t *exchange_json(const struct exchange *exchange, struct problem *problem)
{
    size_t size;
    const char *bytes = exchange_body(exchange, &size);
    return body_parse(bytes, size, exchange->config->limits.nesting, problem);
}

const struct peer_ticket *exchange_peer_ticket(const struct exchange *exchange)
{
    return &exchange->ticket;
}

bool exchange_caller_has_left(const struct exchange *exchange)
{
    return !exchange->http;
}

void exchange_add_header(struct exchange *exchange, const char *name, const char *value)
{
    json_object_set_new(exchange->headers, name, json_string(value));
}
