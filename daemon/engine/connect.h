/* Connects this host's flows to the peer's: directly, through the connection manager, or by TCP.
 * The active end opens the connection, since on iWARP that end must send first. */
#pragma once

#include "engine/flow.h"
#include "rdma/cm.h"

struct connector {
    struct cm *cm;
    int listener; /* TCP; start it at -1 */
    int port;
};

bool connector_listen(struct connector *connector, const struct flow_context *context,
                      struct fault *fault);

/* `flows` is indexed by enum end. Both hosts call it at the same time. */
bool connector_join(struct connector *connector, const struct flow_context *context,
                    struct flow flows[2], int remote_port, struct fault *fault);

/* After the flows are closed. */
void connector_close(struct connector *connector);
