#include "sweep/leaves.h"

#include <stdlib.h>
#include <string.h>

#include "sweep/port_facts.h"

/* The first pass traces from each port to the next by gateway address, which joins most. The second
 * traces between the groups that are left, up to this many pairs on each rail. */
#define PASSES 2
#define MAX_PAIRS 4096

struct leaf_port {
    uint32_t mate; /* itself, or a port that a trace found on its leaf */
    bool loose;    /* only a trace can tell its mates */
    bool placed;
};

/* A port with a gateway of its own. */
struct routed_port {
    uint32_t port;
    const struct place *place;
    const struct port_facts *facts;
};

struct leaves *leaves_new(const struct port_matrix *matrix, const struct topology *topology,
                          leaves_names_fn *name_host, void *arg)
{
    struct leaves *leaves = malloc(sizeof *leaves);
    if (!leaves)
        return NULL;
    *leaves = (struct leaves){
        matrix,
        name_host,
        arg,
        fabric_map_new(topology, port_matrix_size(matrix)),
        .unlisted = calloc(matrix->host_count, sizeof(bool)),
        .ports = calloc(port_matrix_size(matrix) + 1, sizeof(struct leaf_port)),
    };
    if (!leaves->map || !leaves->unlisted || !leaves->ports) {
        leaves_free(leaves);
        return NULL;
    }
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++)
        leaves->ports[port].mate = port;
    return leaves;
}

void leaves_free(struct leaves *leaves)
{
    if (!leaves)
        return;
    fabric_map_free(leaves->map);
    free(leaves->traces.items);
    free(leaves->unlisted);
    free(leaves->ports);
    free(leaves);
}

static uint32_t first_mate(struct leaf_port *ports, uint32_t port)
{
    while (ports[port].mate != port)
        port = ports[port].mate = ports[ports[port].mate].mate;
    return port;
}

/* Returns whether any trace told anything. */
static bool join_traced(struct leaves *leaves)
{
    struct leaf_port *ports = leaves->ports;
    bool told = false;
    for (size_t i = 0; i < leaves->traces.count; i++) {
        const struct flow_trace *item = &leaves->traces.items[i];
        told |= item->trace.count > 0;
        if (item->trace.count != 1 || item->trace.open_ended)
            continue;
        uint32_t one = first_mate(ports, item->ends[0]);
        uint32_t other = first_mate(ports, item->ends[1]);
        if (ports[other].loose && (!ports[one].loose || one < other))
            ports[other].mate = one;
        else if (ports[one].loose)
            ports[one].mate = other;
    }
    leaves->traces.count = 0;
    return told;
}

/* Mates are given one gateway, so they are placed as the ports of a subnet are. */
static void find_places_of_host(struct leaves *leaves, uint32_t host, struct place *places)
{
    const struct port_matrix *matrix = leaves->matrix;
    const struct topology *topology = leaves->map->topology;
    const char *names[2];
    bool has_ports = false;
    bool listed = false;
    leaves->name_host(host, names, leaves->arg);
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        uint32_t port = port_matrix_port(matrix, host, rail);
        if (!matrix->slots[port].facts)
            continue;
        struct port_facts facts = *matrix->slots[port].facts;
        struct neighbour mates = matrix->slots[first_mate(leaves->ports, port)].facts->neighbour;
        memcpy(facts.neighbour.gateway, mates.gateway, sizeof mates.gateway);
        memcpy(facts.neighbour.gateway_mac, mates.gateway_mac, sizeof mates.gateway_mac);
        places[port] =
            port_facts_place(&facts, topology, names[0], names[1], matrix->rails[rail].name);
        const uint64_t *ids = places[port].ids;
        has_ports = true;
        listed |= ids[TOPOLOGY_SLURM] || ids[TOPOLOGY_LABELS] || ids[TOPOLOGY_PLAN] ||
                  ids[TOPOLOGY_IBNETDISCOVER];
    }
    leaves->unlisted[host] = topology && has_ports && !listed;
}

static int compare_leaves(const void *left, const void *right)
{
    const struct routed_port *a = left;
    const struct routed_port *b = right;
    int order = strcmp(a->place->id, b->place->id);
    return order ? order : (a->port > b->port) - (a->port < b->port);
}

static int compare_addresses(const void *left, const void *right)
{
    return memcmp(&((const struct routed_port *)left)->facts->routed_gid,
                  &((const struct routed_port *)right)->facts->routed_gid, sizeof(union ibv_gid));
}

/* One such port for each of the rail's leaves, by address. Returns how many. */
static size_t list_groups(struct leaves *leaves, const struct place *places, uint32_t rail,
                          struct routed_port *list)
{
    const struct port_matrix *matrix = leaves->matrix;
    size_t count = 0;
    for (uint32_t port = rail; port < port_matrix_size(matrix); port += matrix->rail_count) {
        const struct slot *slot = &matrix->slots[port];
        if (slot->state == SLOT_ACTIVE && slot->facts->neighbour.point_to_point &&
            places[port].id[0])
            list[count++] = (struct routed_port){port, &places[port], slot->facts};
    }
    qsort(list, count, sizeof *list, compare_leaves);
    size_t groups = 0;
    for (size_t i = 0, end = 0; i < count; i = end) {
        while (end < count && strcmp(list[end].place->id, list[i].place->id) == 0)
            end++;
        struct leaf_port *port = &leaves->ports[list[i].port];
        if (leaves->pass == 0)
            port->loose =
                end == i + 1 && !port->placed && list[i].place->source == TOPOLOGY_GATEWAY;
        list[groups++] = list[i];
    }
    qsort(list, groups, sizeof *list, compare_addresses);
    return groups;
}

static void ask_trace(struct leaves *leaves, uint32_t from, uint32_t to)
{
    struct trace_list *traces = &leaves->traces;
    if (!leaves->ports[first_mate(leaves->ports, from)].loose &&
        !leaves->ports[first_mate(leaves->ports, to)].loose)
        return;
    struct flow_trace *items =
        link_grow(traces->items, traces->count, &traces->capacity, sizeof *items);
    leaves->map->out_of_memory |= !items;
    if (!items)
        return;
    traces->items = items;
    items[traces->count++] = (struct flow_trace){.ends = {from, to}, .flow_label = 1};
}

/* The groups stand in a circle, and each is traced to the next few. */
static void ask_traces(struct leaves *leaves, const struct place *places)
{
    struct routed_port *list = calloc(leaves->matrix->host_count + 1, sizeof *list);
    leaves->map->out_of_memory |= !list;
    for (uint32_t rail = 0; list && rail < leaves->matrix->rail_count; rail++) {
        size_t count = list_groups(leaves, places, rail, list);
        size_t reach = leaves->pass == 0 || count < 2 ? 1 : MAX_PAIRS / count;
        for (size_t step = 1; step <= reach && 2 * step <= count; step++)
            for (size_t i = 0; i < (2 * step == count ? step : count); i++)
                ask_trace(leaves, list[i].port, list[(i + step) % count].port);
    }
    free(list);
}

bool leaves_place(struct leaves *leaves)
{
    uint32_t count = port_matrix_size(leaves->matrix);
    bool goes_on = leaves->pass == 0 || (join_traced(leaves) && leaves->pass < PASSES);
    struct place *places = calloc(count + 1, sizeof *places);
    for (uint32_t host = 0; places && host < leaves->matrix->host_count; host++)
        find_places_of_host(leaves, host, places);
    bool found = places && place_reconcile(places, count);
    leaves->map->out_of_memory |= !found;
    if (found && goes_on)
        ask_traces(leaves, places);
    leaves->pass = leaves->traces.count > 0 ? leaves->pass + 1 : 0;
    for (uint32_t port = 0; found && leaves->pass == 0 && port < count; port++) {
        /* A late host may outvote a port's leaf, and the planner's flows depend on its having one.
         */
        if (places[port].id[0] || !leaves->ports[port].placed ||
            leaves->map->ports[port].leaf == FABRIC_NONE)
            fabric_map_place(leaves->map, port, &places[port]);
        leaves->ports[port].loose = false;
        leaves->ports[port].placed = leaves->matrix->slots[port].facts != NULL;
    }
    free(places);
    return leaves->pass > 0;
}

/* How many of the rail's ports have a leaf, and whether they have several. */
static uint32_t count_placed(const struct leaves *leaves, uint32_t rail, bool *several)
{
    const struct fabric_map *map = leaves->map;
    uint32_t first = FABRIC_NONE;
    uint32_t count = 0;
    *several = false;
    for (uint32_t port = rail; port < map->port_count; port += leaves->matrix->rail_count) {
        uint32_t leaf = map->ports[port].leaf;
        if (leaf == FABRIC_NONE)
            continue;
        first = count++ ? first : leaf;
        *several |= leaf != first;
    }
    return count;
}

bool leaves_of_hosts(const struct leaves *leaves, uint32_t *by_host)
{
    const struct port_matrix *matrix = leaves->matrix;
    uint32_t best = 0;
    uint32_t best_score = 0;
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        bool several = false;
        uint32_t score = count_placed(leaves, rail, &several);
        score += several ? matrix->host_count : 0;
        best = score > best_score ? rail : best;
        best_score = score > best_score ? score : best_score;
    }
    for (uint32_t host = 0; host < matrix->host_count; host++)
        by_host[host] = best_score ? leaves->map->ports[port_matrix_port(matrix, host, best)].leaf
                                   : FABRIC_NONE;
    return best_score > matrix->host_count;
}

bool leaves_lack_routes(const struct leaves *leaves)
{
    const struct port_matrix *matrix = leaves->matrix;
    const struct fabric_map *map = leaves->map;
    bool *routed = calloc(map->switch_count + 1, sizeof *routed);
    bool lacks = !routed;
    for (const struct fabric_route *route = map->routes;
         routed && route < map->routes + map->route_count; route++)
        if (!route->hidden && route->hops[1] != FABRIC_NONE)
            routed[route->hops[0]] = true;
    for (uint32_t rail = 0; !lacks && rail < matrix->rail_count; rail++) {
        bool several = false;
        count_placed(leaves, rail, &several);
        for (uint32_t port = rail; port < map->port_count; port += matrix->rail_count) {
            uint32_t leaf = map->ports[port].leaf;
            lacks |= matrix->slots[port].state == SLOT_ACTIVE &&
                     (leaf == FABRIC_NONE || (several && !routed[leaf]));
        }
    }
    free(routed);
    return lacks;
}
