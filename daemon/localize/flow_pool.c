#include "localize/flow_pool.h"

#include <math.h>
#include <stdlib.h>

/* When the average uplink has been met so often, the chance that one has not is 6 in a million. */
#define CROSSINGS_FOR_EACH 12
#define FIRST_FLOWS_FOR_A_LEAF 16
#define MAX_DRAWS 6
#define MAX_FLOWS 100000

void flow_pool_free(struct flow_pool *pool)
{
    free(pool->flows);
    free(pool->starts);
    free(pool->crossings);
    part_set_free(&pool->uplinks);
}

uint32_t flow_pool_add(struct flow_pool *pool, struct pair ports, uint32_t label)
{
    struct pool_flow *flows = link_grow(pool->flows, pool->count, &pool->capacity, sizeof *flows);
    pool->out_of_memory |= !flows;
    if (!flows)
        return FABRIC_NONE;
    pool->flows = flows;
    struct pool_flow *flow = &flows[pool->count];
    *flow = (struct pool_flow){.ports = ports, .label = label};
    for (int back = 0; back < 2; back++)
        flow->routes[back] =
            label ? FABRIC_NONE
                  : fabric_map_add_route(pool->map, ports.ends[back], ports.ends[!back], NULL);
    return (uint32_t)pool->count++;
}

static bool has_tables(const struct flow_pool *pool, const uint32_t ends[2])
{
    const struct fabric_map *map = pool->map;
    return map->topology && map->topology->has_routes &&
           map->places[ends[0]].source == TOPOLOGY_IBNETDISCOVER &&
           map->places[ends[1]].source == TOPOLOGY_IBNETDISCOVER;
}

/* False when the port has no partner to which a route can be known. */
static bool draw_flow(struct flow_pool *pool, uint32_t port, uint64_t *random)
{
    const struct port_matrix *matrix = pool->matrix;
    uint32_t host = (uint32_t)(number_random(random) % matrix->host_count);
    for (uint32_t tries = 0; tries < matrix->host_count + 8; tries++) {
        host = (uint32_t)((tries < 8 ? number_random(random) : host + 1) % matrix->host_count);
        struct pair ports = {
            {port, port_matrix_port(matrix, host, port_matrix_rail_of(matrix, port))}};
        if (!fabric_map_crosses(pool->map, ports.ends) || !pool->can_use(ports.ends[1], pool->arg))
            continue;
        if (pool->labels.steers && flow_labels_are_routed(matrix, ports.ends))
            return flow_pool_add(pool, ports, flow_labels_draw(random)) != FABRIC_NONE;
        if (has_tables(pool, ports.ends))
            return flow_pool_add(pool, ports, 0) != FABRIC_NONE;
    }
    return false;
}

/* By how much the flows must multiply. The uplinks of leaves and those above are met at different
 * rates. */
static double shortfall(const struct flow_pool *pool)
{
    double uplinks[2] = {0};
    double crossings[2] = {0};
    for (uint32_t i = 0; i < pool->uplinks.count; i++) {
        bool upper = pool->map->switches[pool->uplinks.items[i].from].tier > 0;
        uplinks[upper]++;
        crossings[upper] += pool->starts[i + 1] - pool->starts[i];
    }
    return CROSSINGS_FOR_EACH *
           fmax(uplinks[0] / fmax(crossings[0], 1), uplinks[1] / fmax(crossings[1], 1));
}

bool flow_pool_draw(struct flow_pool *pool)
{
    const struct fabric_map *map = pool->map;
    size_t before = pool->count;
    uint32_t leaves = fabric_map_leaf_count(map);
    double factor = shortfall(pool);
    if (leaves < 2 || pool->draws == MAX_DRAWS || before >= MAX_FLOWS ||
        (pool->draws > 0 && factor <= 1))
        return false;
    double each =
        pool->draws ? (1.1 * factor - 1) * (double)before / leaves : FIRST_FLOWS_FOR_A_LEAF;
    each = fmin(each, (double)(MAX_FLOWS - before) / leaves);
    uint64_t random = pool->labels.seed + ++pool->draws * UINT64_C(0x100000001);
    for (uint32_t port = 0; port < map->port_count; port++) {
        if (map->ports[port].leaf == FABRIC_NONE || !pool->can_use(port, pool->arg))
            continue;
        double share = each / map->switches[map->ports[port].leaf].port_count +
                       (double)(number_random(&random) >> 11) * 0x1p-53;
        for (size_t left = (size_t)share; left > 0 && draw_flow(pool, port, &random);)
            left--;
    }
    return pool->count > before;
}

bool flow_pool_ask(struct flow_pool *pool, struct trace_list *traces)
{
    traces->count = 0;
    for (const struct pool_flow *flow = pool->flows + pool->traced;
         flow < pool->flows + pool->count; flow++)
        for (int back = 0; back < 2 && flow->label; back++) {
            struct flow_trace *items =
                link_grow(traces->items, traces->count, &traces->capacity, sizeof *items);
            pool->out_of_memory |= !items;
            if (!items)
                return false;
            traces->items = items;
            items[traces->count++] =
                (struct flow_trace){.ends = {flow->ports.ends[back], flow->ports.ends[!back]},
                                    .flow_label = flow->label};
        }
    return traces->count > 0;
}

/* Returns how many crossings there are. */
static size_t number_uplinks(struct flow_pool *pool)
{
    size_t total = 0;
    part_set_free(&pool->uplinks);
    for (struct pool_flow *flow = pool->flows; flow < pool->flows + pool->count; flow++)
        for (int back = 0; back < 2; back++) {
            flow->uplink_counts[back] = 0;
            if (flow->routes[back] == FABRIC_NONE)
                continue;
            const struct fabric_route *route = &pool->map->routes[flow->routes[back]];
            /* A lost answer would make a known cable look like another link. */
            if (route->may_go_on && route->entries[route->count - 1] == FABRIC_NONE &&
                pool->map->addresses_joined)
                continue;
            for (unsigned hop = 1; hop <= fabric_parts_known_links(route); hop++) {
                struct fabric_part part = fabric_parts_link_into(pool->map, route, hop);
                uint32_t uplink = part_set_add(&pool->uplinks, &part);
                pool->out_of_memory |= uplink == FABRIC_NONE;
                if (uplink != FABRIC_NONE)
                    flow->uplinks[back][flow->uplink_counts[back]++] = uplink;
            }
            total += flow->uplink_counts[back];
        }
    return total;
}

static void list_crossings(struct flow_pool *pool)
{
    size_t total = number_uplinks(pool);
    free(pool->starts);
    free(pool->crossings);
    pool->starts = calloc(pool->uplinks.count + 2, sizeof *pool->starts);
    pool->crossings = calloc(total + 1, sizeof *pool->crossings);
    if (!pool->starts || !pool->crossings) {
        pool->out_of_memory = true;
        part_set_free(&pool->uplinks);
        return;
    }
    for (uint32_t way = 0; way < 2 * pool->count; way++)
        for (unsigned i = 0; i < pool->flows[way / 2].uplink_counts[way % 2]; i++)
            pool->starts[pool->flows[way / 2].uplinks[way % 2][i] + 2]++;
    for (uint32_t uplink = 0; uplink < pool->uplinks.count; uplink++)
        pool->starts[uplink + 2] += pool->starts[uplink + 1];
    for (uint32_t way = 0; way < 2 * pool->count; way++)
        for (unsigned i = 0; i < pool->flows[way / 2].uplink_counts[way % 2]; i++)
            pool->crossings[pool->starts[pool->flows[way / 2].uplinks[way % 2][i] + 1]++] = way;
}

void flow_pool_take(struct flow_pool *pool, struct trace_list *traces)
{
    size_t taken = 0;
    for (; pool->traced < pool->count; pool->traced++) {
        struct pool_flow *flow = &pool->flows[pool->traced];
        for (int back = 0; back < 2 && flow->label && taken < traces->count; back++)
            flow->routes[back] =
                fabric_map_add_route(pool->map, flow->ports.ends[back], flow->ports.ends[!back],
                                     &traces->items[taken++].trace);
    }
    if (taken > 0)
        fabric_map_join_addresses(pool->map);
    traces->count = 0;
    list_crossings(pool);
    pool->out_of_memory |= pool->map->out_of_memory;
}
