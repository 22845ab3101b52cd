#include "engine/queues.h"

#include <stdlib.h>

#include "base/number.h"
#include "engine/work.h"
#include "rdma/memlock.h"
#include "rdma/mlx5.h"
#include "rdma/release.h"

enum {
    SMALL_QUEUE = 16, /* for credits and round trips */
    /* Inlining saves a DMA read, which always shortens a round trip. In a stream, it pays only
     * while the copy is cheaper than the descriptor. */
    INLINE_FOR_STREAMS = 64,
    INLINE_FOR_MLX5_STREAMS = 28, /* any more doubles a write's room in the send queue */
    INLINE_FOR_TRIPS = 256,
};

/* Soft-RoCE's sizes, which are larger than those of hardware. */
enum {
    SEND_ENTRY_BYTES = 256, /* without its inline data */
    RECEIVE_ENTRY_BYTES = 128,
    COMPLETION_BYTES = 64,
    QUEUE_PAIR_BYTES = 32 * 1024, /* its state, and its queues' headers and last pages */
};

static bool is_source(const struct plan *plan, enum end end)
{
    return end == END_ACTIVE && plan_streams(plan);
}

static unsigned send_depth(const struct plan *plan, enum end end)
{
    return is_source(plan, end) ? plan->depth : SMALL_QUEUE;
}

static unsigned receive_depth(const struct plan *plan, enum end end)
{
    if (!plan_uses_receives(plan))
        return 0;
    /* On RC and SRD a source has at most four credits coming; elsewhere, one for each round. */
    return is_source(plan, end) && !plan_is_lossy(plan) ? SMALL_QUEUE : plan->rx_depth;
}

/* Without `nic`, the most for any device. */
static unsigned wanted_inline(const struct plan *plan, enum end end, const struct open_port *nic)
{
    if (plan->verb->fetches || memory_is_gpu(plan->memory.kind) ||
        (plan_streams(plan) && end == END_PASSIVE))
        return 0;
    if (plan_transport(plan)->datagram && plan->verb->remote_access)
        return 0; /* in SRD's request, the remote address takes that room */
    if (plan->inline_bytes >= 0)
        return (unsigned)plan->inline_bytes;
    unsigned limit = plan_streams(plan) ? INLINE_FOR_STREAMS : INLINE_FOR_TRIPS;
    if (plan_streams(plan) && !plan_transport(plan)->datagram && nic && mlx5_drives(nic))
        limit = INLINE_FOR_MLX5_STREAMS;
    return plan->smallest_size > limit ? 0 : (unsigned)number_min(limit, plan->largest_size);
}

/* Drivers keep a ring's last entry empty, and round its length and its entries up. */
static int64_t ring_bytes(int64_t entries, int64_t entry_bytes)
{
    return number_power_of_two_above(entries + 1) * number_power_of_two_above(entry_bytes);
}

int64_t queues_pair_bytes(int64_t sends, int64_t receives, int64_t inline_bytes)
{
    /* Queue pairs share their CQs, which rounding can at most double. */
    return QUEUE_PAIR_BYTES + ring_bytes(sends, SEND_ENTRY_BYTES + inline_bytes) +
           ring_bytes(receives, RECEIVE_ENTRY_BYTES) + 2 * (sends + receives) * COMPLETION_BYTES;
}

int64_t queues_bytes(const struct plan *plan, enum end end)
{
    return plan->qps * queues_pair_bytes(send_depth(plan, end), receive_depth(plan, end),
                                         wanted_inline(plan, end, NULL));
}

/* Older providers refuse only when the queue is armed. */
static bool fail_without_events(const char *device, struct fault *fault)
{
    fault_set(fault, FAULT_UNSUPPORTED, "%s cannot raise completion events", device);
    return fault_hint(fault, "Set completion to poll.");
}

static bool create_queue(const struct flow *flow, struct queue *queue, unsigned entries,
                         struct ibv_comp_channel *channel, int vector, struct fault *fault)
{
    const struct open_port *nic = flow->context.nic;
    if (flow->context.plan->completion == COMPLETION_POLL)
        channel = NULL;
    queue->cq = ibv_create_cq(nic->context, (int)entries, queue, channel, vector);
    if (!queue->cq && channel && errno == EOPNOTSUPP)
        return fail_without_events(nic->local.device, fault);
    return queue->cq || memlock_fail_call(fault, "ibv_create_cq", errno);
}

/* Requests that fail or are flushed complete even when unsignalled, so the CQs hold them all. */
static bool create_shard(const struct flow *flow, const struct lane *lane, struct shard *shard,
                         unsigned qps, struct ibv_comp_channel *channel, struct fault *fault)
{
    const struct plan *plan = lane->plan;
    int vectors = flow->context.nic->context->num_comp_vectors;
    int vector = vectors > 1 ? (int)(lane->conns->index * plan->threads / plan->qps) % vectors : 0;
    if (plan->completion_vector >= vectors)
        return fault_set(fault, FAULT_UNSUPPORTED,
                         "completion_vector is %d, but %s has only 0 to %d",
                         plan->completion_vector, flow->context.nic->local.device, vectors - 1);
    if (plan->completion_vector >= 0)
        vector = plan->completion_vector;
    unsigned receives = qps * receive_depth(lane->plan, lane->end);
    if (!create_queue(flow, &shard->sends, qps * lane->send_depth, channel, vector, fault) ||
        (receives && !create_queue(flow, &shard->receives, receives, channel, vector, fault)))
        return false;
    if (!plan->srq || lane_is_source(lane))
        return true;
    struct ibv_srq_init_attr attr = {.attr = {.max_wr = receives, .max_sge = 1}};
    shard->srq = ibv_create_srq(flow->context.pd, &attr);
    return shard->srq || memlock_fail_call(fault, "ibv_create_srq", errno);
}

static bool create_pair(struct flow *flow, struct lane *lane, struct conn *conn, unsigned access,
                        struct fault *fault)
{
    const struct shard *shard = conn->shard;
    bool first = conn->index == 0;
    struct ibv_qp_init_attr attr = {
        .send_cq = shard->sends.cq,
        .recv_cq = shard->receives.cq ? shard->receives.cq : shard->sends.cq,
        .srq = shard->srq,
        .cap = {.max_send_wr = lane->send_depth,
                .max_recv_wr =
                    shard->srq ? 0 : (uint32_t)number_max(receive_depth(lane->plan, lane->end), 1),
                .max_send_sge = 1,
                .max_recv_sge = 1,
                .max_inline_data = first ? wanted_inline(lane->plan, lane->end, flow->context.nic)
                                         : flow->inline_bytes},
        .qp_type = plan_transport(lane->plan)->qp_type,
    };
    struct qp_extras extras = {.send_ops = posting_send_ops(lane),
                               .gpu_memory = memory_is_gpu(lane->plan->memory.kind)};
    conn->qp = qp_create_with(flow->context.nic, flow->context.pd, &attr, &extras,
                              first && lane->plan->inline_bytes < 0, fault);
    lane->inline_bytes = flow->inline_bytes = attr.cap.max_inline_data;
    return conn->qp && qp_init(conn->qp, flow->context.nic, access, fault) &&
           work_post_receives(lane, conn, receive_depth(lane->plan, lane->end));
}

static bool index_by_number(struct lane *lane, struct fault *fault)
{
    lane->by_qpn_mask = (unsigned)number_power_of_two_above(2 * (int64_t)lane->conn_count) - 1;
    lane->by_qpn = calloc(lane->by_qpn_mask + (size_t)1, sizeof(struct conn *));
    if (!lane->by_qpn)
        return fault_call(fault, "calloc", ENOMEM);
    for (unsigned i = 0; i < lane->conn_count; i++)
        *work_entry_of(lane, lane->conns[i].qp->qp_num) = &lane->conns[i];
    return true;
}

static unsigned qps_per_shard(const struct flow *flow, const struct lane *lane)
{
    const struct ibv_device_attr *device = &flow->context.nic->device;
    int64_t room =
        lane->plan->srq ? number_min(device->max_cqe, device->max_srq_wr) : device->max_cqe;
    int64_t fitting =
        room / number_max(number_max(lane->send_depth, receive_depth(lane->plan, lane->end)), 1);
    return fitting > 1 ? (unsigned)fitting : 1;
}

bool queues_open(struct flow *flow, struct lane *lane, struct ibv_comp_channel *channel,
                 unsigned access, struct fault *fault)
{
    lane->fault = fault;
    if (!posting_choose(lane, flow->context.nic, fault))
        return false;
    lane->send_depth = send_depth(lane->plan, lane->end);
    unsigned per_shard = qps_per_shard(flow, lane);
    lane->shards = calloc((lane->conn_count + per_shard - 1) / per_shard, sizeof *lane->shards);
    if (!lane->shards)
        return fault_call(fault, "calloc", ENOMEM);
    for (unsigned i = 0; i < lane->conn_count; i++) {
        struct conn *conn = &lane->conns[i];
        conn->shard = &lane->shards[i / per_shard];
        if (i % per_shard == 0) {
            lane->shard_count++;
            unsigned qps = (unsigned)number_min(per_shard, lane->conn_count - i);
            if (!create_shard(flow, lane, conn->shard, qps, channel, fault))
                return false;
        }
        if (!interrupt_check(flow->context.interrupt, fault) ||
            !create_pair(flow, lane, conn, access, fault) || !posting_open(lane, conn, fault))
            return false;
    }
    return !(lane->shards->srq || lane->conns->sender) || index_by_number(lane, fault);
}

void queues_close(struct lane *lane)
{
    for (unsigned i = 0; i < lane->conn_count; i++) {
        if (lane->conns[i].qp)
            RELEASE(ibv_destroy_qp, lane->conns[i].qp);
        free(lane->conns[i].sender);
    }
    for (struct shard *shard = lane->shards; shard < lane->shards + lane->shard_count; shard++) {
        if (shard->srq)
            RELEASE(ibv_destroy_srq, shard->srq);
        if (shard->receives.cq)
            RELEASE(ibv_destroy_cq, shard->receives.cq);
        if (shard->sends.cq)
            RELEASE(ibv_destroy_cq, shard->sends.cq);
    }
    free(lane->shards);
    free(lane->by_qpn);
}

static bool arm_queue(struct lane *lane, struct queue *queue)
{
    if (!queue->cq || queue->armed)
        return false;
    int error = ibv_req_notify_cq(queue->cq, 0);
    if (error == EOPNOTSUPP)
        fail_without_events("the device", lane->fault);
    else if (error)
        work_fail_call(lane, "ibv_req_notify_cq", error);
    queue->armed = true;
    return true;
}

/* A round trip's send has usually been polled before the worker sleeps. Arming its CQ would only
 * cause a needless wake-up at the next send. */
static bool may_await_sends(const struct lane *lane)
{
    const struct counts *counts = &lane->conns->counts;
    return plan_streams(lane->plan) || lane->conn_count > 1 || counts->posted != counts->completed;
}

bool queues_arm(struct lane *lane)
{
    bool armed = false;
    for (unsigned i = 0; i < lane->shard_count; i++) {
        armed |= may_await_sends(lane) && arm_queue(lane, &lane->shards[i].sends);
        armed |= arm_queue(lane, &lane->shards[i].receives);
    }
    return armed;
}
