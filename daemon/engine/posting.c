#include "engine/posting.h"

#include "rdma/mlx5.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Other providers' ibv_wr_* calls are missing, or newer and less used than their ibv_post_send. */
bool posting_choose(struct lane *lane, const struct open_port *nic, struct fault *fault)
{
    const struct plan *plan = lane->plan;
    enum posting *chosen = &lane->posts_by;
    *chosen = plan->posting;
    if (*chosen == POSTING_DIRECT && lane_is_source(lane))
        return mlx5_sender_check(nic, fault);
    if (*chosen == POSTING_POST_SEND || *chosen == POSTING_WR)
        return true;
    *chosen = mlx5_drives(nic) || plan_needs_wr_calls(plan) ? POSTING_WR : POSTING_POST_SEND;
    return true;
}

/* Whether some of an active end's messages, or an echo's, carry their number as immediate data. */
static bool numbers_messages(const struct plan *plan)
{
    return plan->verify || (plan_is_lossy(plan) && plan_uses_receives(plan));
}

/* A device refuses a queue pair that names a verb which it lacks, and mlx5 sizes its send queue for
 * the largest that is named. So these are no more than the lane posts. */
uint64_t posting_send_ops(const struct lane *lane)
{
    static const uint64_t flags[] = {
        [IBV_WR_RDMA_WRITE] = IBV_QP_EX_WITH_RDMA_WRITE,
        [IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
        [IBV_WR_SEND] = IBV_QP_EX_WITH_SEND,
        [IBV_WR_SEND_WITH_IMM] = IBV_QP_EX_WITH_SEND_WITH_IMM,
        [IBV_WR_RDMA_READ] = IBV_QP_EX_WITH_RDMA_READ,
        [IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP,
        [IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
    };
    const struct plan *plan = lane->plan;
    if (lane->posts_by == POSTING_POST_SEND)
        return 0;
    if (plan_streams(plan) && lane->end == END_PASSIVE)
        return IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM; /* credits */
    return flags[plan->verb->opcode] |
           (numbers_messages(plan) ? flags[plan->verb->numbered_opcode] : 0);
}

static int post_send(const struct lane *lane, struct conn *conn, struct ibv_send_wr *wr,
                     unsigned count)
{
    (void)lane, (void)count;
    struct ibv_send_wr *bad;
    return ibv_post_send(conn->qp, wr, &bad);
}

static void begin_request(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
    qp->wr_id = wr->wr_id;
    qp->wr_flags = wr->send_flags;
    switch (wr->opcode) {
    case IBV_WR_RDMA_WRITE:
        ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
        break;
    case IBV_WR_RDMA_WRITE_WITH_IMM:
        ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
        break;
    case IBV_WR_RDMA_READ:
        ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
        break;
    case IBV_WR_SEND_WITH_IMM:
        ibv_wr_send_imm(qp, wr->imm_data);
        break;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
                                wr->wr.atomic.compare_add);
        break;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
        ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
                              wr->wr.atomic.compare_add, wr->wr.atomic.swap);
        break;
    default:
        ibv_wr_send(qp);
    }
}

ALWAYS_INLINE void set_data(struct ibv_qp_ex *qp, const struct ibv_sge *sge, bool inlined)
{
    if (inlined)
        ibv_wr_set_inline_data(qp, (void *)(uintptr_t)sge->addr, sge->length);
    else
        ibv_wr_set_sge(qp, sge->lkey, sge->addr, sge->length);
}

static int post_any(const struct lane *lane, struct conn *conn, struct ibv_send_wr *wr,
                    unsigned count)
{
    (void)lane, (void)count;
    struct ibv_qp_ex *qp = conn->qp_ex;
    ibv_wr_start(qp);
    for (; wr; wr = wr->next) {
        begin_request(qp, wr);
        if (conn->ah)
            ibv_wr_set_ud_addr(qp, conn->ah, conn->remote_qpn, QP_UD_KEY);
        if (wr->num_sge)
            set_data(qp, wr->sg_list, wr->send_flags & IBV_SEND_INLINE);
        else
            ibv_wr_set_sge_list(qp, 0, wr->sg_list);
    }
    return ibv_wr_complete(qp);
}

ALWAYS_INLINE void add_alike(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_address,
                             struct ibv_sge sge, const bool reads, const bool inlined)
{
    if (reads)
        ibv_wr_rdma_read(qp, rkey, remote_address);
    else
        ibv_wr_rdma_write(qp, rkey, remote_address);
    set_data(qp, &sge, inlined);
}

/* For plain writes or reads on a connection, under one pair of keys. The requests and their SGEs
 * lie in arrays, and differ only in their offset, which is the same in both hosts' buffers. */
ALWAYS_INLINE int post_alike(const struct lane *lane, struct conn *conn, struct ibv_send_wr *wr,
                             unsigned count, const bool reads, const bool inlined)
{
    if (lane->batching.signal_every < lane->batching.batch) /* not only the last is signalled */
        return post_any(lane, conn, wr, count);
    struct ibv_qp_ex *qp = conn->qp_ex;
    uint32_t rkey = wr->wr.rdma.rkey;
    struct ibv_sge sge = *wr->sg_list;
    uint64_t distance = sge.addr - wr->wr.rdma.remote_addr;
    ibv_wr_start(qp);
    qp->wr_flags = wr->send_flags;
    for (const struct ibv_sge *next = wr->sg_list, *last = next + count - 1; next < last; next++) {
        sge.addr = next->addr;
        add_alike(qp, rkey, sge.addr - distance, sge, reads, inlined);
    }
    wr += count - 1;
    qp->wr_id = wr->wr_id;
    qp->wr_flags = wr->send_flags;
    add_alike(qp, rkey, wr->wr.rdma.remote_addr, *wr->sg_list, reads, inlined);
    return ibv_wr_complete(qp);
}

static int post_writes(const struct lane *lane, struct conn *conn, struct ibv_send_wr *wr,
                       unsigned count)
{
    return post_alike(lane, conn, wr, count, false, false);
}

static int post_inline_writes(const struct lane *lane, struct conn *conn, struct ibv_send_wr *wr,
                              unsigned count)
{
    return post_alike(lane, conn, wr, count, false, true);
}

static int post_reads(const struct lane *lane, struct conn *conn, struct ibv_send_wr *wr,
                      unsigned count)
{
    return post_alike(lane, conn, wr, count, true, false);
}

bool posting_open(const struct lane *lane, struct conn *conn, struct fault *fault)
{
    return lane->posts_by != POSTING_DIRECT || (conn->sender = mlx5_sender_new(conn->qp, fault));
}

/* The list is one batch of the connection's round. */
static int post_directly(const struct lane *lane, struct conn *conn, struct ibv_send_wr *wr,
                         unsigned count)
{
    return mlx5_sender_holds(conn->sender, lane->batching.round)
               ? mlx5_sender_repeat(conn->sender, count)
               : mlx5_sender_post(conn->sender, wr);
}

void posting_arm(struct lane *lane)
{
    uint64_t ops = posting_send_ops(lane);
    bool alike = !plan_transport(lane->plan)->datagram && !lane->plan->mr_per_buffer;
    if (!ops)
        lane->post = post_send;
    else if (lane->posts_by == POSTING_DIRECT)
        lane->post = post_directly;
    else if (alike && ops == IBV_QP_EX_WITH_RDMA_WRITE)
        lane->post = lane->run.size <= lane->inline_bytes ? post_inline_writes : post_writes;
    else if (alike && ops == IBV_QP_EX_WITH_RDMA_READ)
        lane->post = post_reads;
    else
        lane->post = post_any;
}

const char *posting_call(const struct lane *lane)
{
    static const char *const calls[] = {[POSTING_POST_SEND] = "ibv_post_send",
                                        [POSTING_WR] = "ibv_wr_complete",
                                        [POSTING_DIRECT] = "posting directly"};
    return calls[lane->posts_by];
}
