#include "host/lldpd.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/library.h"
#include "base/text.h"

#define MOST_BYTES ((size_t)16 << 20)
#define MOST_NEIGHBOURS 32 /* on one interface, which is lldpd's own default */

/* From lldpctl.h, which the build does without. */
#define ERROR_CALLBACK_FAILURE (-902)
#define PROTOCOL_LLDP 1
enum key {
    KEY_INTERFACE_NAME = 1000,
    KEY_PORT_NEIGHBORS = 1200,
    KEY_PORT_PROTOCOL = 1201,
    KEY_PORT_ID_SUBTYPE = 1203,
    KEY_PORT_ID = 1204,
    KEY_PORT_DESCR = 1205,
    KEY_PORT_CHASSIS = 1208,
    KEY_CHASSIS_ID = 1802,
    KEY_CHASSIS_NAME = 1803,
    KEY_CHASSIS_CAP_ENABLED = 1806,
};

struct atom;
struct connection;
struct exchange;
typedef ssize_t transfer_fn(struct connection *, void *data, size_t length, struct exchange *);

static struct {
    const char *(*socket_path)(void);
    void (*set_log)(void (*log)(int severity, const char *message));
    struct connection *(*open)(transfer_fn *send, transfer_fn *receive, struct exchange *);
    int (*close)(struct connection *);
    struct atom *(*interfaces)(struct connection *);
    struct atom *(*own_chassis)(struct connection *);
    struct atom *(*port_of)(struct atom *interface);
    /* These take NULL for an atom, and then give NULL or a negative number. */
    struct atom *(*get)(struct atom *, enum key);
    const char *(*get_text)(struct atom *, enum key);
    long (*get_number)(struct atom *, enum key);
    void *(*first)(struct atom *list);
    void *(*next)(struct atom *list, void *at);
    struct atom *(*item)(struct atom *list, void *at);
    void (*release)(struct atom *);
} library;

static const struct library_symbol symbols[] = {
    {"lldpctl_get_default_transport", &library.socket_path},
    {"lldpctl_log_callback", &library.set_log},
    {"lldpctl_new", &library.open},
    {"lldpctl_release", &library.close},
    {"lldpctl_get_interfaces", &library.interfaces},
    {"lldpctl_get_local_chassis", &library.own_chassis},
    {"lldpctl_get_port", &library.port_of},
    {"lldpctl_atom_get", &library.get},
    {"lldpctl_atom_get_str", &library.get_text},
    {"lldpctl_atom_get_int", &library.get_number},
    {"lldpctl_atom_iter", &library.first},
    {"lldpctl_atom_iter_next", &library.next},
    {"lldpctl_atom_iter_value", &library.item},
    {"lldpctl_atom_dec_ref", &library.release},
};
static struct library lldpctl = LIBRARY(symbols, "liblldpctl.so.4");

const char *lldpd_state_name(enum lldpd_state state)
{
    static const char *const names[] = {"absent", "denied", "silent", "answers"};
    return names[state];
}

static void ignore_log(int severity, const char *message)
{
    (void)severity;
    (void)message;
}

static bool load_library(void)
{
    static bool loaded;
    if (!loaded && (loaded = library_load(&lldpctl, "LLDP", &(struct fault){0})))
        library.set_log(ignore_log);
    return loaded;
}

enum lldpd_state lldpd_find(void)
{
    if (!load_library())
        return LLDPD_ABSENT;
    if (access(library.socket_path(), W_OK) == 0)
        return LLDPD_SILENT;
    return errno == EACCES ? LLDPD_DENIED : LLDPD_ABSENT;
}

/* The library's own transport would wait for ever. */

struct exchange {
    int fd; /* -1 until it first sends */
    int64_t deadline_ns;
    size_t received;
    enum lldpd_state state;
};

static bool connect_to_lldpd(struct exchange *exchange)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    text_copy(address.sun_path, sizeof address.sun_path, library.socket_path());
    exchange->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (exchange->fd >= 0 &&
        connect(exchange->fd, (struct sockaddr *)&address, sizeof address) == 0)
        return true;
    if (errno == ECONNREFUSED || errno == EACCES)
        exchange->state = errno == EACCES ? LLDPD_DENIED : LLDPD_ABSENT;
    return false;
}

static bool await_socket(const struct exchange *exchange, short events)
{
    int64_t left_ms = (exchange->deadline_ns - clock_now_ns()) / NS_PER_MS;
    return left_ms > 0 && poll(&(struct pollfd){exchange->fd, events, 0}, 1, (int)left_ms) > 0;
}

static ssize_t send_bytes(struct connection *connection, void *data, size_t length,
                          struct exchange *exchange)
{
    (void)connection;
    bool ready =
        (exchange->fd >= 0 || connect_to_lldpd(exchange)) && await_socket(exchange, POLLOUT);
    return ready && send(exchange->fd, data, length, MSG_NOSIGNAL) == (ssize_t)length
               ? (ssize_t)length
               : ERROR_CALLBACK_FAILURE;
}

static ssize_t receive_bytes(struct connection *connection, void *data, size_t length,
                             struct exchange *exchange)
{
    (void)connection;
    bool ready = exchange->received < MOST_BYTES && await_socket(exchange, POLLIN);
    ssize_t received = ready ? recv(exchange->fd, data, length, 0) : 0;
    if (received <= 0)
        return ERROR_CALLBACK_FAILURE;
    exchange->received += (size_t)received;
    return received;
}

/* Its answers. The functions fail when lldpd stops answering, or memory runs out. */

#define COPY_TEXT(out, atom, key) text_copy(out, sizeof(out), library.get_text(atom, key))

static bool add_entry(struct lldp_table *table, struct atom *interface, struct atom *neighbour)
{
    if (table->count == LLDP_MAX_ENTRIES ||
        library.get_number(neighbour, KEY_PORT_PROTOCOL) != PROTOCOL_LLDP)
        return true;
    struct lldp_entry *entries = reallocarray(table->entries, table->count + 1, sizeof *entries);
    if (!entries)
        return false;
    table->entries = entries;
    struct lldp_entry *entry = &entries[table->count++];
    struct atom *chassis = library.get(neighbour, KEY_PORT_CHASSIS);
    entry->capabilities = library.get_number(chassis, KEY_CHASSIS_CAP_ENABLED);
    entry->port_id_kind = library.get_number(neighbour, KEY_PORT_ID_SUBTYPE);
    COPY_TEXT(entry->netdev, interface, KEY_INTERFACE_NAME);
    COPY_TEXT(entry->chassis, chassis, KEY_CHASSIS_ID);
    COPY_TEXT(entry->name, chassis, KEY_CHASSIS_NAME);
    COPY_TEXT(entry->port_id, neighbour, KEY_PORT_ID);
    COPY_TEXT(entry->port_description, neighbour, KEY_PORT_DESCR);
    library.release(chassis);
    return true;
}

static bool add_interface(struct lldp_table *table, struct atom *interface)
{
    struct atom *port = library.port_of(interface);
    struct atom *neighbours = library.get(port, KEY_PORT_NEIGHBORS);
    bool ok = port != NULL;
    void *at = library.first(neighbours);
    for (int count = 0; ok && at && count < MOST_NEIGHBOURS; count++) {
        struct atom *neighbour = library.item(neighbours, at);
        ok = add_entry(table, interface, neighbour);
        library.release(neighbour);
        at = library.next(neighbours, at);
    }
    library.release(neighbours);
    library.release(port);
    return ok;
}

static bool read_table(struct connection *connection, struct lldp_table *table)
{
    struct atom *own = library.own_chassis(connection);
    struct atom *interfaces = own ? library.interfaces(connection) : NULL;
    COPY_TEXT(table->own_chassis, own, KEY_CHASSIS_ID);
    bool ok = interfaces != NULL;
    for (void *at = library.first(interfaces); ok && at; at = library.next(interfaces, at)) {
        struct atom *interface = library.item(interfaces, at);
        ok = interface && add_interface(table, interface);
        library.release(interface);
    }
    library.release(interfaces);
    library.release(own);
    return ok;
}

enum lldpd_state lldpd_ask(struct lldp_table *table, int64_t deadline_ns)
{
    struct exchange exchange = {.fd = -1, .deadline_ns = deadline_ns, .state = LLDPD_SILENT};
    struct connection *connection = library.open(send_bytes, receive_bytes, &exchange);
    if (connection && read_table(connection, table))
        exchange.state = LLDPD_ANSWERS;
    if (connection)
        library.close(connection);
    if (exchange.fd >= 0)
        close(exchange.fd);
    return exchange.state;
}
