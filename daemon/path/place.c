#include "path/place.h"

#include <string.h>

#include "base/number.h"
#include "base/text.h"

const char *place_source_name(enum topology_source source)
{
    static const char *const names[TOPOLOGY_SOURCE_COUNT] = {
        [TOPOLOGY_TRACE] = "trace",
        [TOPOLOGY_GATEWAY] = "gateway",
        [TOPOLOGY_SLURM] = "slurm",
        [TOPOLOGY_LABELS] = "labels",
        [TOPOLOGY_PLAN] = "plan",
        [TOPOLOGY_LLDP] = "lldp",
        [TOPOLOGY_IBNETDISCOVER] = "ibnetdiscover",
    };
    return names[source];
}

/* What follows the shorter is a domain, or the serial number that some switches add. */
static bool same_single_name(const char *one, const char *other)
{
    size_t length = (size_t)number_min((int64_t)strcspn(one, "+"), (int64_t)strcspn(other, "+"));
    return length > 0 && strncasecmp(one, other, length) == 0 && strchr(".(+", one[length]) &&
           strchr(".(+", other[length]);
}

static const char *next_name(const char *names)
{
    const char *plus = strchr(names, '+');
    return plus ? plus + 1 : NULL;
}

bool place_same_name(const char *one, const char *other)
{
    for (; one; one = next_name(one))
        for (const char *each = other; each; each = next_name(each))
            if (same_single_name(one, each))
                return true;
    return false;
}

/* Overrides the leaf that an earlier source gave. */
static void take_leaf(struct place *place, enum topology_source source, const char *id,
                      const char *name, const char *port)
{
    place->source = source;
    place->in_topology = 0;
    text_format(place->id, sizeof place->id, "%s %s", place_source_name(source), id);
    text_copy(place->name, sizeof place->name, name);
    text_copy(place->port, sizeof place->port, port);
    uint64_t hash = 0;
    for (const char *byte = place->id; *byte; byte++) {
        uint64_t state = hash + (unsigned char)*byte;
        hash = number_random(&state);
    }
    place->ids[source] = hash | 1;
}

/* Where each port has a gateway address of its own, their MAC address tells a leaf's ports. An
 * address such as fe80::1 is on every cable, and so names nothing. */
static void take_gateway(struct place *place, const struct neighbour *neighbour)
{
    const char *address = neighbour->gateway;
    const char *mac = neighbour->point_to_point ? neighbour->gateway_mac : "";
    if (strncmp(address, "fe80:", strlen("fe80:")) == 0 ||
        strncmp(address, "169.254.", strlen("169.254.")) == 0)
        address = mac;
    if (address[0])
        take_leaf(place, TOPOLOGY_GATEWAY, mac[0] ? mac : address, address, "");
}

/* False when the files of that source lack the port. */
static bool take_file(struct place *place, const struct topology *topology,
                      enum topology_source source, const struct topology_port *port)
{
    if (!topology)
        return false;
    struct topology_socket socket = topology_find_port(topology, source, port);
    if (socket.leaf == TOPOLOGY_NONE)
        return false;
    /* A group of hosts stands for a leaf on each rail. */
    char id[sizeof place->id];
    text_format(id, sizeof id, "%u/%s", socket.leaf,
                topology_groups_hosts(source) ? port->rail : "");
    /* Hosts read the labels at different times, so their indexes need not agree. */
    if (source == TOPOLOGY_LABELS)
        text_format(id, sizeof id, "%s/%s", topology->switches[socket.leaf].name, port->rail);
    take_leaf(place, source, id, topology->switches[socket.leaf].name, socket.port);
    place->in_topology = socket.leaf + 1;
    if (source == TOPOLOGY_IBNETDISCOVER && socket.lid != port->lid)
        place->lid = 0; /* the forwarding tables are from before it got this LID */
    return true;
}

static void take_lldp(struct place *place, const struct neighbour *neighbour)
{
    uint32_t planned = place->in_topology;
    take_leaf(place, TOPOLOGY_LLDP, neighbour->chassis,
              neighbour->name[0] ? neighbour->name : neighbour->chassis, neighbour->port);
    if (place_same_name(place->name, place->planned_name))
        place->in_topology = planned;
}

struct place place_find(const struct topology *topology, const struct topology_port *port,
                        const struct neighbour *neighbour)
{
    struct place place = {.lid = port->lid};
    take_gateway(&place, neighbour);
    take_file(&place, topology, TOPOLOGY_SLURM, port);
    take_file(&place, topology, TOPOLOGY_LABELS, port);
    if (take_file(&place, topology, TOPOLOGY_PLAN, port)) {
        memcpy(place.planned_name, place.name, sizeof place.name);
        memcpy(place.planned_port, place.port, sizeof place.port);
    }
    if (neighbour->chassis[0])
        take_lldp(&place, neighbour);
    take_file(&place, topology, TOPOLOGY_IBNETDISCOVER, port);
    return place;
}
