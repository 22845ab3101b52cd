#include "http/connections.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/log.h"
#include "http/internal.h"
#include "http/tls.h"
#include "peer/signature.h"

#define WARNING_GAP_NS (60 * NS_PER_S)

struct connection {
    TAILQ_ENTRY(connection) link;
    enum connection_rank rank;
    int fd;
    struct tls_session tls;
    struct handshake handshake;
    char target_digest[SIGNATURE_HEX_BYTES]; /* of the latest request */
};

struct connections {
    TAILQ_HEAD(, connection) lists[RANK_COUNT]; /* least recently used first */
    int64_t counts[RANK_COUNT];
    int64_t limit;
    int64_t waiter_limit;
    int64_t next_warning_ns;
};

struct connections *connections_new(void)
{
    struct connections *connections = calloc(1, sizeof *connections);
    for (int i = 0; connections && i < RANK_COUNT; i++)
        TAILQ_INIT(&connections->lists[i]);
    return connections;
}

void connections_set_limits(struct connections *connections, const struct config_limits *limits)
{
    /* Tests and their calls to peers need descriptors too. */
    struct rlimit files;
    connections->limit = limits->connections;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur / 2 < (rlim_t)limits->connections)
        connections->limit = (int64_t)(files.rlim_cur / 2);
    connections->waiter_limit = MIN(limits->waiters, connections->limit / 2);
}

int64_t connections_waiter_limit(const struct connections *connections)
{
    return connections->waiter_limit;
}

int connections_socket(struct MHD_Connection *http)
{
    return MHD_get_connection_info(http, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

struct in6_addr connections_source(struct MHD_Connection *http)
{
    struct in6_addr source = {0};
    address_ip_from_socket(
        MHD_get_connection_info(http, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr, &source);
    return source;
}

/* NULL when there was no memory for it. */
static struct connection *connection_of(struct MHD_Connection *http)
{
    return MHD_get_connection_info(http, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

void connections_note_target(struct MHD_Connection *http, const char *target)
{
    struct connection *connection = connection_of(http);
    if (connection)
        signature_digest(target, strlen(target), connection->target_digest);
}

const char *connections_target_digest(struct MHD_Connection *http)
{
    const struct connection *connection = connection_of(http);
    return connection ? connection->target_digest : "";
}

static void enlist(struct connections *connections, struct connection *connection,
                   enum connection_rank rank)
{
    connection->rank = rank;
    TAILQ_INSERT_TAIL(&connections->lists[rank], connection, link);
    connections->counts[rank]++;
}

static void delist(struct connections *connections, struct connection *connection)
{
    TAILQ_REMOVE(&connections->lists[connection->rank], connection, link);
    connections->counts[connection->rank]--;
}

/* Anonymous connections keep a quarter of the places. Else each new one would close the one before
 * it, which has had no time to show its token. */
static void make_room(struct connections *connections)
{
    const int64_t *counts = connections->counts;
    if (counts[RANK_ANONYMOUS] + counts[RANK_AUTHORIZED] + counts[RANK_BUSY] < connections->limit)
        return;
    bool crowd = counts[RANK_ANONYMOUS] > connections->limit / 4;
    struct connection *oldest =
        TAILQ_FIRST(&connections->lists[crowd ? RANK_ANONYMOUS : RANK_AUTHORIZED]);
    if (!oldest)
        return;
    shutdown(oldest->fd, SHUT_RDWR);
    delist(connections, oldest);
    enlist(connections, oldest, RANK_CLOSING);

    if (clock_now_ns() < connections->next_warning_ns)
        return;
    connections->next_warning_ns = clock_now_ns() + WARNING_GAP_NS;
    log_warning("closing idle clients: the limit of %" PRId64 " connections is reached",
                connections->limit);
}

struct connection *connections_open(struct server *server, struct MHD_Connection *http)
{
    struct connections *connections = server->connections;
    make_room(connections);
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) {
        shutdown(connections_socket(http), SHUT_RDWR);
        return NULL;
    }
    *connection = (struct connection){.fd = connections_socket(http)};
    if (server->tls) {
        tls_session_begin(&connection->tls, server->tls, http);
        handshake_begin(&connection->handshake, server, http, connection->fd);
    }
    enlist(connections, connection, RANK_ANONYMOUS);
    return connection;
}

void connections_close(struct connections *connections, struct connection *connection)
{
    if (!connection)
        return;
    delist(connections, connection);
    handshake_end(&connection->handshake);
    tls_session_end(&connection->tls);
    free(connection);
}

void connections_set_rank(struct connections *connections, struct MHD_Connection *http,
                          enum connection_rank rank)
{
    struct connection *connection = connection_of(http);
    if (!connection || connection->rank == RANK_CLOSING)
        return;
    delist(connections, connection);
    enlist(connections, connection, rank);
}
