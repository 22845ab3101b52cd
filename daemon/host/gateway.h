/* The router that an Ethernet port sends through, which on a routed fabric is its leaf. */
#pragma once

#include "host/port.h"
#include "rdma/routes.h"

/* Takes the route's gateway for the port's, if it stands better for its leaf. No I/O. */
void gateway_consider(struct port *port, const struct kernel_route *route);

/* Fills in the gateway's part of the port's `neighbour`, and its `routed_gid` and `netdev`. False
 * when only the gateway's MAC address tells the leaf, and the kernel lacks it. Blocks. */
bool gateway_describe(struct port *port);

/* Has the kernel look for the gateway's MAC address, which it does only once something is sent. */
void gateway_solicit(const struct port *port);
