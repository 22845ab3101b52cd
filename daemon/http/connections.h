/* Keeps the number of HTTP connections within its limit. At the limit the least recently used one
 * is closed, rather than the new one refused, so idle or slow clients lock nobody out. */
#pragma once

#include <microhttpd.h>
#include <netinet/in.h>

#include "base/config.h"

struct connection;
struct connections;
struct server;

enum connection_rank {
    RANK_ANONYMOUS, /* has not yet sent a request that needs a token and was let in */
    RANK_AUTHORIZED,
    RANK_BUSY, /* a handler works on its request, so it is not closed */
    RANK_CLOSING,
    RANK_COUNT,
};

/* For free(). NULL when out of memory. */
struct connections *connections_new(void);
void connections_set_limits(struct connections *connections, const struct config_limits *limits);

/* How many callers may wait: the configured number, or half of the connections if that is less. */
int64_t connections_waiter_limit(const struct connections *connections);

/* The result is the connection's socket context, for connections_close. */
struct connection *connections_open(struct server *server, struct MHD_Connection *http);
void connections_close(struct connections *connections, struct connection *connection);

/* Also makes it the most recently used. */
void connections_set_rank(struct connections *connections, struct MHD_Connection *http,
                          enum connection_rank rank);

int connections_socket(struct MHD_Connection *http);

/* The caller's address. */
struct in6_addr connections_source(struct MHD_Connection *http);

/* A signature covers the path and query as they were sent, which libmicrohttpd shows only once. */
void connections_note_target(struct MHD_Connection *http, const char *target);
const char *connections_target_digest(struct MHD_Connection *http);
