/* A host's inventory written by hand, for the tests of rails and paths. */
#pragma once

#include "path/peer_routes.h"

#define MADE_UP_PORTS 14
#define MADE_UP_ADDRESSES 16

/* Start it zeroed. Each device has one port. */
struct made_up_host {
    struct inventory inventory;
    struct device devices[MADE_UP_PORTS];
    struct port ports[MADE_UP_PORTS];
    struct port_address addresses[MADE_UP_PORTS][MADE_UP_ADDRESSES];
    int interface_mtu; /* 0 for unknown */
};

/* An active RoCE port with a link-local address and those in `ips` ("192.0.2.1/24 ..."), each as v1
 * and then v2. It has no routes. */
struct port *made_up_roce(struct made_up_host *host, const char *device, const char *ips);

/* An active InfiniBand port; `ip` may be NULL. */
struct port *made_up_infiniband(struct made_up_host *host, const char *device, const char *ip);

/* A route through a gateway. */
void made_up_route(struct port *port, const char *destination);

/* What its kernel would say; see path/peer_routes.h. */
struct peer_routes made_up_answer(const struct made_up_host *host,
                                  const struct peer_routes *question);

/* Assigns the rails under this config text. The caller releases the config. */
const struct config *made_up_configure(struct made_up_host *host, const char *text);
