/* Writes and reads posted straight into the send queue of an RC queue pair on mlx5, past the
 * provider. The provider must then never post there. It still polls the completions, but their
 * wr_id is undefined: mlx5_sender_complete gives it. One thread at a time uses a sender. */
#pragma once

#include "rdma/open_port.h"

struct mlx5_sender;

/* Records `unsupported` where no sender can work. */
bool mlx5_sender_check(const struct open_port *nic, struct fault *fault);

/* For a queue pair that has never posted, and that signals only what asks for it. Release the
 * result with free(). */
struct mlx5_sender *mlx5_sender_new(struct ibv_qp *qp, struct fault *fault);

/* As ibv_post_send, for a list of writes, writes with immediate data and reads of one piece each.
 * Returns 0, or ENOMEM with nothing posted. */
int mlx5_sender_post(struct mlx5_sender *sender, const struct ibv_send_wr *list);

/* Says that what follows differs from what went before. The last request must have been
 * signalled. */
void mlx5_sender_forget(struct mlx5_sender *sender);

/* For a caller that has posted one cycle of `length` like requests over and over since
 * mlx5_sender_forget: whether the queue already holds each of them where it is next needed. */
bool mlx5_sender_holds(const struct mlx5_sender *sender, unsigned length);

/* Then this posts the cycle's next `count` requests by giving them new indexes. Inline data stays
 * as it was first copied. */
int mlx5_sender_repeat(struct mlx5_sender *sender, unsigned count);

/* Call it once for each successful completion of the queue pair. Returns its wr_id. */
uint64_t mlx5_sender_complete(struct mlx5_sender *sender);
