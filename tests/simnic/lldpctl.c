/* A stand-in for lldpd's library, with the calls that daemon/host/lldpd.c makes. Each line of the
 * file SIMNIC_LLDP has an interface, and its switch's chassis id, name and port. */
#include <stdio.h>
#include <stdlib.h>

#include "fabric.h"

enum key {
    KEY_INTERFACE_NAME = 1000,
    KEY_PORT_PROTOCOL = 1201,
    KEY_PORT_ID_SUBTYPE = 1203,
    KEY_PORT_ID = 1204,
    KEY_CHASSIS_ID = 1802,
    KEY_CHASSIS_NAME = 1803,
    KEY_CHASSIS_CAP_ENABLED = 1806,
};

enum {
    PROTOCOL_LLDP = 1,
    PORT_ID_IS_NAME = 5,
    BRIDGE_AND_ROUTER = 0x14,
};

/* A line stands for the interface, its port, the list of its one neighbour, and that one's chassis.
 */
struct atom {
    struct atom *first, *end;
    char netdev[32], chassis[32], name[32], port[32];
};

struct connection {
    struct atom own, interfaces, lines[MAX_PORTS];
};

const char *lldpctl_get_default_transport(void);
void lldpctl_log_callback(void (*log)(int, const char *));
struct connection *lldpctl_new(void *send, void *receive, void *argument);
int lldpctl_release(struct connection *connection);
struct atom *lldpctl_get_interfaces(struct connection *connection);
struct atom *lldpctl_get_local_chassis(struct connection *connection);
struct atom *lldpctl_get_port(struct atom *interface);
struct atom *lldpctl_atom_get(struct atom *atom, enum key key);
const char *lldpctl_atom_get_str(struct atom *atom, enum key key);
long lldpctl_atom_get_int(struct atom *atom, enum key key);
void *lldpctl_atom_iter(struct atom *list);
void *lldpctl_atom_iter_next(struct atom *list, void *at);
struct atom *lldpctl_atom_iter_value(struct atom *list, void *at);
void lldpctl_atom_dec_ref(struct atom *atom);

const char *lldpctl_get_default_transport(void)
{
    const char *file = getenv("SIMNIC_LLDP");
    return file ? file : "";
}

void lldpctl_log_callback(void (*log)(int, const char *))
{
    (void)log;
}

struct connection *lldpctl_new(void *send, void *receive, void *argument)
{
    (void)send, (void)receive, (void)argument;
    FILE *file = fopen(lldpctl_get_default_transport(), "re");
    if (!file)
        return NULL;
    struct connection *connection = malloc(sizeof(*connection));
    if (!connection)
        abort();
    *connection = (struct connection){.own.chassis = "02:00:51:00:00:00"};
    struct atom *line = connection->lines;
    while (line < connection->lines + MAX_PORTS &&
           fscanf(file, "%31s %31s %31s %31s", line->netdev, line->chassis, line->name,
                  line->port) == 4) {
        line->first = line;
        line->end = line + 1;
        line++;
    }
    connection->interfaces = (struct atom){.first = connection->lines, .end = line};
    fclose(file);
    return connection;
}

int lldpctl_release(struct connection *connection)
{
    free(connection);
    return 0;
}

struct atom *lldpctl_get_interfaces(struct connection *connection)
{
    return &connection->interfaces;
}

struct atom *lldpctl_get_local_chassis(struct connection *connection)
{
    return &connection->own;
}

struct atom *lldpctl_get_port(struct atom *interface)
{
    return interface;
}

struct atom *lldpctl_atom_get(struct atom *atom, enum key key)
{
    (void)key;
    return atom;
}

const char *lldpctl_atom_get_str(struct atom *atom, enum key key)
{
    switch (key) {
    case KEY_INTERFACE_NAME:
        return atom->netdev;
    case KEY_CHASSIS_ID:
        return atom->chassis;
    case KEY_CHASSIS_NAME:
        return atom->name;
    case KEY_PORT_ID:
        return atom->port;
    default:
        return NULL;
    }
}

long lldpctl_atom_get_int(struct atom *atom, enum key key)
{
    (void)atom;
    switch (key) {
    case KEY_PORT_PROTOCOL:
        return PROTOCOL_LLDP;
    case KEY_PORT_ID_SUBTYPE:
        return PORT_ID_IS_NAME;
    case KEY_CHASSIS_CAP_ENABLED:
        return BRIDGE_AND_ROUTER;
    default:
        return -1;
    }
}

void *lldpctl_atom_iter(struct atom *list)
{
    return list->first < list->end ? list->first : NULL;
}

void *lldpctl_atom_iter_next(struct atom *list, void *at)
{
    struct atom *next = (struct atom *)at + 1;
    return next < list->end ? next : NULL;
}

struct atom *lldpctl_atom_iter_value(struct atom *list, void *at)
{
    (void)list;
    return at;
}

void lldpctl_atom_dec_ref(struct atom *atom)
{
    (void)atom;
}
