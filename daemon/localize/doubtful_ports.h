/* Some ports work and reach no other host: an HGX board's bridges to its NVSwitches, or a front-end
 * NIC whose network passes no RDMA. A rail with a dead switch reaches none either, so such a port
 * is left out only if its hardware is also unlike a rail's. That port is "doubtful". No I/O. */
#pragma once

#include "base/fault.h"
#include "localize/port_matrix.h"

enum port_doubt {
    DOUBT_NONE,
    DOUBT_SLOWER, /* Ethernet, beside faster ports whose total rate is also higher */
    DOUBT_BRIDGE, /* on a card with more InfiniBand ports than NICs have */
};

/* `port` is one of `host`'s. A port that [rails] names or that has reached another host is never in
 * doubt, and at least one of a host's ports is not. */
enum port_doubt doubtful_port(const struct port_matrix_host *host, const struct port_facts *port);

/* Whether a test that ends so got nothing through. */
static inline bool fault_means_unreached(enum fault_code code)
{
    return code == FAULT_RDMA_PATH_BLOCKED || code == FAULT_NO_COMMON_NETWORK;
}
