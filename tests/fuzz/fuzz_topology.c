/* The files that describe a fabric. Their content chooses the parser, so the five targets differ
 * only in their seeds. */
#include <string.h>
#include <strings.h>

#include "path/topology_read.h"
#include "targets.h"

static void check_text(const char *text)
{
    json_t *as_json = json_string(text);
    FUZZ_CHECK(as_json);
    json_decref(as_json);
}

static void check_switch(const struct topology *topology, uint32_t index)
{
    const struct topology_switch *one = &topology->switches[index];
    check_text(one->name);
    FUZZ_CHECK(*one->name);
    FUZZ_CHECK(one->parent == TOPOLOGY_NONE || topology->switches[one->parent].tier > one->tier);
    for (const struct topology_switch *other = topology->switches; other < one; other++)
        FUZZ_CHECK(other->source != one->source || strcasecmp(other->name, one->name) != 0);
    struct topology_route route;
    for (int lid = 0; lid < 8; lid++)
        for (uint32_t hop = 1;
             topology_find_route(topology, index, lid, &route) && hop < route.count; hop++) {
            const uint32_t *ends = topology->cables[route.cables[hop]].switches;
            int far = ends[1] == route.switches[hop];
            FUZZ_CHECK(ends[far] == route.switches[hop] && ends[!far] == route.switches[hop - 1]);
        }
}

static void check_port(const struct topology *topology, enum topology_source source)
{
    struct topology_port port = {
        .hosts = {"n1"}, .device = "mlx5_0", .rail = "0", .port_guid = 0x11};
    struct topology_socket socket = topology_find_port(topology, source, &port);
    check_text(socket.port);
    if (socket.leaf != TOPOLOGY_NONE)
        FUZZ_CHECK(topology->switches[socket.leaf].source == source &&
                   !topology_lacks_port(topology, &port));
}

bool fuzz_topology(char *text, size_t size)
{
    (void)size;
    struct topology_error error;
    const struct topology *topology = topology_read((const char *[]){text}, 1, &error);
    if (!topology) {
        FUZZ_CHECK(strstr(error.why, "line ") == error.why ||
                   strstr(error.why, "it ") == error.why);
        return fuzz_refused(error.why);
    }
    for (uint32_t i = 0; i < topology->switch_count; i++)
        check_switch(topology, i);
    for (uint32_t i = 0; i < topology->cable_count; i++) {
        const struct topology_cable *cable = &topology->cables[i];
        check_text(cable->ports[0]);
        check_text(cable->ports[1]);
        FUZZ_CHECK(topology->switches[cable->switches[0]].tier <=
                   topology->switches[cable->switches[1]].tier);
    }
    for (enum topology_source source = 0; source < TOPOLOGY_SOURCE_COUNT; source++)
        check_port(topology, source);
    topology_unref(topology);
    return true;
}
