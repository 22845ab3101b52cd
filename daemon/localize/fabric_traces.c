/* What a map's traces show together. Most routers answer from the address that a packet came in by,
 * so a switch has many. */
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "localize/fabric_map.h"

static uint32_t root_of(struct fabric_map *map, uint32_t index)
{
    struct fabric_switch *switches = map->switches;
    while (switches[index].same_as != index)
        index = switches[index].same_as = switches[switches[index].same_as].same_as;
    return index;
}

/* A switch goes by its lowest address. */
static void join(struct fabric_map *map, uint32_t one, uint32_t other)
{
    struct fabric_switch *a = &map->switches[root_of(map, one)];
    struct fabric_switch *b = &map->switches[root_of(map, other)];
    if (a->source != TOPOLOGY_TRACE || b->source != TOPOLOGY_TRACE || a->tier != b->tier ||
        !a->tier)
        return;
    if (memcmp(&a->address, &b->address, sizeof a->address) < 0)
        b->same_as = a->same_as;
    else
        a->same_as = b->same_as;
}

static void part_addresses(struct fabric_map *map)
{
    for (uint32_t i = 0; i < map->switch_count; i++)
        map->switches[i].same_as = i;
}

/* One cable ends at each such address, so whatever comes before it is one switch. `before` gets one
 * such hop for each address. */
static void join_by_next_hop(struct fabric_map *map, uint32_t *before)
{
    memset(before, 0xff, map->switch_count * sizeof *before);
    for (const struct fabric_route *route = map->routes; route < map->routes + map->route_count;
         route++)
        for (unsigned hop = 2; route->traced && hop < route->count; hop++) {
            uint32_t entry = route->entries[hop];
            if (entry == FABRIC_NONE || route->hops[hop - 1] == FABRIC_NONE)
                continue;
            if (before[entry] != FABRIC_NONE)
                join(map, before[entry], route->hops[hop - 1]);
            before[entry] = route->hops[hop - 1];
        }
}

/* Whether the hops at this end of the routes, by leaf, are more than one switch. With `addresses`,
 * whether they are several addresses of one. `firsts` is scratch space. */
static bool has_several_above(struct fabric_map *map, bool last, bool addresses, uint32_t *firsts)
{
    memset(firsts, 0xff, map->switch_count * sizeof *firsts);
    for (const struct fabric_route *route = map->routes; route < map->routes + map->route_count;
         route++) {
        unsigned leaf = last ? route->count - 1U : 0;
        uint32_t above = route->count < 3 ? FABRIC_NONE : route->hops[last ? leaf - 1 : 1];
        if (!route->traced || above == FABRIC_NONE || (last && route->entries[leaf] == FABRIC_NONE))
            continue;
        uint32_t *first = &firsts[route->hops[leaf]];
        if (*first != FABRIC_NONE && *first != above &&
            (root_of(map, *first) == root_of(map, above)) == addresses)
            return true;
        *first = above;
    }
    return false;
}

/* Routers that answer from one address, or from any, make all the switches above a leaf seem one.
 * That is true only if the leaves have one working uplink each. */
static bool tells_switches_apart(struct fabric_map *map, uint32_t *scratch)
{
    return has_several_above(map, true, false, scratch) ||
           (has_several_above(map, true, true, scratch) &&
            !has_several_above(map, false, true, scratch));
}

/* The address at the other end of the cable by which a route comes down to `hop`, if a route goes
 * up to it from there. `flip` is 1 for a /31, and 3 for a /30. */
static uint32_t far_end_of(struct fabric_map *map, const struct fabric_route *route, unsigned hop,
                           uint8_t flip, const uint32_t *below)
{
    if (route->entries[hop] == FABRIC_NONE || route->hops[hop - 1] == FABRIC_NONE)
        return FABRIC_NONE;
    struct in6_addr address = map->switches[route->entries[hop]].address;
    address.s6_addr[15] ^= flip;
    uint32_t far = fabric_map_find_address(map, &address);
    return far != FABRIC_NONE && below[far] != FABRIC_NONE &&
                   root_of(map, below[far]) == root_of(map, route->hops[hop])
               ? far
               : FABRIC_NONE;
}

/* Returns how many cables have both ends known, and with `joins` makes use of them. Each address is
 * looked at once, in the route that `by_entry` has for it. */
static uint32_t match_ends(struct fabric_map *map, const uint32_t *by_entry, const uint32_t *below,
                           uint8_t flip, bool joins)
{
    uint32_t matched = 0;
    for (unsigned tier = 0; tier < (joins ? TOPOLOGY_MAX_HOPS / 2 : 1); tier++)
        for (uint32_t entry = 0; entry < map->switch_count; entry++) {
            if (by_entry[entry] == FABRIC_NONE || map->switches[entry].tier != tier)
                continue;
            const struct fabric_route *route = &map->routes[by_entry[entry]];
            unsigned hop = route->count - 1 - tier;
            uint32_t far = hop > 0 && hop < route->count && route->entries[hop] == entry
                               ? far_end_of(map, route, hop, flip, below)
                               : FABRIC_NONE;
            matched += far != FABRIC_NONE;
            if (far != FABRIC_NONE && joins)
                join(map, far, route->hops[hop - 1]);
        }
    return matched;
}

/* Between two leaves no route shares a hop with one that goes back. But the two ends of a cable
 * have neighbouring addresses: one answers for a switch, and the other for the switch above it. */
static void join_by_cable(struct fabric_map *map, uint32_t *by_entry, uint32_t *below)
{
    memset(by_entry, 0xff, map->switch_count * sizeof *by_entry);
    memset(below, 0xff, map->switch_count * sizeof *below);
    for (uint32_t i = 0; i < map->route_count; i++) {
        const struct fabric_route *route = &map->routes[i];
        for (unsigned hop = 1; route->traced && hop < route->count; hop++) {
            if (route->entries[hop] == FABRIC_NONE || route->hops[hop - 1] == FABRIC_NONE)
                continue;
            if (2 * hop < route->count)
                below[route->entries[hop]] = route->hops[hop - 1];
            else
                by_entry[route->entries[hop]] = i;
        }
    }
    /* A row of /31s also looks like a row of /30s, but not the other way round. */
    bool wide =
        match_ends(map, by_entry, below, 3, false) > 2 * match_ends(map, by_entry, below, 1, false);
    match_ends(map, by_entry, below, wide ? 3 : 1, true);
}

/* The first router of a route that did not answer, or else its last. */
struct silence {
    uint64_t link; /* from the switch before it */
    uint32_t route;
    bool stops; /* none answered after it */
};

static int compare_silences(const void *left, const void *right)
{
    uint64_t a = ((const struct silence *)left)->link;
    uint64_t b = ((const struct silence *)right)->link;
    return (a > b) - (a < b);
}

static size_t list_silences(struct fabric_map *map, struct silence *silences, bool *any_stops)
{
    size_t count = 0;
    for (uint32_t i = 0; i < map->route_count; i++) {
        struct fabric_route *route = &map->routes[i];
        unsigned hop = 1;
        if (!route->traced)
            continue;
        for (unsigned passed = 0; passed + 1 < route->answered; passed++)
            if (route->hops[passed] != FABRIC_NONE)
                map->switches[fabric_map_hop(map, route, passed)].forwards = true;
        while (hop + 1 < route->count && route->hops[hop] != FABRIC_NONE)
            hop++;
        silences[count++] = (struct silence){(uint64_t)fabric_map_hop(map, route, hop - 1) << 32 |
                                                 fabric_map_hop(map, route, hop),
                                             i, route->answered <= hop};
        *any_stops |= route->answered <= hop;
    }
    return count;
}

/* Gives the routes whose last router did not answer the cable by which all the others came in. */
static void share_entry(struct fabric_map *map, const struct silence *first,
                        const struct silence *end)
{
    uint32_t shared = FABRIC_NONE;
    for (const struct silence *silence = first; silence < end; silence++) {
        const struct fabric_route *route = &map->routes[silence->route];
        if (silence->stops)
            continue;
        if (shared != FABRIC_NONE && shared != route->entries[route->count - 1])
            return;
        shared = route->entries[route->count - 1];
    }
    for (const struct silence *silence = first; silence < end; silence++) {
        struct fabric_route *route = &map->routes[silence->route];
        if (route->may_go_on)
            route->entries[route->count - 1] = shared;
    }
}

/* An answer may be rationed, or lost on its own way back. Then other traces get past that place,
 * or it is the only one to stop there, though a link usually carries many. */
static void doubt_stops(struct fabric_map *map)
{
    struct silence *silences = calloc(map->route_count + 1, sizeof *silences);
    bool any_stops = false;
    map->out_of_memory |= !silences;
    size_t count = silences ? list_silences(map, silences, &any_stops) : 0;
    if (any_stops)
        qsort(silences, count, sizeof *silences, compare_silences);
    size_t links = 0;
    for (size_t i = 0; any_stops && i < count; i++)
        links += i == 0 || silences[i].link != silences[i - 1].link;
    for (size_t first = 0, end = 0; any_stops && first < count; first = end) {
        size_t stops = 0;
        for (; end < count && silences[end].link == silences[first].link; end++)
            stops += silences[end].stops;
        for (size_t i = first; i < end; i++)
            map->routes[silences[i].route].may_go_on =
                4 * (end - first - stops) > stops ||
                (stops == 1 && (uint32_t)silences[i].link == FABRIC_NONE && count > 5 * links);
        if (map->addresses_joined && (uint32_t)silences[first].link != FABRIC_NONE)
            share_entry(map, silences + first, silences + end);
    }
    free(silences);
}

void fabric_map_join_addresses(struct fabric_map *map)
{
    uint32_t *before = calloc(2 * (size_t)map->switch_count + 1, sizeof *before);
    map->out_of_memory |= !before;
    if (!before)
        return;
    uint32_t *scratch = before + map->switch_count;
    part_addresses(map);
    join_by_next_hop(map, before);
    map->addresses_joined = tells_switches_apart(map, scratch);
    if (map->addresses_joined)
        join_by_cable(map, before, scratch);
    else
        part_addresses(map);
    free(before);
    for (uint32_t i = 0; i < map->switch_count; i++)
        map->switches[i].same_as = root_of(map, i);
    doubt_stops(map);
}
