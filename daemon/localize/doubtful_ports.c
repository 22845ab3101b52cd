#include "localize/doubtful_ports.h"

#include <string.h>

#include "rdma/nvswitch.h"

static bool is_infiniband(const struct port_facts *port)
{
    return strcmp(port->link_layer, inventory_fabric_name(FABRIC_INFINIBAND)) == 0;
}

static bool is_crowded(const struct roster_host *host, const struct port_facts *port)
{
    int on_card = 0;
    for (size_t i = 0; i < host->port_count; i++)
        on_card += is_infiniband(&host->ports[i]) && pci_same_slot(port->pci, host->ports[i].pci);
    return is_infiniband(port) && on_card > NVSWITCH_PORTS_OF_OTHER_CARDS;
}

enum port_doubt doubtful_port(const struct roster_host *host, const struct port_facts *port)
{
    if (port->origin == RAIL_BY_CONFIG || !port->active || port->bits_per_s <= 0)
        return DOUBT_NONE;
    bool crowded = is_crowded(host, port);
    for (const struct port_facts *other = host->ports; other < host->ports + host->port_count;
         other++) {
        if (!other->active || other->bits_per_s < port->bits_per_s)
            continue;
        /* A NIC with virtual functions is crowded too, but then it is the host's best. */
        if (crowded && (other->bits_per_s > port->bits_per_s || !is_crowded(host, other)))
            return DOUBT_BRIDGE;
        if (other->bits_per_s > port->bits_per_s)
            return DOUBT_SLOWER;
    }
    return DOUBT_NONE;
}
