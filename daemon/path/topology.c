#include "path/topology.h"

#include <stdlib.h>
#include <string.h>

#include "base/mailbox.h"
#include "base/text.h"
#include "path/topology_internal.h"

#define FIRST_PCI_DOMAIN "0000:"

static struct topology_whole *whole_of(const struct topology *topology)
{
    return CONTAINER_OF(topology, struct topology_whole, topology);
}

const struct topology *topology_ref(const struct topology *topology)
{
    if (topology)
        whole_of(topology)->references++;
    return topology;
}

void topology_unref(const struct topology *topology)
{
    if (!topology || --whole_of(topology)->references > 0)
        return;
    struct topology_whole *whole = whole_of(topology);
    for (uint32_t i = 0; i < topology->switch_count; i++) {
        free(whole->details[i].plugs);
        free(whole->details[i].table);
    }
    topology_index_free(whole);
    free(whole->details);
    free(whole->host_ports);
    free(topology->switches);
    free(topology->cables);
    free(whole);
}

const char *topology_kind_name(enum topology_kind kind)
{
    static const char *const names[TOPOLOGY_KIND_COUNT] = {
        "ibnetdiscover", "dump_fts", "topology.conf", "topology.yaml", "plan"};
    return names[kind];
}

static const uint32_t *find_by_guid(const struct topology_whole *whole,
                                    const struct topology_port *port)
{
    char key[TOPOLOGY_KEY_BYTES];
    return port->port_guid
               ? topology_index_find(whole, topology_index_guid_key(key, port->port_guid))
               : NULL;
}

/* An adapter that the plan gives without a port's number stands for `plain_number`. */
static const uint32_t *find_adapter(const struct topology_whole *whole, const char *const hosts[2],
                                    const char *name, int number, int plain_number)
{
    if (!name || !*name)
        return NULL;
    char numbered[2 * TOPOLOGY_NAME_BYTES];
    text_format(numbered, sizeof numbered, "%s:%d", name, number);
    const uint32_t *found = topology_index_find_host(whole, TOPOLOGY_PLAN, hosts, numbered);
    return found || number != plain_number
               ? found
               : topology_index_find_host(whole, TOPOLOGY_PLAN, hosts, name);
}

/* A plan may name an adapter as the fabric does, such as "node1 HCA-2". Only ibnetdiscover tells
 * which device that is. */
static const uint32_t *find_as_described(const struct topology_whole *whole,
                                         const struct topology_port *port, int number)
{
    const uint32_t *seen = find_by_guid(whole, port);
    const char *adapter = seen ? strchr(whole->host_ports[*seen].description, ' ') : NULL;
    return adapter ? find_adapter(whole, port->hosts, adapter + 1, number, 1) : NULL;
}

static const uint32_t *find_in_plan(const struct topology_whole *whole,
                                    const struct topology_port *port)
{
    char rail[TOPOLOGY_NAME_BYTES];
    int number = port->number ? port->number : 1;
    const char *pci = port->pci;
    if (pci && strncmp(pci, FIRST_PCI_DOMAIN, strlen(FIRST_PCI_DOMAIN)) == 0)
        pci += strlen(FIRST_PCI_DOMAIN);
    const uint32_t *found = find_adapter(whole, port->hosts, port->device, number, 1);
    if (!found)
        found = find_adapter(whole, port->hosts, port->netdev, number, number);
    if (!found)
        found = find_adapter(whole, port->hosts, pci, number, 1);
    if (!found)
        found = find_as_described(whole, port, number);
    if (!found && port->rail && *port->rail)
        found =
            find_adapter(whole, port->hosts, topology_index_rail(rail, port->rail), number, number);
    return found;
}

/* The index of a host's port, which is TOPOLOGY_NONE where the files give it several places. */
static const uint32_t *find(const struct topology_whole *whole, enum topology_source source,
                            const struct topology_port *port)
{
    if (!whole->has_source[source])
        return NULL;
    if (source == TOPOLOGY_IBNETDISCOVER)
        return find_by_guid(whole, port);
    return source == TOPOLOGY_PLAN ? find_in_plan(whole, port)
                                   : topology_index_find_host(whole, source, port->hosts, "");
}

struct topology_socket topology_find_port(const struct topology *topology,
                                          enum topology_source source,
                                          const struct topology_port *port)
{
    const uint32_t *found = find(whole_of(topology), source, port);
    if (!found || *found == TOPOLOGY_NONE)
        return (struct topology_socket){.leaf = TOPOLOGY_NONE};
    return whole_of(topology)->host_ports[*found].socket;
}

bool topology_find_route(const struct topology *topology, uint32_t leaf, int lid,
                         struct topology_route *route)
{
    const struct topology_whole *whole = whole_of(topology);
    *route = (struct topology_route){0};
    uint32_t at = leaf;
    uint32_t entry = TOPOLOGY_NONE;
    while (lid > 0 && at < topology->switch_count && route->count < TOPOLOGY_MAX_HOPS) {
        route->switches[route->count] = at;
        route->cables[route->count++] = entry;
        const struct topology_switch_detail *detail = &whole->details[at];
        if ((uint32_t)lid >= detail->table_size || detail->table[lid] >= detail->plug_count)
            return false;
        struct topology_plug plug = detail->plugs[detail->table[lid]];
        if (plug.cable == TOPOLOGY_NONE)
            return plug.host_port != TOPOLOGY_NONE &&
                   whole->host_ports[plug.host_port].socket.lid == lid;
        entry = plug.cable;
        const uint32_t *ends = topology->cables[entry].switches;
        at = ends[ends[0] == at];
    }
    return false;
}

bool topology_lacks_port(const struct topology *topology, const struct topology_port *port)
{
    for (enum topology_source source = 0; source < TOPOLOGY_SOURCE_COUNT; source++)
        if (find(whole_of(topology), source, port))
            return false;
    return true;
}

bool topology_lacks_host(const struct topology *topology, const char *host)
{
    const struct topology_whole *whole = whole_of(topology);
    for (enum topology_source source = 0; source < TOPOLOGY_SOURCE_COUNT; source++)
        if (whole->has_source[source] &&
            topology_index_find_host(whole, source, (const char *[]){host, NULL}, ""))
            return false;
    return !whole->has_unnamed_hosts;
}
