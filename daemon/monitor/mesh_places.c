/* Where the mesh's ports are plugged in, and whether the cabling plan agrees. */
#include <stdlib.h>
#include <string.h>

#include "monitor/fleet_map.h"
#include "monitor/mesh_internal.h"
#include "sweep/port_facts.h"

/* Such a port hears no LLDP and no gateway either, and its leaf may be the cause. */
static bool hears_nobody(const struct mesh_port *port)
{
    int64_t now_ns = clock_now_ns();
    FOR_EACH_LIVE_LINK (link, port)
        if (mesh_link_silence_ns(&link->judged, now_ns) < MESH_BLOCKED_NS)
            return false;
    return port->evidence.is_down || mesh_count_links(port);
}

void mesh_place_ports(struct mesh *mesh, const struct port_facts *facts, size_t count)
{
    struct place *named = NULL;
    for (size_t i = 0; i < count; i++) {
        struct mesh_port *port = mesh->ports[i];
        struct place *kept = &port->evidence.place;
        if (kept->id[0] && hears_nobody(port))
            continue;
        struct place place = port_facts_place(&facts[i], mesh_topology(mesh), mesh_own_name(mesh),
                                              mesh->config->host_name, port->end.rail);
        struct mesh_contact *contact;
        if (strcmp(place.id, kept->id) != 0) {
            port->placed_ms = clock_wall_ms();
            LIST_FOREACH (contact, &mesh->contacts, link)
                contact->is_due |= contact->links > 0;
        }
        *kept = place;
        named = named || !place.id[0] ? named : calloc(count, sizeof *named);
    }
    /* One of Slurm's switches gets a name for each rail, which a single port's map would lack. */
    for (size_t i = 0; named && i < count; i++)
        named[i] = mesh->ports[i]->evidence.place;
    for (size_t i = 0; named && i < count && (i > 0 || place_reconcile(named, (uint32_t)count));
         i++)
        if (!named[i].adopted)
            memcpy(mesh->ports[i]->evidence.place.name, named[i].name, sizeof named->name);
    free(named);
}

void mesh_view_place(const struct mesh_port *port, struct mesh_port_view *view)
{
    const struct place *place = &port->evidence.place;
    memcpy(view->device, port->end.device, sizeof view->device);
    memcpy(view->rail, port->end.rail, sizeof view->rail);
    view->port = port->end.port;
    if (!place->id[0] || !(view->place = malloc(sizeof *place)))
        return;
    *view->place = *place;
    view->place_count = 1;
    view->placed_ms = port->placed_ms;
    view->order = port->note->rail_index;
    view->by_subnet = port->by_subnet;
    memcpy(view->pci, port->pci, sizeof view->pci);
}

static bool has_route(const struct mesh_port_view *view, const struct route_view *route)
{
    for (size_t i = 0; i < view->route_count; i++)
        if (view->routes[i].leaf == route->leaf &&
            memcmp(view->routes[i].route.hops, route->route.hops, sizeof route->route.hops) == 0)
            return true;
    return false;
}

void mesh_view_routes(const struct mesh_port *port, size_t most, struct mesh_port_view *view)
{
    for (size_t place = 0; place < PROBE_MOST_FLOWS; place++)
        FOR_EACH_LIVE_LINK (link, port) {
            const struct link_flows *sent = &link->judged.sent;
            if (place >= sent->route_count || !sent->place || sent->routes[place].count < 2 ||
                sent->routes[place].open_ended || view->route_count == most)
                continue;
            struct route_view route = {sent->place->ids[sent->place->source], sent->routes[place]};
            if (!view->routes && !(view->routes = calloc(most, sizeof route)))
                return;
            if (!has_route(view, &route))
                view->routes[view->route_count++] = route;
        }
}

/* NULL, with `count` 0, when the plan has none of the ports. The caller frees it. */
static struct mesh_suspect *find_miscabled(const struct mesh *mesh, size_t *count)
{
    bool has_plan = false;
    for (size_t i = 0; i < mesh->own.port_count; i++)
        has_plan |= mesh->ports[i]->evidence.place.planned_name[0] != '\0';
    struct mesh_view view = {.ports = has_plan ? calloc(mesh->own.port_count, sizeof *view.ports)
                                               : NULL};
    for (; view.ports && view.port_count < mesh->own.port_count; view.port_count++)
        mesh_view_place(mesh->ports[view.port_count], &view.ports[view.port_count]);
    const char *name = mesh_own_name(mesh);
    struct fleet_map *map = fleet_map_new(mesh_topology(mesh), &name, &view, 1);
    struct mesh_suspect *found = map ? fleet_map_find_miscabled(map, count) : NULL;
    fleet_map_free(map);
    codec_clear(mesh_view_members, &view);
    return found;
}

void mesh_check_cabling(struct mesh *mesh)
{
    size_t count = 0;
    struct mesh_suspect *found = mesh_topology(mesh) ? find_miscabled(mesh, &count) : NULL;
    for (size_t i = 0; i < mesh->own.port_count; i++) {
        struct mesh_port *port = mesh->ports[i];
        struct mesh_suspect *own = NULL;
        for (size_t each = 0; found && each < count; each++)
            if (found[each].reason == REASON_AGAINST_PLAN &&
                found[each].ends->port == port->end.port &&
                strcmp(found[each].ends->device, port->end.device) == 0)
                own = &found[each];
        if (own)
            mesh_keep_suspect(mesh, &port->miscabled, own);
        else
            mesh_close_suspect(mesh, &port->miscabled, ENDED_CLEARED);
    }
    free(found);
}
