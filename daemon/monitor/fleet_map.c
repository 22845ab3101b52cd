#include "monitor/fleet_map.h"

#include <stdlib.h>
#include <string.h>

#include "rdma/pci.h"
#include "sweep/fabric_document.h"
#include "sweep/suspect_fabric.h"

/* Its ports are those that know their leaves. */
struct fleet_map {
    struct fabric_map *map;
    const struct mesh_port_view **views; /* these three go by port */
    struct fabric_port_names *names;
    struct cabled_port *cabled;
    const char *rails[PORT_MATRIX_MAX_RAILS];
    uint32_t rail_count;
};

static uint32_t number_rail(struct fleet_map *fleet, const char *name)
{
    uint32_t rail = 0;
    while (rail < fleet->rail_count && strcmp(fleet->rails[rail], name) != 0)
        rail++;
    if (!name[0] || rail == ARRAY_LENGTH(fleet->rails))
        return FABRIC_NONE;
    fleet->rails[rail] = name;
    fleet->rail_count += rail == fleet->rail_count;
    return rail;
}

static bool place_ports(struct fleet_map *fleet)
{
    struct fabric_map *map = fleet->map;
    struct place *places = calloc(map->port_count + 1, sizeof *places);
    for (uint32_t port = 0; places && port < map->port_count && fleet->views[port]; port++)
        places[port] = mesh_place_here(fleet->views[port]->place, map->topology);
    bool ok = places && place_reconcile(places, map->port_count);
    for (uint32_t port = 0; ok && port < map->port_count; port++)
        fabric_map_place(map, port, &places[port]);
    free(places);
    return ok;
}

struct leaf_port {
    uint64_t leaf; /* as in struct route_view */
    uint32_t port;
};

static int compare_leaves(const void *left, const void *right)
{
    uint64_t a = ((const struct leaf_port *)left)->leaf;
    uint64_t b = ((const struct leaf_port *)right)->leaf;
    return (a > b) - (a < b);
}

static bool add_routes(struct fleet_map *fleet)
{
    struct fabric_map *map = fleet->map;
    struct leaf_port *leaves = calloc(map->port_count + 1, sizeof *leaves);
    if (!leaves)
        return false;
    for (uint32_t port = 0; port < map->port_count && fleet->views[port]; port++) {
        const struct place *place = fleet->views[port]->place;
        leaves[port] = (struct leaf_port){place->ids[place->source], port};
    }
    qsort(leaves, map->port_count, sizeof *leaves, compare_leaves);
    for (uint32_t port = 0; port < map->port_count && fleet->views[port]; port++)
        for (size_t i = 0; i < fleet->views[port]->route_count; i++) {
            const struct route_view *route = &fleet->views[port]->routes[i];
            const struct leaf_port *far = bsearch(&(struct leaf_port){.leaf = route->leaf}, leaves,
                                                  map->port_count, sizeof *leaves, compare_leaves);
            struct trace trace = flow_route_trace(&route->route);
            if (far)
                fabric_map_add_route(map, port, far->port, &trace);
        }
    free(leaves);
    fabric_map_join_addresses(map);
    return !map->out_of_memory;
}

/* Only counts them until the map has room for them. */
static uint32_t list_ports(struct fleet_map *fleet, const char *const *hosts,
                           const struct mesh_view *views, size_t count)
{
    uint32_t port = 0;
    for (uint32_t host = 0; host < count; host++)
        for (size_t i = 0; i < views[host].port_count; i++) {
            const struct mesh_port_view *view = &views[host].ports[i];
            if (view->place && fleet->map) {
                fleet->views[port] = view;
                fleet->names[port] =
                    (struct fabric_port_names){hosts[host], view->rail[0] ? view->rail : NULL};
                fleet->cabled[port] =
                    (struct cabled_port){host, number_rail(fleet, view->rail), view->order,
                                         view->by_subnet, pci_parse(view->pci) + 1};
            }
            port += view->place != NULL;
        }
    return port;
}

struct fleet_map *fleet_map_new(const struct topology *topology, const char *const *hosts,
                                const struct mesh_view *views, size_t count)
{
    struct fleet_map *fleet = calloc(1, sizeof *fleet);
    if (!fleet)
        return NULL;
    uint32_t ports = list_ports(fleet, hosts, views, count);
    fleet->views = calloc(ports + 1, sizeof(void *));
    fleet->names = calloc(ports + 1, sizeof *fleet->names);
    fleet->cabled = calloc(ports + 1, sizeof *fleet->cabled);
    if (fleet->views && fleet->names && fleet->cabled &&
        (fleet->map = fabric_map_new(topology, ports))) {
        list_ports(fleet, hosts, views, count);
        if (place_ports(fleet) && add_routes(fleet))
            return fleet;
    }
    fleet_map_free(fleet);
    return NULL;
}

void fleet_map_free(struct fleet_map *fleet)
{
    if (!fleet)
        return;
    fabric_map_free(fleet->map);
    free(fleet->views);
    free(fleet->names);
    free(fleet->cabled);
    free(fleet);
}

json_t *fleet_map_document(const struct fleet_map *fleet)
{
    return fabric_document(fleet->map, fleet->names);
}

static void rename_switch(const struct fleet_map *fleet, char name[TOPOLOGY_NAME_BYTES])
{
    const struct fabric_map *map = fleet->map;
    uint32_t found = FABRIC_NONE;
    for (uint32_t i = 0; name[0] && found == FABRIC_NONE && i < map->switch_count; i++)
        if (strcmp(map->switches[i].name, name) == 0)
            found = map->switches[i].same_as;
    for (uint32_t port = 0; name[0] && found == FABRIC_NONE && port < map->port_count; port++)
        if (strcmp(fleet->views[port]->place->name, name) == 0)
            found = map->ports[port].leaf;
    if (found != FABRIC_NONE)
        text_copy(name, TOPOLOGY_NAME_BYTES, map->switches[found].name);
}

void fleet_map_rename(const struct fleet_map *fleet, struct finding_names *names)
{
    for (uint32_t i = 0; i < names->switch_count; i++)
        rename_switch(fleet, names->switches[i]);
    for (struct named_uplink *uplink = names->uplinks;
         uplink < names->uplinks + names->uplink_count; uplink++)
        for (int end = 0; end < 2; end++)
            rename_switch(fleet, uplink->switches[end]);
}

/* Cabling. */

static struct mesh_end end_of(const struct fleet_map *fleet, uint32_t port)
{
    const struct mesh_port_view *view = fleet->views[port];
    struct mesh_end end = {.port = view->port};
    text_copy(end.host, sizeof end.host, fleet->names[port].host);
    memcpy(end.device, view->device, sizeof end.device);
    memcpy(end.rail, view->rail, sizeof end.rail);
    return end;
}

static void add_end(const struct fleet_map *fleet, uint32_t port, struct mesh_suspect *suspect)
{
    int end = suspect->ends->host[0] != '\0';
    suspect->ends[end] = end_of(fleet, port);
    suspect->since_ms = number_max(suspect->since_ms, fleet->views[port]->placed_ms);
    mesh_suspect_add_switch(suspect, fleet->map->places[port].name);
    mesh_suspect_say_port(suspect, &suspect->ends[end]);
}

static void describe_miscabled(const struct fleet_map *fleet, const struct miscabled_port *port,
                               struct mesh_suspect *suspect)
{
    const char *words[] = {" is plugged into ", port->reason == REASON_AGAINST_PLAN
                                                    ? ", but the plan has it on "
                                                    : ", but belongs on "};
    const struct cable_place *places[] = {&port->found, &port->expected};
    *suspect = (struct mesh_suspect){
        .scope = SCOPE_CABLING, .ways = WAYS_BOTH, .reason = port->reason, .loss_ratio = NAN};
    add_end(fleet, port->port, suspect);
    for (int i = 0; i < 2; i++) {
        struct mesh_socket *socket = &suspect->sockets[i];
        const char *rail =
            places[i]->rail < fleet->rail_count ? fleet->rails[places[i]->rail] : NULL;
        socket->place = *places[i];
        text_copy(socket->rail, sizeof socket->rail, rail ? rail : "");
        text_append(suspect->detail, sizeof suspect->detail, "%s", words[i]);
        suspect_fabric_tell_place(places[i], rail, suspect->detail, sizeof suspect->detail);
    }
    if (port->swapped_with != FABRIC_NONE) {
        text_append(suspect->detail, sizeof suspect->detail,
                    ". Its cable is swapped with that of ");
        add_end(fleet, port->swapped_with, suspect);
    }
    text_append(suspect->detail, sizeof suspect->detail, ".");
}

struct mesh_suspect *fleet_map_find_miscabled(const struct fleet_map *fleet, size_t *count)
{
    struct miscabled_ports found = {0};
    bool ok = cabling_inspect(fleet->map, fleet->cabled, &found);
    size_t most = found.count < SUSPECTS_MAX ? found.count : SUSPECTS_MAX;
    struct mesh_suspect *suspects = ok ? calloc(most + 1, sizeof *suspects) : NULL;
    *count = 0;
    for (size_t i = 0; suspects && i < found.count && *count < most; i++)
        if (found.items[i].swapped_with > found.items[i].port)
            describe_miscabled(fleet, &found.items[i], &suspects[(*count)++]);
    free(found.items);
    return suspects;
}
