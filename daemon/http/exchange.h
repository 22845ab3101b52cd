/* One HTTP request and its reply, as a route's handler sees it. Main thread only.
 *
 * A handler must call exactly one of exchange_reply*, exchange_refuse* and exchange_stream_end, now
 * or later, even if the client has disconnected. After that call, neither the exchange nor anything
 * borrowed from it may be used. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/config.h"
#include "base/problem.h"

struct exchange;
struct peer_ticket;

enum access {
    ACCESS_NONE,
    ACCESS_READ, /* either token */
    ACCESS_WRITE,
    ACCESS_PEER, /* a signed call from another daemon */
};

struct route {
    const char *method; /* GET serves HEAD too; NULL ends a table */
    const char *path;   /* one segment may be "*" */
    enum access access;
    void (*handle)(struct exchange *exchange, void *arg);
    const char *parameters; /* the query's names, with spaces between; others are refused. NULL for
                               none, "*" for any */
};

/* The request. */

const struct config *exchange_config(const struct exchange *exchange);

/* What the caller's token allows, which may be more than the route needs. */
enum access exchange_access(const struct exchange *exchange);

/* The segment that "*" matched. */
const char *exchange_segment(const struct exchange *exchange);

/* NULL when absent. Only inside the handler. */
const char *exchange_header(const struct exchange *exchange, const char *name);

/* NULL when absent. Values are valid UTF-8. */
const char *exchange_parameter(const struct exchange *exchange, const char *name);

/* All of them, as an object of strings. Lent. */
json_t *exchange_parameters(const struct exchange *exchange);

/* The body, whatever its Content-Type. A new reference, or NULL and `problem`. */
json_t *exchange_json(const struct exchange *exchange, struct problem *problem);

/* The body as it was sent. Lent. */
const char *exchange_body(const struct exchange *exchange, size_t *size);

/* On a route with ACCESS_PEER: what the check of the call's signature found. */
const struct peer_ticket *exchange_peer_ticket(const struct exchange *exchange);

bool exchange_caller_has_left(const struct exchange *exchange);

/* The reply. */

/* Adds a header to the coming reply. Both texts are copied. */
void exchange_add_header(struct exchange *exchange, const char *name, const char *value);

/* `json` is lent; NULL stands for a lack of memory. */
void exchange_reply(struct exchange *exchange, unsigned status, const json_t *json);

/* Takes `body`, which is from malloc; NULL stands for a lack of memory. */
void exchange_reply_bytes(struct exchange *exchange, unsigned status, const char *content_type,
                          char *body, size_t size);

/* A 200 with a body in static storage. */
void exchange_reply_static(struct exchange *exchange, const char *content_type, const void *body,
                           size_t size);

void exchange_refuse(struct exchange *exchange, const struct problem *problem);
void exchange_refuse_with(struct exchange *exchange, unsigned status, const char *code,
                          const char *format, ...) __attribute__((format(printf, 4, 5)));
void exchange_refuse_no_memory(struct exchange *exchange);

/* A store_read_fn whose `arg` is the exchange: a 200 with `json`, or else the problem. Another
 * thread may still read `json` afterwards, so it must never change. */
void exchange_reply_read(json_t *json, const struct problem *problem, void *exchange);

/* Long waits. */

/* Counts the client against the `waiters` limit, or returns false and `problem` at that limit. If
 * the client disconnects or the server stops before the reply, `left` is called and must reply. */
bool exchange_hold(struct exchange *exchange, void (*left)(void *arg), void *arg,
                   struct problem *problem);

/* The same for a request that starts nothing. On a route for reading it cannot take the last
 * quarter of the limit, nor with a read-only token the last half. */
bool exchange_hold_reader(struct exchange *exchange, void (*left)(void *arg), void *arg,
                          struct problem *problem);

/* Ends the hold, if there is one, ahead of the reply: `left` is no longer called. */
void exchange_release_hold(struct exchange *exchange);

/* Server-sent events, with heartbeats, on a held exchange. `event` is a literal, and `data` is lent
 * and must never change. While the caller reads too slowly, events that are not `essential` are
 * dropped, and a `dropped` event counts them. */
void exchange_stream_send(struct exchange *exchange, const char *event, json_t *data,
                          bool essential);
void exchange_stream_end(struct exchange *exchange);
