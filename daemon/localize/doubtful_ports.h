/* Some ports work and reach no other host: an HGX board's bridges to its NVSwitches, or a front-end
 * NIC whose network passes no RDMA. A rail with a dead switch reaches none either, so such a port
 * is left out only if its hardware is also unlike a rail's. That port is "doubtful". No I/O. */
#pragma once

#include "localize/link.h"

enum port_doubt {
    DOUBT_NONE,
    DOUBT_SLOWER, /* Ethernet, beside faster ports whose total rate is also higher */
    DOUBT_BRIDGE, /* on a card with more InfiniBand ports than NICs have */
};

/* `port` is one of `host`'s. A port that [rails] names or that has reached another host is never in
 * doubt, and at least one of a host's ports is not. */
enum port_doubt doubtful_port(const struct port_matrix_host *host, const struct port_facts *port);

/* What pings between the ports on one rail have shown. Zero it, and set `doubt`. */
struct rail_reach {
    enum port_doubt doubt;
    bool reached;       /* something got through */
    unsigned unreached; /* pings of which nothing did, */
    uint32_t common[2]; /* and the ports that were in them all, or PORT_MATRIX_NO_PORT */
};

void doubtful_add_ping(struct rail_reach *reach, const struct link *link);

/* Whether the ports reach no other host, and are not meant to. Slower ports must have failed in
 * `pings` pings. */
bool doubtful_is_no_rail(const struct rail_reach *reach, unsigned pings);
