/* A fabric as a site's files describe it: ibnetdiscover with dump_fts, Slurm's topology, or a
 * cabling plan. It does not change once it is read, so any thread may use it. No I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TOPOLOGY_NONE UINT32_MAX
#define TOPOLOGY_NAME_BYTES 64
#define TOPOLOGY_PORT_BYTES 32
#define TOPOLOGY_MAX_HOPS 8

/* Where a fact comes from. For a port's leaf, a later one outranks an earlier. */
enum topology_source {
    TOPOLOGY_UNKNOWN,
    TOPOLOGY_TRACE,
    TOPOLOGY_GATEWAY,
    TOPOLOGY_SLURM,
    TOPOLOGY_LABELS,
    TOPOLOGY_PLAN,
    TOPOLOGY_LLDP,
    TOPOLOGY_IBNETDISCOVER,
    TOPOLOGY_SOURCE_COUNT,
};

/* Such a source knows no ports or rails: its switch is a group of hosts, or of other switches. */
static inline bool topology_groups_hosts(enum topology_source source)
{
    return source == TOPOLOGY_SLURM || source == TOPOLOGY_LABELS;
}

struct topology_switch {
    char name[TOPOLOGY_NAME_BYTES];
    enum topology_source source;
    uint32_t tier;   /* 0 for a leaf */
    uint32_t parent; /* the one switch above it, or TOPOLOGY_NONE when there are several or none */
};

/* Between two switches, the lower tier first. */
struct topology_cable {
    uint32_t switches[2];
    char ports[2][TOPOLOGY_PORT_BYTES]; /* may be empty */
};

enum topology_kind {
    TOPOLOGY_KIND_IBNETDISCOVER,
    TOPOLOGY_KIND_DUMP_FTS,
    TOPOLOGY_KIND_SLURM_CONF,
    TOPOLOGY_KIND_SLURM_YAML,
    TOPOLOGY_KIND_PLAN,
    TOPOLOGY_KIND_COUNT,
};

/* Made by topology_read.h. Each source has switches of its own, whose names differ. */
struct topology {
    struct topology_switch *switches;
    uint32_t switch_count;
    struct topology_cable *cables;
    uint32_t cable_count;
    bool has_routes;
    bool has_kind[TOPOLOGY_KIND_COUNT];
};

/* A host's port, by everything that a file may know it by. Text may be empty, and numbers 0. */
struct topology_port {
    const char *hosts[2]; /* as the user named the host, and as it names itself */
    const char *device;
    int number;
    const char *netdev;
    const char *pci;
    const char *rail;
    uint64_t port_guid;
    int lid;
};

/* Where a port is plugged in. */
struct topology_socket {
    uint32_t leaf;                  /* TOPOLOGY_NONE when it is not known */
    char port[TOPOLOGY_PORT_BYTES]; /* may be empty */
    int lid; /* the host port's in the file, or 0; the routes hold only while it keeps that one */
};

/* The switches that a packet passes, the two leaves included. */
struct topology_route {
    uint32_t count;
    uint32_t switches[TOPOLOGY_MAX_HOPS];
    uint32_t cables[TOPOLOGY_MAX_HOPS]; /* by which each but the first is entered */
};

/* Both take NULL. */
const struct topology *topology_ref(const struct topology *topology);
void topology_unref(const struct topology *topology);

/* Such as "dump_fts" or "topology.conf". */
const char *topology_kind_name(enum topology_kind kind);

/* What the files of one source say of the port. */
struct topology_socket topology_find_port(const struct topology *topology,
                                          enum topology_source source,
                                          const struct topology_port *port);

/* Follows the forwarding tables from a leaf to a LID. False when they do not lead there. */
bool topology_find_route(const struct topology *topology, uint32_t leaf, int lid,
                         struct topology_route *route);

/* Whether no file has the port. */
bool topology_lacks_port(const struct topology *topology, const struct topology_port *port);

/* For a host whose ports are not known: whether no file has its name. False when that cannot be
 * told, since ibnetdiscover shows adapters that do not name their hosts. */
bool topology_lacks_host(const struct topology *topology, const char *host);
