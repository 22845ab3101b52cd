#include "sweep/host_topology.h"

#include <limits.h>
#include <stdlib.h>

#include "host/lldp_cache.h"
#include "host/member.h"
#include "sweep/fabric_document.h"
#include "sweep/port_facts.h"

static json_t *describe_port(const struct port *port, const struct place *place)
{
    const struct neighbour *heard = &port->neighbour;
    json_t *planned = place->planned_name[0] ? json_pack("{ss so}", "switch", place->planned_name,
                                                         "port", member_text(place->planned_port))
                                             : json_null();
    json_t *lldp = heard->chassis[0]
                       ? json_pack("{ss so so}", "chassis", heard->chassis, "name",
                                   member_text(heard->name), "port", member_text(heard->port))
                       : json_null();
    // clang-format off
    return json_pack("{ss si ss so so ss? so so so}",
        "device", port->device,
        "port", port->number,
        "rail", port->rail,
        "leaf", member_text(place->name),
        "leaf_port", member_text(place->port),
        "source", place_source_name(place->source),
        "planned", planned,
        "lldp", lldp,
        "gateway", member_text(heard->gateway));
    // clang-format on
}

static json_t *describe_file(const struct config *config, const struct members *members)
{
    const struct topology *topology = config->topology;
    if (!topology)
        return json_null();
    json_t *paths = json_array();
    json_t *kinds = json_array();
    json_t *missing = json_array();
    for (size_t i = 0; i < config->topology_files.count; i++) {
        char path[PATH_MAX];
        text_copy(path, sizeof path, config->topology_files.items[i]);
        paths = member_append(paths, json_string(path));
    }
    for (enum topology_kind kind = 0; kind < TOPOLOGY_KIND_COUNT; kind++)
        if (topology->has_kind[kind])
            kinds = member_append(kinds, json_string(topology_kind_name(kind)));
    for (size_t i = 0; i < members->names.count; i++)
        if (topology_lacks_host(topology, members->names.names[i]))
            missing = member_append(missing, json_string(members->names.names[i]));
    return json_pack("{so so sI so}", "paths", paths, "kinds", kinds, "switches",
                     (json_int_t)topology->switch_count, "hosts_missing", missing);
}

/* `places` and `names` have room for each port. */
static json_t *describe(const struct host_reading *reading, const struct config *config,
                        const struct members *members, struct fabric_map *map, struct place *places,
                        struct fabric_port_names *names)
{
    const char *host = config->host_name;
    for (uint32_t i = 0; i < map->port_count; i++) {
        struct port_facts facts = port_facts_of(reading->ports[i]);
        names[i] = (struct fabric_port_names){host, reading->ports[i]->rail};
        places[i] =
            port_facts_place(&facts, members_topology(members, config), host, host, facts.rail);
    }
    if (!place_reconcile(places, map->port_count))
        return NULL;
    json_t *ports = json_array();
    for (uint32_t i = 0; i < map->port_count; i++) {
        fabric_map_place(map, i, &places[i]);
        ports = member_append(ports, describe_port(reading->ports[i], &places[i]));
    }
    json_t *document =
        json_pack("{ss so ss so s[] sn s[] s[]}", "host", host, "ports", ports, "lldpd",
                  lldpd_state_name(lldp_cache_state()), "file", describe_file(config, members),
                  "sources", "routes", "switches", "links");
    json_t *fabric = map->out_of_memory ? NULL : fabric_document(map, names);
    if (!json_is_null(fabric) && json_object_update(document, fabric) != 0) {
        json_decref(document);
        document = NULL;
    }
    json_decref(fabric);
    return document;
}

json_t *host_topology_describe(const struct config *config, const struct members *members)
{
    struct host_reading reading;
    if (!host_read(config, HOST_FRESH_NEIGHBOURS, &reading))
        return NULL;
    struct fabric_map *map =
        fabric_map_new(members_topology(members, config), (uint32_t)reading.port_count);
    struct place *places = calloc(reading.port_count + 1, sizeof *places);
    struct fabric_port_names *names = calloc(reading.port_count + 1, sizeof *names);
    json_t *document =
        map && places && names ? describe(&reading, config, members, map, places, names) : NULL;
    free(names);
    free(places);
    fabric_map_free(map);
    host_reading_clear(&reading);
    return document;
}
