/* The verbs objects of a lane: CQs, SRQs and queue pairs. */
#pragma once

#include "engine/flow.h"

/* Leaves the queue pairs ready to be connected, with their receives posted. Call queues_close
 * after a failure too. */
bool queues_open(struct flow *flow, struct lane *lane, struct ibv_comp_channel *channel,
                 unsigned access, struct fault *fault);
void queues_close(struct lane *lane);

/* The most host memory that a driver is likely to take for all the queues of one end. */
int64_t queues_bytes(const struct plan *plan, enum end end);
int64_t queues_pair_bytes(int64_t sends, int64_t receives, int64_t inline_bytes); /* for one */

/* Asks for an event from each awaited CQ that has none coming. True when there was such a CQ: it
 * must then be polled again before sleeping. */
bool queues_arm(struct lane *lane);
