/* The leaf switch that a port hangs on, by the best source that knows. No I/O. */
#pragma once

#include "host/neighbour.h"
#include "path/topology.h"

/* Plain data. Zeroed, nothing is known. */
struct place {
    enum topology_source source;
    char id[2 * TOPOLOGY_NAME_BYTES]; /* equal for the ports of one leaf */
    char name[TOPOLOGY_NAME_BYTES];   /* the leaf's, or its address */
    char port[TOPOLOGY_PORT_BYTES];   /* the leaf's; may be empty */
    uint32_t in_topology;             /* the leaf's index there, plus one; else 0 */
    int lid;                          /* the host port's */

    /* Both are empty unless a cabling plan has the port. */
    char planned_name[TOPOLOGY_NAME_BYTES];
    char planned_port[TOPOLOGY_PORT_BYTES];
};

/* `topology` may be NULL. */
struct place place_find(const struct topology *topology, const struct topology_port *port,
                        const struct neighbour *neighbour);
