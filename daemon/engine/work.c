#include "engine/work.h"

static bool find_real_error(const struct queue *queue, struct ibv_wc *found)
{
    while (queue->cq && ibv_poll_cq(queue->cq, 1, found) == 1)
        if (found->status != IBV_WC_SUCCESS && found->status != IBV_WC_WR_FLUSH_ERR)
            return true;
    return false;
}

static void record_real_error(struct lane *lane)
{
    struct ibv_wc wc;
    for (unsigned i = 0; i < lane->shard_count; i++)
        if (find_real_error(&lane->shards[i].sends, &wc) ||
            find_real_error(&lane->shards[i].receives, &wc))
            qp_fail_completion(&wc, lane->fault);
}

bool work_fail_completion(struct lane *lane, const struct ibv_wc *wc)
{
    if (wc->status == IBV_WC_WR_FLUSH_ERR)
        record_real_error(lane);
    return qp_fail_completion(wc, lane->fault);
}

bool work_fail_call(struct lane *lane, const char *call, int error)
{
    record_real_error(lane);
    return fault_call(lane->fault, call, error);
}

struct ibv_send_wr *work_build(const struct lane *lane, struct conn *conn, unsigned position)
{
    const struct plan *plan = lane->plan;
    struct ibv_send_wr *wr = &conn->wrs[position];
    conn->sges[position].length = lane->run.size;
    *wr = (struct ibv_send_wr){
        .wr_id = lane_wr_id(lane, conn, 1),
        .sg_list = &conn->sges[position],
        .num_sge = 1,
        .opcode = plan->verb->opcode,
        .send_flags = lane->run.size <= lane->inline_bytes ? IBV_SEND_INLINE : 0,
    };
    if (plan_transport(plan)->datagram) {
        wr->wr.ud.ah = conn->ah = lane->ahs[plan_label_of(plan, conn->index)];
        wr->wr.ud.remote_qpn = conn->remote_qpn = lane->remote->qpns[conn->index];
        wr->wr.ud.remote_qkey = QP_UD_KEY;
    } else if (plan->verb->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        wr->wr.atomic.compare_add = 1;
    }
    return wr;
}

void work_set_addresses(const struct lane *lane, const struct conn *conn, struct ibv_send_wr *wr,
                        size_t offset, unsigned slot, size_t remote_offset, unsigned remote_slot)
{
    const struct buffers *buffers = lane->buffers;
    const struct flow_address *remote = lane->remote;
    wr->sg_list->addr = (uintptr_t)(buffers->base + offset);
    wr->sg_list->lkey = buffers->mrs[buffers_key_index(buffers, conn->index, slot)]->lkey;
    if (lane->plan->verb->atomic) { /* always the same word, so that its value counts them */
        wr->wr.atomic.remote_addr = remote->base + conn->region;
        wr->wr.atomic.rkey = remote->rkeys[buffers_key_index(buffers, conn->index, 0)];
    } else if (lane->plan->verb->remote_access) {
        wr->wr.rdma.remote_addr = remote->base + remote_offset;
        wr->wr.rdma.rkey = remote->rkeys[buffers_key_index(buffers, conn->index, remote_slot)];
    }
}

/* Receives on their way to one queue, so that they share a doorbell. */
struct receives {
    struct conn *conn;
    int count;
    struct ibv_recv_wr wrs[LANE_POLL_BATCH];
    struct ibv_sge sges[LANE_POLL_BATCH];
};

static bool flush_receives(struct lane *lane, struct receives *list)
{
    if (!list->count)
        return true;
    struct ibv_recv_wr *bad;
    struct ibv_srq *srq = list->conn->shard->srq;
    list->wrs[list->count - 1].next = NULL;
    list->count = 0;
    int error = srq ? ibv_post_srq_recv(srq, list->wrs, &bad)
                    : ibv_post_recv(list->conn->qp, list->wrs, &bad);
    return !error || work_fail_call(lane, srq ? "ibv_post_srq_recv" : "ibv_post_recv", error);
}

static inline bool add_receive(struct lane *lane, struct receives *list, struct conn *conn,
                               unsigned slot)
{
    if ((conn != list->conn || list->count == LANE_POLL_BATCH) && !flush_receives(lane, list))
        return false;
    const struct buffers *buffers = lane->buffers;
    uint32_t header = plan_transport(lane->plan)->header_bytes;
    int at = list->count++;
    list->conn = conn;
    list->sges[at] = (struct ibv_sge){
        .addr = (uintptr_t)lane_payload(lane, conn, slot) - header,
        .length = header + lane->plan->largest_size,
        .lkey = buffers->mrs[buffers_key_index(buffers, conn->index, slot)]->lkey,
    };
    list->wrs[at] =
        (struct ibv_recv_wr){lane_wr_id(lane, conn, slot), &list->wrs[at + 1], &list->sges[at], 1};
    return true;
}

bool work_post_receives(struct lane *lane, struct conn *conn, unsigned count)
{
    struct receives list;
    list.conn = conn;
    list.count = 0;
    for (unsigned i = 0; i < count; i++) {
        unsigned slot = plan_streams(lane->plan) ? i & (lane->buffers->slots - 1) : SLOT_INBOX;
        if (!add_receive(lane, &list, conn, slot))
            return false;
    }
    return flush_receives(lane, &list);
}

bool work_repost(struct lane *lane, const struct ibv_wc *wcs, int count)
{
    struct receives list;
    list.conn = lane->conns;
    list.count = 0;
    for (int i = 0; i < count; i++)
        if (!add_receive(lane, &list, lane_conn_of(lane, &wcs[i]), (uint32_t)wcs[i].wr_id))
            return false;
    return flush_receives(lane, &list);
}

unsigned work_reap_singles(struct lane *lane)
{
    struct ibv_wc wcs[LANE_POLL_BATCH];
    unsigned total = 0;
    for (unsigned shard = 0; shard < lane->shard_count; shard++) {
        int count = work_poll(lane, &lane->shards[shard].sends, wcs, LANE_POLL_BATCH);
        for (int i = 0; i < count; i++) {
            struct conn *conn = lane_conn_of(lane, &wcs[i]);
            conn->counts.completed++;
            if (conn->owed)
                lane_make_due(lane, conn);
        }
        total += (unsigned)count;
    }
    lane->counts.completed += total;
    return total;
}
