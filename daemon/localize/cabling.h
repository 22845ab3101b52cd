/* Ports that are plugged in at the wrong place, by the plan or by where their rail's other ports
 * are. For sweeps and the mesh. No I/O. */
#pragma once

#include "localize/fabric_map.h"
#include "localize/link.h"

/* A port of the map. */
struct cabled_port {
    uint32_t host;
    uint32_t rail;  /* FABRIC_NONE for a port to leave out */
    int order;      /* among its host's ports, by PCI address */
    bool by_subnet; /* its rail is named by its subnet, which follows the cable */
    int64_t pci;    /* pci_parse of its address, plus one; 0 when it has none */
};

/* What is not known is empty, or FABRIC_NONE. */
struct cable_place {
    char leaf[TOPOLOGY_NAME_BYTES];
    char port[TOPOLOGY_PORT_BYTES];
    uint32_t rail;
};

struct miscabled_port {
    uint32_t port;
    unsigned reason; /* REASON_AGAINST_PLAN or REASON_WRONG_RAIL */
    struct cable_place found;
    struct cable_place expected;
    uint32_t
        swapped_with; /* the port that is in its place, and whose place it has; or FABRIC_NONE */
};

struct miscabled_ports {
    struct miscabled_port *items;
    size_t count;
    size_t capacity;
};

/* `ports` has one for each port of the map. `found` starts zeroed, and the caller frees its
 * `items`, which are in the order of their ports and have both ports of a swap. False when out of
 * memory. */
bool cabling_inspect(const struct fabric_map *map, const struct cabled_port *ports,
                     struct miscabled_ports *found);

/* The same for a map whose ports are those of `matrix`. */
bool cabling_inspect_matrix(const struct fabric_map *map, const struct port_matrix *matrix,
                            struct miscabled_ports *found);
