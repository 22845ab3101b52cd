/* What the checks of cabling.h share. Functions that return bool fail only when out of memory. */
#pragma once

#include "localize/cabling.h"

/* A port that may be in the wrong place. */
struct misplacement {
    struct miscabled_port item;
    uint32_t found_leaf; /* these two may be FABRIC_NONE */
    uint32_t expected_leaf;
    bool stands_alone; /* else it counts only as half of a swap */
};

struct inspection {
    const struct fabric_map *map;
    const struct cabled_port *ports;
    bool *settled; /* for each port: a surer check has judged it */
    struct misplacement *misplaced;
    size_t count;
    size_t capacity;
};

/* Adds the port, with where it is and nothing of where it belongs. The entry is valid until the
 * next call. NULL when out of memory. */
struct misplacement *cabling_add(struct inspection *inspection, uint32_t port, unsigned reason);

/* Gives `place` the leaf that the port is on, and that leaf's port, if it has one. */
void cabling_name_place(const struct fabric_map *map, uint32_t port, struct cable_place *place);

/* Finds the swaps among the entries from `first` on, and drops those that are none and do not stand
 * alone. The ports that remain are settled. */
void cabling_pair_swaps(struct inspection *inspection, size_t first);

/* Whether two spellings, such as "Ethernet1/5" and "5", may be one port of a switch. */
bool cabling_same_port(const char *one, const char *other);

bool cabling_check_plan(struct inspection *inspection);
bool cabling_check_rails(struct inspection *inspection);

/* Whether its leaf was seen on its own cable, and not read from a plan or taken from its mates. */
static inline bool cabling_is_seen(const struct fabric_map *map, uint32_t port)
{
    return map->ports[port].leaf != FABRIC_NONE && !map->places[port].adopted &&
           map->places[port].source >= TOPOLOGY_LLDP;
}
