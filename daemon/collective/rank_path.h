/* The addresses, the partition and the MTU with which two ranks' ports talk. Each rank chooses them
 * as a test would, and both come to the same. */
#pragma once

#include "host/port_list.h"
#include "rdma/open_port.h"
#include "request/request.h"

/* Sets the ends and the settings of `nic`, but for its `pkey_index`. Each list has one port, and
 * `own` may be `theirs`. `leads` is true for one of the two ranks. */
bool rank_path_choose(const struct port_list *own, const struct port_list *theirs, bool leads,
                      const struct request *request, struct open_port *nic, struct fault *fault);

/* Neither rank knows the other's routes, so each takes out of its own port what its routes to
 * `theirs` rule out: an address that does not lead there, and the MTU beyond the route's. True if
 * `own` changed. Blocks. */
bool rank_path_heed_routes(struct port_list *own, const struct port_list *theirs, bool leads,
                           const struct request *request);
