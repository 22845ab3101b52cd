#include "localize/doubtful_ports.h"

#include <string.h>

#include "host/nvswitch.h"

static bool is_infiniband(const struct port_facts *port)
{
    return strcmp(port->link_layer, port_fabric_name(FABRIC_INFINIBAND)) == 0;
}

static bool is_crowded(const struct port_matrix_host *host, const struct port_facts *port)
{
    int on_card = 0;
    for (const struct port_facts *other = host->ports; other < host->ports + host->port_count;
         other++)
        on_card += is_infiniband(other) && !other->virtual_function &&
                   pci_same_slot(port->pci, other->pci);
    return is_infiniband(port) && on_card > NVSWITCH_PORTS_OF_OTHER_CARDS;
}

/* Of all the host's ports with its link layer and rate. */
static double kind_bits_per_s(const struct port_matrix_host *host, const struct port_facts *port)
{
    int alike = 0;
    for (const struct port_facts *other = host->ports; other < host->ports + host->port_count;
         other++)
        alike += other->bits_per_s == port->bits_per_s && !other->virtual_function &&
                 strcmp(other->link_layer, port->link_layer) == 0;
    return port->bits_per_s * (alike ? alike : 1);
}

enum port_doubt doubtful_port(const struct port_matrix_host *host, const struct port_facts *port)
{
    if (port->origin == RAIL_BY_CONFIG || port->reached || !port->active || port->bits_per_s <= 0)
        return DOUBT_NONE;
    bool crowded = is_crowded(host, port);
    for (const struct port_facts *other = host->ports; other < host->ports + host->port_count;
         other++) {
        if (!other->active || is_crowded(host, other))
            continue;
        if (crowded && other->bits_per_s >= port->bits_per_s)
            return DOUBT_BRIDGE;
        /* An active InfiniBand port is in some fabric, whatever its rate. */
        if (!is_infiniband(port) && other->bits_per_s > port->bits_per_s &&
            kind_bits_per_s(host, other) > kind_bits_per_s(host, port))
            return DOUBT_SLOWER;
    }
    return DOUBT_NONE;
}
