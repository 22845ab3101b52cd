/* How a lane's requests reach the device. They are always built as lists of ibv_send_wr, and
 * `lane->post` hands a list over in the way that the test asked for. */
#pragma once

#include "engine/lane.h"
#include "rdma/mlx5_sender.h"

/* Sets `lane->posts_by`, and refuses a way that the device cannot have. */
bool posting_choose(struct lane *lane, const struct open_port *nic, struct fault *fault);

/* The send_ops_flags that the lane's queue pairs must be made with; 0 for ibv_post_send. */
uint64_t posting_send_ops(const struct lane *lane);

/* Once a connection has its queue pair. */
bool posting_open(const struct lane *lane, struct conn *conn, struct fault *fault);

/* A source calls this, between two rounds, whenever the next will differ from the last. */
static inline void posting_note_change(const struct conn *conn)
{
    if (conn->sender)
        mlx5_sender_forget(conn->sender);
}

/* At the start of a run: sets `lane->post`. */
void posting_arm(struct lane *lane);

/* The call to name when `lane->post` has failed. */
const char *posting_call(const struct lane *lane);
