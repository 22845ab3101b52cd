#include "localize/fabric_map.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "localize/link.h"
#include "rdma/subnet.h"

#define KEY_BYTES (2 * TOPOLOGY_NAME_BYTES + 2)

/* An entry of the index. A key begins with a letter for what it is. */
struct keyed {
    char key[KEY_BYTES];
    uint32_t index;
};

struct fabric_map *fabric_map_new(const struct topology *topology, uint32_t port_count)
{
    struct fabric_map *map = malloc(sizeof *map);
    struct fabric_port *ports = calloc(port_count + 1, sizeof *ports);
    struct place *places = calloc(port_count + 1, sizeof *places);
    if (!map || !ports || !places) {
        free(map);
        free(ports);
        free(places);
        return NULL;
    }
    *map = (struct fabric_map){
        .topology = topology, .ports = ports, .places = places, .port_count = port_count};
    for (uint32_t port = 0; port < port_count; port++)
        ports[port].leaf = FABRIC_NONE;
    return map;
}

void fabric_map_free(struct fabric_map *map)
{
    if (!map)
        return;
    tdestroy(map->index, free);
    free(map->ports);
    free(map->places);
    free(map->switches);
    free(map->routes);
    free(map);
}

static int compare_keys(const void *left, const void *right)
{
    return strcmp(left, right);
}

static uint32_t find_switch(const struct fabric_map *map, const char *key)
{
    struct keyed *const *found = tfind(key, &map->index, compare_keys);
    return found ? (*found)->index : FABRIC_NONE;
}

static uint32_t add_switch(struct fabric_map *map, const char *key, struct fabric_switch new)
{
    struct fabric_switch *switches =
        link_grow(map->switches, map->switch_count, &map->switch_capacity, sizeof new);
    struct keyed *keyed = malloc(sizeof *keyed);
    if (switches)
        map->switches = switches;
    if (keyed) {
        text_copy(keyed->key, sizeof keyed->key, key);
        keyed->index = new.same_as = new.network = map->switch_count;
    }
    if (!switches || !keyed || !tsearch(keyed, &map->index, compare_keys)) {
        free(keyed);
        map->out_of_memory = true;
        return FABRIC_NONE;
    }
    switches[map->switch_count] = new;
    return map->switch_count++;
}

static uint32_t switch_of_topology(struct fabric_map *map, uint32_t index)
{
    const struct topology_switch *known = &map->topology->switches[index];
    char key[KEY_BYTES];
    text_format(key, sizeof key, "t%u", index);
    uint32_t found = find_switch(map, key);
    struct fabric_switch new = {
        .source = known->source, .tier = known->tier, .parent = FABRIC_NONE, .in_topology = index};
    memcpy(new.name, known->name, sizeof new.name);
    return found != FABRIC_NONE ? found : add_switch(map, key, new);
}

static void add_parents(struct fabric_map *map, uint32_t child)
{
    for (int tier = 0; tier < TOPOLOGY_MAX_HOPS / 2 && child != FABRIC_NONE; tier++) {
        uint32_t index = map->switches[child].in_topology;
        if (index == TOPOLOGY_NONE || map->topology->switches[index].parent == TOPOLOGY_NONE)
            return;
        uint32_t parent = switch_of_topology(map, map->topology->switches[index].parent);
        child = map->switches[child].parent = parent;
    }
}

/* One of Slurm's switches stands for a leaf on each rail, so a leaf goes by its place's id. Only
 * forwarding tables lead to the topology's own switches. */
static uint32_t leaf_of_place(struct fabric_map *map, const struct place *place)
{
    bool in_topology =
        map->topology && place->in_topology && place->in_topology <= map->topology->switch_count;
    if (in_topology && place->source == TOPOLOGY_IBNETDISCOVER)
        return switch_of_topology(map, place->in_topology - 1);
    char key[KEY_BYTES];
    text_format(key, sizeof key, "l%s", place->id);
    uint32_t found = find_switch(map, key);
    struct fabric_switch new = {.source = place->source,
                                .parent = FABRIC_NONE,
                                .in_topology =
                                    in_topology ? place->in_topology - 1 : TOPOLOGY_NONE};
    text_copy(new.name, sizeof new.name, place->name);
    return found != FABRIC_NONE ? found : add_switch(map, key, new);
}

void fabric_map_place(struct fabric_map *map, uint32_t port, const struct place *place)
{
    struct fabric_port *placed = &map->ports[port];
    if (placed->leaf != FABRIC_NONE)
        map->switches[placed->leaf].port_count--;
    map->places[port] = *place;
    placed->leaf = place->id[0] ? leaf_of_place(map, place) : FABRIC_NONE;
    if (placed->leaf != FABRIC_NONE && map->switches[placed->leaf].port_count++ == 0)
        add_parents(map, placed->leaf);
}

static void key_of_address(const struct in6_addr *address, char key[KEY_BYTES])
{
    key[0] = 'a';
    subnet_format_address(&(struct subnet){*address, 128}, key + 1);
}

uint32_t fabric_map_find_address(const struct fabric_map *map, const struct in6_addr *address)
{
    char key[KEY_BYTES];
    key_of_address(address, key);
    return find_switch(map, key);
}

static uint32_t switch_of_address(struct fabric_map *map, const struct in6_addr *address)
{
    if (IN6_IS_ADDR_UNSPECIFIED(address))
        return FABRIC_NONE;
    char key[KEY_BYTES];
    key_of_address(address, key);
    uint32_t found = find_switch(map, key);
    struct fabric_switch new = {.source = TOPOLOGY_TRACE,
                                .parent = FABRIC_NONE,
                                .in_topology = TOPOLOGY_NONE,
                                .address = *address};
    text_copy(new.name, sizeof new.name, key + 1);
    return found != FABRIC_NONE ? found : add_switch(map, key, new);
}

/* The first and the last router are taken to be the leaves. A trace in which none between them
 * answers still tells how far the flow got. */
static void follow_trace(struct fabric_map *map, const struct trace *trace,
                         struct fabric_route *route)
{
    uint32_t last = route->hops[1];
    if (trace->open_ended || trace->count < 2 || trace->count > TOPOLOGY_MAX_HOPS)
        return;
    *route = (struct fabric_route){.count = trace->count, .hops = {route->hops[0]}, .traced = true};
    route->entries[0] = FABRIC_NONE;
    for (uint8_t hop = 0; hop < trace->count; hop++) {
        if (!IN6_IS_ADDR_UNSPECIFIED(&trace->hops[hop]))
            route->answered = hop + 1;
        if (hop == 0)
            continue;
        uint32_t entry = switch_of_address(map, &trace->hops[hop]);
        route->hops[hop] = route->entries[hop] = entry;
        if (entry != FABRIC_NONE)
            map->switches[entry].tier = (uint32_t)number_min(hop, trace->count - 1 - hop);
    }
    route->hops[trace->count - 1] = last;
}

static void follow_tables(struct fabric_map *map, const struct place *to,
                          struct fabric_route *route)
{
    uint32_t first = map->switches[route->hops[0]].in_topology;
    struct topology_route found;
    if (first == TOPOLOGY_NONE || !map->topology->has_routes ||
        !topology_find_route(map->topology, first, to->lid, &found) || found.count < 2 ||
        found.switches[found.count - 1] != map->switches[route->hops[1]].in_topology)
        return;
    uint32_t last = route->hops[1];
    *route = (struct fabric_route){.count = (uint8_t)found.count, .hops = {route->hops[0]}};
    route->entries[0] = FABRIC_NONE;
    for (uint32_t hop = 1; hop < found.count; hop++) {
        route->hops[hop] =
            hop + 1 < found.count ? switch_of_topology(map, found.switches[hop]) : last;
        route->entries[hop] = found.cables[hop];
    }
}

bool fabric_map_is_under(const struct fabric_map *map, uint32_t child, uint32_t parent)
{
    for (int tier = 0; tier < TOPOLOGY_MAX_HOPS && child != FABRIC_NONE; tier++) {
        if (child == parent)
            return true;
        child = map->switches[child].parent;
    }
    return false;
}

uint32_t fabric_map_network(const struct fabric_map *map, uint32_t index)
{
    while (map->switches[index].network != index)
        index = map->switches[index].network;
    return index;
}

void fabric_map_connect(struct fabric_map *map, uint32_t one, uint32_t other)
{
    uint32_t joined[] = {fabric_map_network(map, one), fabric_map_network(map, other), one, other};
    for (size_t i = 0; i < ARRAY_LENGTH(joined); i++)
        map->switches[joined[i]].network = (uint32_t)number_min(joined[0], joined[1]);
}

uint32_t fabric_map_add_route(struct fabric_map *map, uint32_t from, uint32_t to,
                              const struct trace *trace)
{
    uint32_t first = map->ports[from].leaf;
    uint32_t last = map->ports[to].leaf;
    if (first == FABRIC_NONE || last == FABRIC_NONE)
        return FABRIC_NONE;
    struct fabric_route route = {
        .count = first == last ? 1 : 2, .hidden = true, .hops = {first, last}};
    if (first != last && trace)
        follow_trace(map, trace, &route);
    else if (first != last)
        follow_tables(map, &map->places[to], &route);
    struct fabric_route *routes =
        link_grow(map->routes, map->route_count, &map->route_capacity, sizeof route);
    map->out_of_memory |= !routes;
    if (!routes)
        return FABRIC_NONE;
    map->routes = routes;
    routes[map->route_count] = route;
    for (unsigned hop = 1; hop < route.count; hop++)
        if (route.hops[hop] != FABRIC_NONE)
            fabric_map_connect(map, first, route.hops[hop]);
    return map->route_count++;
}
