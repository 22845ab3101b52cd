/* The leaf switch that a port hangs on, by the best source that knows. No I/O. */
#pragma once

#include "host/neighbour.h"
#include "path/topology.h"

/* Plain data. Zeroed, nothing is known. */
struct place {
    enum topology_source source;
    char id[2 * TOPOLOGY_NAME_BYTES];    /* equal for the ports of one leaf */
    char name[TOPOLOGY_NAME_BYTES];      /* the leaf's, or its address */
    char port[TOPOLOGY_PORT_BYTES];      /* the leaf's; may be empty */
    uint32_t in_topology;                /* the leaf's index there, plus one; else 0 */
    int lid;                             /* the host port's */
    bool adopted;                        /* place_reconcile took the leaf from other ports */
    uint64_t ids[TOPOLOGY_SOURCE_COUNT]; /* a hash of the leaf's id by each source; or 0 */

    /* Both are empty unless a cabling plan has the port. */
    char planned_name[TOPOLOGY_NAME_BYTES];
    char planned_port[TOPOLOGY_PORT_BYTES];
};

/* `topology` may be NULL. */
struct place place_find(const struct topology *topology, const struct topology_port *port,
                        const struct neighbour *neighbour);

/* Makes the places of a fleet's ports agree. A port that only a weak source knows adopts the leaf
 * that a better one gives its mates, or has none if they are on many. Each leaf gets a name of its
 * own. False when out of memory. */
bool place_reconcile(struct place *places, uint32_t count);

/* Whether two names are one switch's, whatever their case, and though one has a domain. A name may
 * be several, joined by '+', as for a bond across two switches. */
bool place_same_name(const char *one, const char *other);

/* "lldp" and so on; NULL for TOPOLOGY_UNKNOWN. */
const char *place_source_name(enum topology_source source);
