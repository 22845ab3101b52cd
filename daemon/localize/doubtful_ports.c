#include "localize/doubtful_ports.h"

#include "host/nvswitch.h"

static bool is_crowded(const struct port_matrix_host *host, const struct port_facts *port)
{
    int on_card = 0;
    for (const struct port_facts *other = host->ports; other < host->ports + host->port_count;
         other++)
        on_card += other->fabric == FABRIC_INFINIBAND && !other->virtual_function &&
                   pci_same_slot(port->pci, other->pci);
    return port->fabric == FABRIC_INFINIBAND && on_card > NVSWITCH_PORTS_OF_OTHER_CARDS;
}

/* The total rate of the host's ports with its link layer and rate. */
static double kind_bits_per_s(const struct port_matrix_host *host, const struct port_facts *port)
{
    int alike = 0;
    for (const struct port_facts *other = host->ports; other < host->ports + host->port_count;
         other++)
        alike += other->bits_per_s == port->bits_per_s && !other->virtual_function &&
                 other->fabric == port->fabric;
    return port->bits_per_s * (alike ? alike : 1);
}

enum port_doubt doubtful_port(const struct port_matrix_host *host, const struct port_facts *port)
{
    if (port->rail_source == RAIL_SOURCE_CONFIG || port->reached || !port->active ||
        port->bits_per_s <= 0)
        return DOUBT_NONE;
    bool crowded = is_crowded(host, port);
    for (const struct port_facts *other = host->ports; other < host->ports + host->port_count;
         other++) {
        if (!other->active || is_crowded(host, other))
            continue;
        if (crowded && other->bits_per_s >= port->bits_per_s)
            return DOUBT_BRIDGE;
        /* An active InfiniBand port is in some fabric, whatever its rate. */
        if (port->fabric != FABRIC_INFINIBAND && other->bits_per_s > port->bits_per_s &&
            kind_bits_per_s(host, other) > kind_bits_per_s(host, port))
            return DOUBT_SLOWER;
    }
    return DOUBT_NONE;
}
