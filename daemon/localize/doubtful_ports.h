/* Some ports work and reach no other host: an HGX board's bridges to its NVSwitches, or a front-end
 * NIC whose network passes no RDMA. A rail with a dead switch looks the same from the traffic, so
 * only a port that is also unlike a rail is ever taken for none. No I/O. */
#pragma once

#include "base/fault.h"
#include "localize/port_matrix.h"

enum port_doubt {
    DOUBT_NONE,
    DOUBT_SLOWER, /* Ethernet, beside faster ports that also carry more in all */
    DOUBT_BRIDGE, /* on a card with more InfiniBand ports than NICs have */
};

/* `port` is one of `host`'s. A port that [rails] names or that has reached another host is never in
 * doubt, nor are all of a host's. */
enum port_doubt doubtful_port(const struct port_matrix_host *host, const struct port_facts *port);

/* Whether a test that ends so got nothing through. */
static inline bool fault_means_unreached(enum fault_code code)
{
    return code == FAULT_RDMA_PATH_BLOCKED || code == FAULT_NO_COMMON_NETWORK;
}
