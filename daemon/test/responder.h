/* The tests that peers start here. Each holds a side on a lease, which the initiator's calls renew,
 * and keeps the initiator's document under the same id. */
#pragma once

#include "peer/peers.h"

/* The peer method; `tests` is a struct tests. */
peer_method_fn responder_serve;
