/* What the files of the HTTP server share. Handlers need only http/exchange.h. */
#pragma once

#include <event2/event.h>
#include <microhttpd.h>
#include <sys/queue.h>

#include "base/timer.h"
#include "http/exchange.h"
#include "http/handshakes.h"
#include "http/refusals.h"
#include "http/server.h"
#include "http/signed_requests.h"
#include "peer/incoming.h"

#define SERVER_MAX_TABLES 16
#define EXCHANGE_SEGMENT_BYTES 128
#define ACCESS_CHALLENGE "Bearer realm=\"rdmabenchd\""

/* Fifteen digits print 0.1 as 0.1, and lose nothing that was measured. */
#define EXCHANGE_JSON_FLAGS (JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))

/* MHD_YES or MHD_NO: an int before libmicrohttpd 0.9.71, and an enum since. */
typedef __typeof__(MHD_run(NULL)) mhd_result;

struct route_table {
    const struct route *routes;
    void *arg;
    void (*release)(void *arg);
    size_t file_bytes; /* for its first route */
};

struct server {
    struct event_base *base;
    const struct config *config;
    struct peers *peers;
    struct MHD_Daemon *daemon;
    struct event *readable;
    struct event *timer;
    struct tls *tls; /* NULL without TLS */
    struct handshakes handshakes;
    struct connections *connections;
    struct signed_requests signed_requests;
    struct refusals refusals;
    struct mailbox *mailbox;
    struct offload *writer; /* makes the text of large replies; NULL once stopping */

    struct route_table tables[SERVER_MAX_TABLES];
    size_t table_count;

    LIST_HEAD(, exchange) exchanges;
    int64_t waiters;
    bool draining;
    void (*drained)(void *arg);
    void *drained_arg;
};

/* The signature on a request from the command-line client. */
struct request_signature {
    bool present;
    bool authentic; /* `key` made it, though it may still have been refused */
    struct signed_call call;
    struct signature_key key;
    struct signed_reply reply;
};

/* The state of a reply that is a stream of events. */
struct stream {
    bool open;
    struct evbuffer *backlog;
    struct timer heartbeat;
    json_int_t dropped;
    int64_t signed_events;
    size_t being_written; /* events that the writer has; later ones must follow them there */
    bool ending;          /* once they are back */
    bool ended;
    bool broken;
};

/* It lives until its handler has replied and libmicrohttpd is done with it, in either order. */
struct exchange {
    LIST_ENTRY(exchange) link;
    struct server *server;       /* these two are NULL once the caller has gone */
    struct MHD_Connection *http; /* libmicrohttpd's connection */
    struct event_base *base;
    const struct config *config;

    const struct route *route;
    void *route_arg;
    size_t file_bytes; /* what its body may have beyond the limit */
    char segment[EXCHANGE_SEGMENT_BYTES];
    json_t *parameters;
    enum access access;
    struct request_signature signature;
    struct peer_ticket ticket; /* on the peers' route */
    bool refused;              /* `problem` is sent once the body has been read and dropped */
    struct problem problem;
    struct evbuffer *body; /* NULL when it is not kept */
    size_t body_bytes;
    size_t body_limit;

    bool dispatched;
    bool reply_pending; /* the handler has yet to reply */
    bool suspended;
    bool queued;
    unsigned status;               /* not 0 once there is a reply */
    struct MHD_Response *response; /* until it is queued */
    json_t *headers;

    void (*left)(void *arg); /* while it is held */
    void *left_arg;
    struct event *hangup;
    struct stream stream;
};

/* Makes libmicrohttpd run in the next pass of the event loop. */
static inline void server_wake(struct server *server)
{
    event_active(server->readable, EV_READ, 0);
}

/* router.c: fills in the route and the segment, or `problem`. */
bool router_match(struct exchange *exchange, const char *method, const char *path);
bool router_read_query(struct exchange *exchange);

/* access.c: fills in `access` and the ticket, or `problem`. */
bool access_check_origin(struct exchange *exchange);
bool access_check(struct exchange *exchange);

/* exchange.c */

struct exchange *exchange_new(struct server *server, struct MHD_Connection *http);

/* libmicrohttpd is done with it. */
void exchange_detach(struct exchange *exchange);

/* Ends the hold, if there is one, and calls its `left`. */
void exchange_abandon(struct exchange *exchange);

void exchange_suspend(struct exchange *exchange);
void exchange_resume(struct exchange *exchange);

/* The handler has replied. This may free the exchange. */
void exchange_finish(struct exchange *exchange);

/* reply.c */

/* Takes `response`; with NULL the connection is closed instead. */
void exchange_respond(struct exchange *exchange, unsigned status, const char *content_type,
                      struct MHD_Response *response);

/* writer.c */

/* Takes `text`, which is NULL when memory ran out. */
typedef void writer_done_fn(struct exchange *exchange, const char *event, char *text);

bool writer_is_large(json_t *json);

/* Keeps a reference to `json`. Calls of `done` come in order, and the exchange must not be finished
 * before then. False, without a call, when out of memory or stopping. */
bool writer_submit(struct exchange *exchange, const char *event, json_t *json,
                   writer_done_fn *done);

/* dispatch.c: libmicrohttpd's callbacks for a request. */
mhd_result dispatch_handle(void *server, struct MHD_Connection *http, const char *path,
                           const char *method, const char *version, const char *piece,
                           size_t *piece_bytes, void **state);
void dispatch_complete(void *server, struct MHD_Connection *http, void **state,
                       enum MHD_RequestTerminationCode why);
