/* Building, posting and reaping a lane's work requests. A failure is recorded in the lane's fault.
 */
#pragma once

#include "engine/posting.h"

/* Records the first real error: `wc` may be only one of the flushes that follow it. */
bool work_fail_completion(struct lane *lane, const struct ibv_wc *wc);
bool work_fail_call(struct lane *lane, const char *call, int error);

/* Fills in conn->wrs[position] as one unlinked, unsignalled message of the run's verb and size. */
struct ibv_send_wr *work_build(const struct lane *lane, struct conn *conn, unsigned position);

/* Sets the local and remote address of `wr` from offsets in the buffers, and its lkey and rkey from
 * the slots. */
void work_set_addresses(const struct lane *lane, const struct conn *conn, struct ibv_send_wr *wr,
                        size_t offset, unsigned slot, size_t remote_offset, unsigned remote_slot);

/* Posts the `count` receives that a connection starts with. */
bool work_post_receives(struct lane *lane, struct conn *conn, unsigned count);

/* Posts again the receives that `wcs` consumed. */
bool work_repost(struct lane *lane, const struct ibv_wc *wcs, int count);

/* The entry of `lane->by_qpn` that has this queue pair, or else the empty one for it. Numbers
 * mostly run on, so they need no scrambling. */
static inline struct conn **work_entry_of(const struct lane *lane, uint32_t qpn)
{
    for (uint32_t at = qpn;; at++) {
        struct conn **entry = &lane->by_qpn[at & lane->by_qpn_mask];
        if (!*entry || (*entry)->qp->qp_num == qpn)
            return entry;
    }
}

/* Polls the send CQ of a lane that signals every request. Connections with unsent credits or
 * replies become due. Returns how many completed. */
unsigned work_reap_singles(struct lane *lane);

static inline struct conn *work_receiver_of(const struct lane *lane, const struct ibv_wc *wc)
{
    return lane->by_qpn ? *work_entry_of(lane, wc->qp_num) : lane_conn_of(lane, wc);
}

static inline bool work_post(struct lane *lane, struct conn *conn, struct ibv_send_wr *list,
                             unsigned count)
{
    int error = lane->post(lane, conn, list, count);
    return __builtin_expect(!error, true) || work_fail_call(lane, posting_call(lane), error);
}

/* Returns how many it got, all of them successful; 0 after an error. */
static inline int work_poll(struct lane *lane, const struct queue *queue, struct ibv_wc *wcs,
                            int room)
{
    int count = ibv_poll_cq(queue->cq, room, wcs);
    if (__builtin_expect(count < 0, false))
        return work_fail_call(lane, "ibv_poll_cq", EIO);
    for (int i = 0; i < count && i < room; i++)
        if (__builtin_expect(wcs[i].status != IBV_WC_SUCCESS, false))
            return work_fail_completion(lane, &wcs[i]);
    return count;
}

static inline bool work_has_room(const struct lane *lane, const struct conn *conn)
{
    return conn->counts.posted - conn->counts.completed < lane->send_depth;
}
