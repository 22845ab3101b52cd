/* Payload checks. `message` counts a connection's messages from 0, across sizes. A mismatch is
 * recorded as data_corrupt in the lane's fault. */
#pragma once

#include "engine/lane.h"

/* Gives `wr` the payload, or the operands, of that message. */
void verify_prepare(const struct lane *lane, const struct conn *conn, struct ibv_send_wr *wr,
                    unsigned slot, uint64_t message);

/* Checks what a message left at `payload`: its own bytes, or those that it fetched. */
bool verify_check(struct lane *lane, const struct conn *conn, const char *payload,
                  uint64_t message);

/* Fills a passive end with what reads must find there. */
void verify_fill_targets(const struct plan *plan, const struct buffers *buffers);
