#include "localize/fabric_parts.h"

#include <stdlib.h>
#include <string.h>

struct listing {
    const struct fabric_map *map;
    struct fabric_part *parts;
    size_t count;
    bool located;
};

static void add(struct listing *listing, struct fabric_part part)
{
    if (listing->count < FLOW_MAX_PARTS)
        listing->parts[listing->count++] = part;
}

/* A fault may be in one direction or in both. */
static void add_directed(struct listing *listing, struct fabric_part part)
{
    add(listing, part);
    part.ways = WAYS_BOTH;
    add(listing, part);
}

static void add_switch(struct listing *listing, uint32_t index)
{
    if (index != FABRIC_NONE)
        add(listing, (struct fabric_part){PART_SWITCH, WAYS_BOTH, .from = index});
}

unsigned fabric_parts_known_links(const struct fabric_route *route)
{
    if (route->hidden)
        return 0;
    for (unsigned hop = 1; hop < route->count; hop++)
        if (route->hops[hop] == FABRIC_NONE)
            return route->answered == hop && !route->may_go_on ? hop : 0;
    return route->count - 1U;
}

struct fabric_part fabric_parts_link_into(const struct fabric_map *map,
                                          const struct fabric_route *route, unsigned hop)
{
    uint32_t from = fabric_map_hop(map, route, hop - 1);
    uint32_t to = fabric_map_hop(map, route, hop);
    if (to == FABRIC_NONE)
        return (struct fabric_part){PART_LINK, WAYS_SEND, from, to,
                                    (uint32_t)number_min(hop, route->count - 1 - hop)};
    uint32_t tiers[] = {map->switches[from].tier, map->switches[to].tier};
    bool up = tiers[0] == tiers[1] ? from < to : tiers[0] < tiers[1];
    bool cable = route->entries[hop] != FABRIC_NONE && (!route->traced || map->addresses_joined);
    return (struct fabric_part){cable ? PART_CABLE : PART_LINK, up ? WAYS_SEND : WAYS_RECEIVE,
                                up ? from : to, up ? to : from, cable ? route->entries[hop] : 0};
}

/* A trace knows the two directions of a cable by different addresses. */
static void add_link(struct listing *listing, const struct fabric_route *route, unsigned hop)
{
    struct fabric_part part = fabric_parts_link_into(listing->map, route, hop);
    if (part.kind == PART_CABLE) {
        (route->traced ? add : add_directed)(listing, part);
        part.kind = PART_LINK;
        part.entry = 0;
    }
    (part.to == FABRIC_NONE ? add : add_directed)(listing, part);
    for (int end = 0; end < 2; end++) {
        uint32_t index = end ? part.to : part.from;
        if (index != FABRIC_NONE && !(listing->located && listing->map->switches[index].forwards))
            add_switch(listing, index);
    }
}

/* The switches that any route from the leaf passes before it turns towards the other. */
static void add_way_up(struct listing *listing, uint32_t leaf, uint32_t other, unsigned ways)
{
    uint32_t index = leaf;
    for (int tier = 0; tier < TOPOLOGY_MAX_HOPS / 2 && index != FABRIC_NONE; tier++) {
        add_switch(listing, index);
        if (fabric_map_is_under(listing->map, other, index))
            return;
        add_directed(listing, (struct fabric_part){PART_UPLINKS, (uint16_t)ways, .from = index});
        index = listing->map->switches[index].parent;
    }
}

static void add_route(struct listing *listing, const uint32_t leaves[2],
                      const struct fabric_route *route)
{
    add_way_up(listing, leaves[0], leaves[1], WAYS_SEND);
    add_way_up(listing, leaves[1], leaves[0], WAYS_RECEIVE);
    if (leaves[0] != leaves[1])
        add(listing, (struct fabric_part){PART_FABRIC, WAYS_BOTH,
                                          .from = fabric_map_network(listing->map, leaves[0])});
    for (unsigned hop = 1; route && hop <= fabric_parts_known_links(route); hop++)
        add_link(listing, route, hop);
}

bool fabric_parts_ends_early(const struct fabric_route *route)
{
    return route && route->traced && !route->may_go_on && route->answered > 0 &&
           route->answered < route->count && fabric_parts_known_links(route) >= route->answered;
}

bool fabric_parts_is_located(const struct fabric_map *map, const struct flow_evidence *flow)
{
    for (int back = 0; back < 2 && flow_is_bad(flow) && reason_is_blocked(flow->reason); back++)
        if (flow->routes[back] != FABRIC_NONE &&
            fabric_parts_ends_early(&map->routes[flow->routes[back]]))
            return true;
    return false;
}

size_t fabric_parts_of_flow(const struct fabric_map *map, const struct flow_evidence *flow,
                            struct fabric_part parts[FLOW_MAX_PARTS], bool *known)
{
    struct listing listing = {.map = map, .parts = parts};
    const struct fabric_route *routes[2];
    for (int back = 0; back < 2; back++)
        routes[back] = flow->routes[back] == FABRIC_NONE ? NULL : &map->routes[flow->routes[back]];
    bool located = fabric_parts_is_located(map, flow);
    listing.located = located;
    *known = true;
    for (int back = 0; back < (routes[1] ? 2 : 1); back++) {
        const struct fabric_route *route = routes[back];
        uint32_t from = flow->ends[back];
        uint32_t to = flow->ends[!back];
        uint32_t leaves[] = {map->ports[from].leaf, map->ports[to].leaf};
        add_directed(&listing, (struct fabric_part){PART_PORT, WAYS_SEND, .from = from});
        add_directed(&listing, (struct fabric_part){PART_PORT, WAYS_RECEIVE, .from = to});
        if (located && fabric_parts_ends_early(route))
            add_link(&listing, route, route->answered);
        else if (!located && leaves[0] != FABRIC_NONE && leaves[1] != FABRIC_NONE)
            add_route(&listing, leaves, route);
        if (!located && leaves[0] != leaves[1])
            *known &= route && fabric_parts_known_links(route) + 1 == route->count;
    }
    return listing.count;
}

bool fabric_part_contains(const struct fabric_part *outer, const struct fabric_part *inner)
{
    if (outer->kind < inner->kind || (outer->kind == PART_PORT) != (inner->kind == PART_PORT))
        return false;
    if (outer->kind == PART_FABRIC)
        return inner->kind != PART_SWITCH &&
               (inner->kind != PART_FABRIC || outer->from == inner->from);
    if (outer->kind == PART_SWITCH && fabric_part_is_link(inner) && inner->to == outer->from)
        return true;
    if (outer->from != inner->from || inner->ways & ~outer->ways)
        return false;
    return !fabric_part_is_link(outer) ||
           (outer->to == inner->to && (outer->kind != inner->kind || outer->entry == inner->entry));
}

static uint32_t *slot_of(const struct part_set *set, const struct fabric_part *part)
{
    uint64_t mixed = ((uint64_t)part->from << 32 | part->to) * 31 +
                     ((uint64_t)part->entry << 16 | part->kind << 2U | part->ways) * 0x9e3779b1;
    for (uint64_t i = number_random(&mixed);; i++) {
        uint32_t *slot = &set->slots[i & (set->slot_count - 1)];
        if (!*slot || memcmp(&set->items[*slot - 1], part, sizeof *part) == 0)
            return slot;
    }
}

uint32_t part_set_find(const struct part_set *set, const struct fabric_part *part)
{
    return set->count ? *slot_of(set, part) - 1 : FABRIC_NONE;
}

static bool grow(struct part_set *set)
{
    uint32_t slot_count = set->slot_count ? 4 * set->slot_count : 256;
    struct fabric_part *items = reallocarray(set->items, slot_count / 2, sizeof *items);
    uint32_t *slots = items ? calloc(slot_count, sizeof *slots) : NULL;
    if (items)
        set->items = items;
    if (!slots)
        return false;
    free(set->slots);
    set->slots = slots;
    set->slot_count = slot_count;
    for (uint32_t i = 0; i < set->count; i++)
        *slot_of(set, &items[i]) = i + 1;
    return true;
}

uint32_t part_set_add(struct part_set *set, const struct fabric_part *part)
{
    if (set->count == set->slot_count / 2 && !grow(set))
        return FABRIC_NONE;
    uint32_t *slot = slot_of(set, part);
    if (!*slot) {
        set->items[set->count] = *part;
        *slot = ++set->count;
    }
    return *slot - 1;
}

void part_set_free(struct part_set *set)
{
    free(set->items);
    free(set->slots);
    *set = (struct part_set){0};
}
