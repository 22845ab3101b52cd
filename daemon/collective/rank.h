/* One host's part in a collective: a rank on each of its ports, each with a thread of its own. It
 * counts as one live test. Main thread only, and nothing here blocks. */
#pragma once

#include "collective/messages.h"
#include "test/tests.h"

struct ranks;

/* Of the request it uses size_bytes (each an S), iterations or duration_s, warmup_s, mtu,
 * ack_timeout_exponent, service_level, pkey, traffic_class, flow_label, memory, completion,
 * if_in_use, stall_timeout_s, and the local side's gid_index and cpus. `request` and `holder`,
 * which the port queue shows, are copied. `changed` is called whenever the status has, but never
 * from within one of these functions; it may call any of them. NULL and a fault when the daemon is
 * full or stopping. */
struct ranks *ranks_new(struct tests *tests, enum collective_kind kind,
                        const struct request *request, const char *holder,
                        void (*changed)(void *arg), void *arg, struct fault *fault);

/* Takes what `order` holds, which must be as codec_read makes it, and leaves it zeroed. The last
 * order must be done, unless it is `await_ports`. The status may be done when this returns. */
void ranks_order(struct ranks *ranks, struct rank_order *order);

/* Cuts the step in hand short. The status is then soon done, with `cancelled` for each port that
 * had not finished, and with the sizes so far. Queue pairs stay, and answer their peers. */
void ranks_stop(struct ranks *ranks);

/* Lent until the next call or event. A port's status is filled in as soon as that port has finished
 * the step, so a fault shows before `done`. */
const struct rank_status *ranks_status(struct ranks *ranks);

/* At any time. `changed` is not called again. The threads destroy what they hold, and then the
 * ports are released. Takes NULL. */
void ranks_free(struct ranks *ranks);
