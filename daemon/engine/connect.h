/* Joins this host's flows to the peer's: directly, through the connection manager, or by TCP. The
 * active end dials, since on iWARP the dialler must send first. */
#pragma once

#include "engine/flow.h"
#include "rdma/cm.h"

struct joiner {
    struct cm *cm;
    int listener; /* TCP; start it at -1 */
    int port;
};

bool joiner_listen(struct joiner *joiner, const struct flow_context *context, struct fault *fault);

/* `flows` is indexed by enum end. Both hosts call it at the same time. */
bool joiner_join(struct joiner *joiner, const struct flow_context *context, struct flow flows[2],
                 int remote_port, struct fault *fault);

/* After the flows are closed. */
void joiner_close(struct joiner *joiner);
