/* How a lane's requests reach the device. They are always built as lists of ibv_send_wr, and
 * `lane->post` hands a list over in the way that the test asked for. */
#pragma once

#include "engine/lane.h"

/* What `auto` stands for on this device. Refuses a way that it cannot have. */
bool posting_choose(const struct plan *plan, const struct open_port *nic, enum posting *chosen,
                    struct fault *fault);

/* The send_ops_flags that the lane's queue pairs must be made with; 0 for ibv_post_send. */
uint64_t posting_send_ops(const struct lane *lane);

/* At the start of a run: sets `lane->post`. */
void posting_arm(struct lane *lane);

/* The call to name when `lane->post` has failed. */
const char *posting_call(const struct lane *lane);
