#include "http/handshakes.h"

#include <event2/event.h>
#include <gnutls/gnutls.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "http/internal.h"

static void resume(struct handshake *handshake)
{
    event_del(handshake->readable);
    LIST_REMOVE(handshake, link);
    LIST_INSERT_HEAD(&handshake->server->handshakes.running, handshake, link);
    MHD_resume_connection(handshake->http);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct handshake *handshake = arg;
    /* libmicrohttpd does not time a suspended connection. */
    if (what & EV_TIMEOUT)
        shutdown(fd, SHUT_RDWR);
    resume(handshake);
    server_wake(handshake->server);
}

void handshake_begin(struct handshake *handshake, struct server *server,
                     struct MHD_Connection *http, int fd)
{
    *handshake = (struct handshake){
        .server = server,
        .http = http,
        .readable = event_new(server->base, fd, EV_READ, on_readable, handshake),
        .deadline_ns = clock_now_ns() + server->config->limits.idle_s * NS_PER_S,
    };
    if (handshake->readable)
        LIST_INSERT_HEAD(&server->handshakes.running, handshake, link);
    else
        shutdown(fd, SHUT_RDWR);
}

void handshake_end(struct handshake *handshake)
{
    if (!handshake->readable)
        return;
    LIST_REMOVE(handshake, link);
    event_free(handshake->readable);
    handshake->readable = NULL;
}

/* GnuTLS has no description of a session until its handshake is complete. */
static bool is_complete(const struct handshake *handshake)
{
    char *description = gnutls_session_get_desc(
        MHD_get_connection_info(handshake->http, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session);
    bool complete = description != NULL;
    gnutls_free(description);
    return complete;
}

void handshakes_suspend(struct handshakes *handshakes)
{
    for (struct handshake *next = LIST_FIRST(&handshakes->running), *handshake;
         (handshake = next);) {
        next = LIST_NEXT(handshake, link);
        struct timeval left = clock_timeval(handshake->deadline_ns - clock_now_ns());
        if (is_complete(handshake) || event_add(handshake->readable, &left) != 0) {
            handshake_end(handshake);
            continue;
        }
        LIST_REMOVE(handshake, link);
        LIST_INSERT_HEAD(&handshakes->suspended, handshake, link);
        MHD_suspend_connection(handshake->http);
    }
}

void handshakes_resume(struct handshakes *handshakes)
{
    while (!LIST_EMPTY(&handshakes->suspended))
        resume(LIST_FIRST(&handshakes->suspended));
}
