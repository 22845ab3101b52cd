#include "http/server.h"

#include <assert.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/offload.h"
#include "base/text.h"
#include "base/textfile.h"
#include "http/connections.h"
#include "http/internal.h"
#include "http/plain_http.h"
#include "http/tls.h"

/* For a request's line and headers, and then its buffers. */
#define CONNECTION_MEMORY_BYTES ((size_t)24 * 1024)
/* A reply takes this many calls of MHD_run. More would keep the loop from its other work. */
#define TURNS_PER_RUN 3

/* libmicrohttpd's sockets are edge-triggered, so pending work shows only as a timeout of zero. */
static void run_library(struct server *server)
{
    MHD_UNSIGNED_LONG_LONG timeout_ms = 0;
    for (int turn = 0; turn < TURNS_PER_RUN && timeout_ms == 0; turn++) {
        MHD_run(server->daemon);
        handshakes_suspend(&server->handshakes);
        if (MHD_get_timeout(server->daemon, &timeout_ms) != MHD_YES) {
            event_del(server->timer);
            return;
        }
    }
    struct timeval delay = clock_timeval((int64_t)timeout_ms * NS_PER_MS);
    event_add(server->timer, &delay);
}

static void run(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct server *server = arg;
    run_library(server);
    void (*drained)(void *) = server->drained;
    if (drained && LIST_EMPTY(&server->exchanges)) {
        server->drained = NULL;
        drained(server->drained_arg);
    }
}

/* libmicrohttpd's messages are about what clients did, and clients must not be able to fill the
 * log. */
__attribute__((format(printf, 2, 0))) static void log_library(void *arg, const char *format,
                                                              va_list args)
{
    (void)arg;
    char message[256];
    text_vformat(message, sizeof message, format, args);
    log_debug("libmicrohttpd: %s", textfile_trim(message));
}

static void on_connection(void *arg, struct MHD_Connection *http, void **state,
                          enum MHD_ConnectionNotificationCode code)
{
    struct server *server = arg;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *state = connections_open(server, http);
        if (server->tls && plain_http_refuse(connections_socket(http)))
            refusals_log(&server->refusals, http,
                         "plain HTTP, in which its token crossed the network in the clear");
        return;
    }
    connections_close(server->connections, *state);
    /* Having run out of descriptors, it listens again only at the start of a later run. */
    if (server->readable)
        server_wake(server);
}

static void *on_target(void *arg, const char *target, struct MHD_Connection *http)
{
    (void)arg;
    connections_note_target(http, target ? target : "");
    return NULL;
}

/* %00 would cut a path or a parameter short. It becomes a byte that no valid text has. */
static size_t unescape(void *arg, struct MHD_Connection *http, char *text)
{
    (void)arg, (void)http;
    size_t length = MHD_http_unescape(text);
    for (char *nul = text; (nul = memchr(nul, '\0', length - (size_t)(nul - text)));)
        *nul = '\xff';
    return length;
}

static struct MHD_Daemon *start_daemon(struct server *server, int listener)
{
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, INT32_MAX, NULL}, /* connections.c has the real one */
        {MHD_OPTION_CONNECTION_TIMEOUT, (intptr_t)server->config->limits.idle_s, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_BYTES, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    struct MHD_OptionItem tls_options[TLS_OPTION_COUNT] = {{MHD_OPTION_END, 0, NULL}};
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_ERROR_LOG;
    if (server->tls) {
        flags |= MHD_USE_TLS;
        tls_fill_options(server->tls, tls_options);
        plain_http_prepare(listener);
    }
    return MHD_start_daemon(
        flags, 0, NULL, NULL, dispatch_handle, server, MHD_OPTION_EXTERNAL_LOGGER, log_library,
        NULL, MHD_OPTION_URI_LOG_CALLBACK, on_target, NULL, MHD_OPTION_UNESCAPE_CALLBACK, unescape,
        NULL, MHD_OPTION_NOTIFY_COMPLETED, dispatch_complete, server, MHD_OPTION_NOTIFY_CONNECTION,
        on_connection, server, MHD_OPTION_ARRAY, options, MHD_OPTION_ARRAY, tls_options,
        MHD_OPTION_END);
}

static bool join_loop(struct server *server)
{
    int fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    server->readable = event_new(server->base, fd, EV_READ | EV_PERSIST, run, server);
    server->timer = evtimer_new(server->base, run, server);
    return server->readable && server->timer && event_add(server->readable, NULL) == 0;
}

struct server *server_new(struct event_base *base, const struct config *config, int listener,
                          struct peers *peers, char error[CONFIG_ERROR_BYTES])
{
    text_copy(error, CONFIG_ERROR_BYTES,
              "the HTTP server did not start; log_level = debug shows why");
    struct server *server = malloc(sizeof *server);
    if (server)
        *server = (struct server){.base = base,
                                  .peers = peers,
                                  .connections = connections_new(),
                                  .mailbox = mailbox_new(base)};
    if (server && server->mailbox)
        server->writer = offload_new(server->mailbox, "replies");
    if (server && server->writer && server->connections &&
        signed_requests_init(&server->signed_requests) && server_set_config(server, config, error))
        server->daemon = start_daemon(server, listener);
    else
        close(listener);
    if (server && server->daemon && join_loop(server))
        return server;
    server_free(server);
    return NULL;
}

bool server_set_config(struct server *server, const struct config *config,
                       char error[CONFIG_ERROR_BYTES])
{
    if (server->tls && !tls_set_config(server->tls, config, error))
        return false;
    if (!server->tls && config_has_tls(config) && !(server->tls = tls_new(config, error)))
        return false;
    const struct config *old = server->config;
    server->config = config_ref(config);
    config_unref(old);
    connections_set_limits(server->connections, &config->limits);
    return true;
}

void server_add_routes(struct server *server, const struct route *routes, size_t file_bytes,
                       void *arg, void (*release)(void *arg))
{
    assert(server->table_count < SERVER_MAX_TABLES);
    server->tables[server->table_count++] = (struct route_table){routes, arg, release, file_bytes};
}

static void end_waits(struct server *server)
{
    server->draining = true;
    struct exchange *exchange;
    LIST_FOREACH (exchange, &server->exchanges, link)
        exchange_abandon(exchange);
}

void server_drain(struct server *server, void (*done)(void *arg), void *arg)
{
    end_waits(server);
    server->drained = done;
    server->drained_arg = arg;
    server_wake(server);
}

void server_free(struct server *server)
{
    if (!server)
        return;
    end_waits(server);
    offload_free(server->writer);
    server->writer = NULL;
    mailbox_free(server->mailbox);
    /* libmicrohttpd aborts when it is stopped with a suspended connection. */
    struct exchange *exchange;
    LIST_FOREACH (exchange, &server->exchanges, link)
        exchange_resume(exchange);
    handshakes_resume(&server->handshakes);
    if (server->readable)
        event_free(server->readable);
    if (server->timer)
        event_free(server->timer);
    server->readable = NULL;
    if (server->daemon)
        MHD_stop_daemon(server->daemon);

    for (size_t i = 0; i < server->table_count; i++)
        if (server->tables[i].release)
            server->tables[i].release(server->tables[i].arg);
    free(server->connections);
    signed_requests_clear(&server->signed_requests);
    tls_free(server->tls);
    config_unref(server->config);
    free(server);
}
