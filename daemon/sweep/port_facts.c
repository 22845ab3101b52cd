#include "sweep/port_facts.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct port_facts port_facts_of(const struct port *port)
{
    struct port_facts facts = {
        .number = port->number,
        .fabric = port->fabric,
        .rail_source = port->rail_source,
        .order = port->rail_index,
        .active = port->state == IBV_PORT_ACTIVE,
        .virtual_function = port->virtual_function,
        .reached = port->reached,
        .bits_per_s = (double)port->link_bits_per_s,
        .usable_bits_per_s = port->usable_bits_per_s,
        .pcie_bits_per_s = fmin(port->pcie_bits_per_s, (double)port->link_bits_per_s),
        .mtu = port->mtu,
        .bond_members = port->bond_members,
        .flaps = port->flaps,
        .port_guid = port->port_guid,
        .lid = port->lid,
        .routed_gid = port->routed_gid,
        .routed_gid_index = port->routed_gid_index,
        .neighbour = port->neighbour,
        .datagrams_ignore_labels = port->datagrams_ignore_labels,
    };
    text_copy(facts.netdev, sizeof facts.netdev, port->netdev);
    text_copy(facts.base_netdev, sizeof facts.base_netdev, port->base_netdev);
    text_copy(facts.device, sizeof facts.device, port->device);
    text_copy(facts.pci, sizeof facts.pci, port->pci);
    text_copy(facts.rail, sizeof facts.rail, port->rail);
    text_copy(facts.saturated, sizeof facts.saturated, port->saturated);
    return facts;
}

bool port_facts_read(const json_t *json, struct port_matrix_host *host)
{
    struct port_list list;
    bool valid = port_list_from_json(json, &list);
    size_t count = MIN(list.port_count, PORT_MATRIX_MAX_RAILS);
    struct port_facts *ports = valid ? calloc(count + 1, sizeof *ports) : NULL;
    for (size_t i = 0; ports && i < count; i++)
        ports[i] = port_facts_of(&list.ports[i]);
    bool whole = !list.awaits_device;
    port_list_clear(&list);
    if (!ports)
        return false;
    host->ports = ports;
    host->port_count = count;
    host->answered = whole;
    return true;
}

struct place port_facts_place(const struct port_facts *facts, const struct topology *topology,
                              const char *host, const char *own_name, const char *rail)
{
    struct topology_port port = {
        .hosts = {host, own_name},
        .device = facts->device,
        .number = facts->number,
        .netdev = facts->base_netdev,
        .pci = facts->pci,
        .rail = rail,
        .port_guid = facts->port_guid,
        .lid = facts->lid,
    };
    return place_find(topology, &port, &facts->neighbour);
}
