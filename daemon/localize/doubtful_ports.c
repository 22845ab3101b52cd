#include "localize/doubtful_ports.h"

#include "rdma/pci.h"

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

void doubtful_add_ping(struct rail_reach *reach, const struct link *link)
{
    bool failed = link->verdict == VERDICT_FAIL;
    if (!failed ||
        (link->reason != FAULT_RDMA_PATH_BLOCKED && link->reason != FAULT_NO_COMMON_NETWORK)) {
        /* After an error of one end, nothing was sent. */
        reach->reached |= link->verdict == VERDICT_PASS || (failed && link->culprits == 3);
        return;
    }
    for (int end = 0; end < 2; end++) {
        if (!reach->unreached)
            reach->common[end] = link->ends[end];
        else if (reach->common[end] != link->ends[0] && reach->common[end] != link->ends[1])
            reach->common[end] = PORT_MATRIX_NO_PORT;
    }
    reach->unreached++;
}

/* No one bad port may account for the failures. For a likely NVSwitch bridge, it is enough that the
 * only pair that gave a result failed. */
bool doubtful_is_no_rail(const struct rail_reach *reach, unsigned pings)
{
    int common =
        (reach->common[0] != PORT_MATRIX_NO_PORT) + (reach->common[1] != PORT_MATRIX_NO_PORT);
    if (reach->doubt == DOUBT_NONE || reach->reached || reach->unreached == 0)
        return false;
    return reach->doubt == DOUBT_BRIDGE ? common != 1 : common == 0 && reach->unreached >= pings;
}
