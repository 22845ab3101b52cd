#include "sweep/fabric_document.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "host/member.h"
#include "localize/link.h"

/* One for each switch of the map, and then for each of the topology. */
struct node {
    const char *name; /* NULL unless it is shown */
    uint32_t tier;
    enum topology_source source;
    uint32_t index; /* in the document */
    json_t *hosts;  /* on a leaf, these two are objects that count its ports by name */
    json_t *rails;
};

struct drawing {
    const struct fabric_map *map;
    struct node *nodes;
    uint32_t node_count;
    struct pair *links; /* between nodes; some are there twice */
    size_t link_count;
    size_t link_capacity;
    unsigned sources; /* a bit for each */
    bool has_routes;
    bool failed;
};

static void show(struct drawing *drawing, uint32_t node)
{
    const struct fabric_map *map = drawing->map;
    if (drawing->nodes[node].name)
        return;
    if (node < map->switch_count) {
        const struct fabric_switch *each = &map->switches[node];
        drawing->nodes[node] = (struct node){each->name, each->tier, .source = each->source};
    } else if (map->topology) {
        const struct topology_switch *each = &map->topology->switches[node - map->switch_count];
        drawing->nodes[node] = (struct node){each->name, each->tier, .source = each->source};
    }
    drawing->sources |= 1U << drawing->nodes[node].source;
}

static void add_link(struct drawing *drawing, uint32_t one, uint32_t other)
{
    struct pair *links =
        link_grow(drawing->links, drawing->link_count, &drawing->link_capacity, sizeof *links);
    drawing->failed |= !links;
    if (!links)
        return;
    drawing->links = links;
    links[drawing->link_count++] = (struct pair){{one, other}};
    show(drawing, one);
    show(drawing, other);
}

static bool count_name(json_t **counts, const char *name)
{
    *counts = *counts ? *counts : json_object();
    json_int_t count = json_integer_value(json_object_get(*counts, name));
    return json_object_set_new(*counts, name, json_integer(count + 1)) == 0;
}

static void add_leaves(struct drawing *drawing, const struct fabric_port_names *names)
{
    const struct fabric_map *map = drawing->map;
    for (uint32_t port = 0; port < map->port_count; port++) {
        uint32_t leaf = map->ports[port].leaf;
        if (leaf == FABRIC_NONE)
            continue;
        struct node *node = &drawing->nodes[leaf];
        show(drawing, leaf);
        drawing->failed |= !count_name(&node->hosts, names[port].host) ||
                           (names[port].rail && !count_name(&node->rails, names[port].rail));
        drawing->sources |= (map->places[port].planned_name[0] ? 1U : 0) << TOPOLOGY_PLAN;
    }
}

static void add_routes(struct drawing *drawing)
{
    const struct fabric_map *map = drawing->map;
    for (const struct fabric_route *route = map->routes; route < map->routes + map->route_count;
         route++) {
        drawing->has_routes |= !route->hidden;
        drawing->sources |= (route->traced ? 1U : 0) << TOPOLOGY_TRACE;
        for (unsigned hop = 1; !route->hidden && hop < route->count; hop++) {
            uint32_t from = fabric_map_hop(map, route, hop - 1);
            uint32_t to = fabric_map_hop(map, route, hop);
            if (from != FABRIC_NONE && to != FABRIC_NONE)
                add_link(drawing, from, to);
        }
    }
}

/* Goes up from the leaves a tier at a time, so that other hosts' leaves stay out. */
static void add_cables(struct drawing *drawing, uint32_t *node_of)
{
    const struct fabric_map *map = drawing->map;
    const struct topology *topology = map->topology;
    for (uint32_t i = 0; i < topology->switch_count; i++)
        node_of[i] = map->switch_count + i;
    for (uint32_t i = 0; i < map->switch_count; i++)
        if (map->switches[i].in_topology != TOPOLOGY_NONE)
            node_of[map->switches[i].in_topology] = i;
    for (uint32_t tier = 0; tier < TOPOLOGY_MAX_HOPS; tier++) {
        for (uint32_t i = 0; i < map->switch_count; i++)
            if (drawing->nodes[i].name && map->switches[i].tier == tier &&
                map->switches[i].parent != FABRIC_NONE)
                add_link(drawing, i, map->switches[i].parent);
        for (uint32_t i = 0; i < 2 * topology->cable_count; i++) {
            uint32_t from = topology->cables[i / 2].switches[i % 2];
            uint32_t to = topology->cables[i / 2].switches[1 - i % 2];
            uint32_t to_tier = topology->switches[to].tier;
            if (topology->switches[from].tier == tier && drawing->nodes[node_of[from]].name &&
                (to_tier > tier || (to_tier == tier && drawing->nodes[node_of[to]].name)))
                add_link(drawing, node_of[from], node_of[to]);
        }
    }
}

/* Writing it. */

static int compare_nodes(const void *left, const void *right)
{
    const struct node *a = *(struct node *const *)left;
    const struct node *b = *(struct node *const *)right;
    if (a->tier != b->tier)
        return a->tier < b->tier ? -1 : 1;
    int order = strverscmp(a->name, b->name);
    return order ? order : (a > b) - (a < b);
}

static json_t *write_switch(const struct node *node, json_t *names_taken)
{
    char name[TOPOLOGY_NAME_BYTES + 16];
    text_copy(name, sizeof name, node->name);
    for (int nth = 2; json_object_get(names_taken, name); nth++)
        text_format(name, sizeof name, "%s#%d", node->name, nth);
    json_object_set_new(names_taken, name, json_true());
    json_t *hosts = node->hosts ? json_array() : NULL;
    const char *rail = NULL;
    const char *key;
    json_t *count;
    json_object_foreach (node->hosts, key, count)
        json_array_append_new(hosts, json_string(key));
    json_object_foreach (node->rails, key, count)
        if (!rail ||
            json_integer_value(count) > json_integer_value(json_object_get(node->rails, rail)))
            rail = key;
    json_t *json = json_pack("{ss sI ss so*}", "name", name, "tier", (json_int_t)node->tier,
                             "source", place_source_name(node->source), "hosts", hosts);
    if (node->hosts)
        json_object_set_new(json, "rail", rail ? json_string(rail) : json_null());
    return json;
}

/* Lower tiers first, and then by name. It numbers the nodes. */
static json_t *write_switches(struct drawing *drawing)
{
    struct node **shown = calloc(drawing->node_count + 1, sizeof(struct node *));
    if (!shown)
        return NULL;
    uint32_t count = 0;
    for (uint32_t i = 0; i < drawing->node_count; i++)
        if (drawing->nodes[i].name)
            shown[count++] = &drawing->nodes[i];
    qsort(shown, count, sizeof(struct node *), compare_nodes);
    json_t *switches = json_array();
    json_t *names_taken = json_object();
    for (uint32_t i = 0; i < count; i++) {
        shown[i]->index = i;
        switches = member_append(switches, write_switch(shown[i], names_taken));
    }
    json_decref(names_taken);
    free(shown);
    return switches;
}

static int compare_links(const void *left, const void *right)
{
    const uint32_t *a = ((const struct pair *)left)->ends;
    const uint32_t *b = ((const struct pair *)right)->ends;
    int end = a[0] == b[0];
    return (a[end] > b[end]) - (a[end] < b[end]);
}

static json_t *write_links(struct drawing *drawing)
{
    struct pair *links = drawing->links;
    for (size_t i = 0; i < drawing->link_count; i++) {
        uint32_t one = drawing->nodes[links[i].ends[0]].index;
        uint32_t other = drawing->nodes[links[i].ends[1]].index;
        links[i] = one < other ? (struct pair){{one, other}} : (struct pair){{other, one}};
    }
    if (links)
        qsort(links, drawing->link_count, sizeof *links, compare_links);
    json_t *json = json_array();
    for (size_t i = 0; i < drawing->link_count; i++)
        if (links[i].ends[0] != links[i].ends[1] &&
            (i == 0 || compare_links(&links[i - 1], &links[i]) != 0))
            json = member_append(json, json_pack("[II]", (json_int_t)links[i].ends[0],
                                                 (json_int_t)links[i].ends[1]));
    return json;
}

static json_t *write_document(struct drawing *drawing)
{
    json_t *sources = json_array();
    for (enum topology_source source = TOPOLOGY_SOURCE_COUNT - 1; source > 0; source--)
        if (drawing->sources & 1U << source)
            sources = member_append(sources, json_string(place_source_name(source)));
    const char *routes = drawing->sources & 1U << TOPOLOGY_TRACE ? "traced" : "tables";
    json_t *switches = write_switches(drawing);
    return json_pack("{so ss? so so}", "sources", sources, "routes",
                     drawing->has_routes ? routes : NULL, "switches", switches, "links",
                     write_links(drawing));
}

json_t *fabric_document(const struct fabric_map *map, const struct fabric_port_names *names)
{
    uint32_t in_files = map->topology ? map->topology->switch_count : 0;
    struct drawing drawing = {.map = map, .node_count = map->switch_count + in_files};
    uint32_t *node_of = calloc(in_files + 1, sizeof *node_of);
    drawing.nodes = calloc(drawing.node_count + 1, sizeof *drawing.nodes);
    json_t *document = NULL;
    if (node_of && drawing.nodes) {
        add_leaves(&drawing, names);
        add_routes(&drawing);
        /* Traces know the switches of the files by other names, which would show each twice. */
        if (map->topology && !(drawing.sources & 1U << TOPOLOGY_TRACE))
            add_cables(&drawing, node_of);
        drawing.has_routes |= map->topology && map->topology->has_routes &&
                              drawing.sources & 1U << TOPOLOGY_IBNETDISCOVER;
        if (!drawing.failed)
            document = drawing.sources ? write_document(&drawing) : json_null();
    }
    for (uint32_t i = 0; drawing.nodes && i < drawing.node_count; i++) {
        json_decref(drawing.nodes[i].hosts);
        json_decref(drawing.nodes[i].rails);
    }
    free(drawing.nodes);
    free(drawing.links);
    free(node_of);
    return document;
}
