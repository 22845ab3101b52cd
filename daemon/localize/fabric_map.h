/* The switches between some ports, and the routes of flows through them, from every source. The
 * caller numbers the ports. No I/O. */
#pragma once

#include "path/place.h"
#include "path/trace.h"

#define FABRIC_NONE UINT32_MAX

/* A leaf, a switch of the topology, or one address that answered a trace. */
struct fabric_switch {
    char name[TOPOLOGY_NAME_BYTES];
    enum topology_source source;
    uint32_t tier;        /* 0 for a leaf */
    uint32_t parent;      /* as in struct topology_switch */
    uint32_t same_as;     /* itself, unless it is a further address of that switch */
    uint32_t network;     /* leads to the first switch that routes join it with */
    uint32_t port_count;  /* on it */
    uint32_t in_topology; /* its index there, or TOPOLOGY_NONE */
    bool forwards;        /* a trace got past it */
    struct in6_addr address;
};

/* From one port's leaf to another's. A hidden route has only those two, or one when they are the
 * same. */
struct fabric_route {
    uint8_t count;
    uint8_t answered; /* a trace got an answer from the last of so many hops, and none after it */
    bool hidden;
    uint32_t hops[TOPOLOGY_MAX_HOPS];    /* FABRIC_NONE where none answered */
    uint32_t entries[TOPOLOGY_MAX_HOPS]; /* the address that answered, or the topology's cable */
    bool traced;
    bool may_go_on; /* other traces got past the place where its answers end */
};

/* Small, since judging looks up both ends of millions of links. */
struct fabric_port {
    uint32_t leaf; /* or FABRIC_NONE */
};

/* Read it freely. */
struct fabric_map {
    const struct topology *topology;
    struct fabric_port *ports;
    struct place *places; /* by port */
    uint32_t port_count;
    struct fabric_switch *switches;
    uint32_t switch_count;
    struct fabric_route *routes;
    uint32_t route_count;
    bool addresses_joined; /* routers answer from the cable that a packet came in by */
    bool out_of_memory;    /* since when it has added nothing */

    size_t switch_capacity;
    size_t route_capacity;
    void *index; /* of `switches`, for tsearch */
};

/* `topology` may be NULL, and must outlive it. NULL when out of memory. */
struct fabric_map *fabric_map_new(const struct topology *topology, uint32_t port_count);
void fabric_map_free(struct fabric_map *map); /* takes NULL */

/* Puts the port on the leaf with that place's id, or on none. It may be called again. */
void fabric_map_place(struct fabric_map *map, uint32_t port, const struct place *place);

/* Adds the route from one port to another, and returns its index. It follows `trace`, or with NULL
 * the topology's forwarding tables, and is hidden where those tell nothing. FABRIC_NONE when either
 * port has no leaf. */
uint32_t fabric_map_add_route(struct fabric_map *map, uint32_t from, uint32_t to,
                              const struct trace *trace);

/* FABRIC_NONE when no router has answered from it. */
uint32_t fabric_map_find_address(const struct fabric_map *map, const struct in6_addr *address);

/* Works out which addresses belong to one switch, and which silences to believe. Call it after
 * adding traces. */
void fabric_map_join_addresses(struct fabric_map *map);

/* Whether it is that switch, or below it in a tree. */
bool fabric_map_is_under(const struct fabric_map *map, uint32_t child, uint32_t parent);

/* Equal for two switches that routes join, however indirectly. Each rail often has its own. */
uint32_t fabric_map_network(const struct fabric_map *map, uint32_t index);

/* Puts two switches in one network, as a route between them does. */
void fabric_map_connect(struct fabric_map *map, uint32_t one, uint32_t other);

/* The switch at one of a route's hops, or FABRIC_NONE. */
static inline uint32_t fabric_map_hop(const struct fabric_map *map,
                                      const struct fabric_route *route, unsigned hop)
{
    return route->hops[hop] == FABRIC_NONE ? FABRIC_NONE : map->switches[route->hops[hop]].same_as;
}

static inline uint32_t fabric_map_leaf_count(const struct fabric_map *map)
{
    uint32_t leaves = 0;
    for (uint32_t i = 0; i < map->switch_count; i++)
        leaves += map->switches[i].port_count > 0;
    return leaves;
}

/* Whether both ports have leaves, and they differ. */
static inline bool fabric_map_crosses(const struct fabric_map *map, const uint32_t ends[2])
{
    uint32_t from = map->ports[ends[0]].leaf;
    uint32_t to = map->ports[ends[1]].leaf;
    return from != FABRIC_NONE && to != FABRIC_NONE && from != to;
}
