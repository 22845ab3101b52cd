/* The HTTP server: libmicrohttpd, driven by the main loop. */
#pragma once

#include "http/exchange.h"

struct event_base;
struct peers;
struct server;

/* Takes `listener`, a listening socket, also when it fails: NULL and `error`. `peers` judges the
 * calls on routes with ACCESS_PEER. */
struct server *server_new(struct event_base *base, const struct config *config, int listener,
                          struct peers *peers, char error[CONFIG_ERROR_BYTES]);

/* False and `error`, with nothing changed, when the TLS files are no good. */
bool server_set_config(struct server *server, const struct config *config,
                       char error[CONFIG_ERROR_BYTES]);

/* `routes` is lent. The body of the first may have `file_bytes` beyond body_bytes, for the files in
 * it. `release`, which may be NULL, gets `arg` when the server is freed. */
void server_add_routes(struct server *server, const struct route *routes, size_t file_bytes,
                       void *arg, void (*release)(void *arg));

/* Refuses further requests, ends the waits, and calls `done` once every reply has been sent. */
void server_drain(struct server *server, void (*done)(void *arg), void *arg);

/* Closes every connection. Replies that are still to be given may come later. Takes NULL. */
void server_free(struct server *server);
