/* Instant mode: walk each work request and complete it.
 * Nothing is locked: a CQ and its queue pairs must be used by one thread at a time. */
#include "nic.h"

static bool complete(struct qp *qp, struct cq *cq, const struct ibv_send_wr *wr, uint32_t posted)
{
    if (cq->tail - cq->head == (uint32_t)cq->ibv.cqe)
        return false;
    struct cqe *cqe = &cq->ring[cq->tail++ & cq->mask];
    cqe->wc.wr_id = wr->wr_id;
    cqe->wc.status = qp->attr.qp_state == IBV_QPS_RTS ? IBV_WC_SUCCESS : IBV_WC_WR_FLUSH_ERR;
    cqe->wc.opcode = opcode_completion(wr->opcode);
    cqe->qp = qp;
    cqe->frees_up_to = posted;
    cqe->is_receive = false;
    return true;
}

__attribute__((noinline)) static int tell(struct cq *cq, bool overrun, int error)
{
    NIC_LOCK();
    if (overrun)
        cq_report_overrun(cq);
    else
        cq_notify(cq);
    return error;
}

static int instant_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    struct qp *qp = (struct qp *)ibv;
    struct cq *cq = (struct cq *)ibv->send_cq;
    uint32_t posted = qp->sq.posted;
    uint32_t full = qp->sq.freed + qp->attr.cap.max_send_wr;
    uint32_t tail = cq->tail;
    unsigned signal_all = qp->signal_all;
    bool overrun = false;
    for (; wr && posted != full; wr = wr->next) {
        posted++;
        if (__builtin_expect((wr->send_flags | signal_all) & IBV_SEND_SIGNALED, 0))
            overrun |= !complete(qp, cq, wr, posted);
    }
    qp->sq.posted = posted;
    int error = 0;
    if (wr) {
        *bad = wr;
        error = ENOMEM;
    }
    return overrun || (cq->armed && cq->tail != tail) ? tell(cq, overrun, error) : error;
}

static int instant_poll_cq(struct ibv_cq *ibv, int count, struct ibv_wc *wc)
{
    struct cq *cq = (struct cq *)ibv;
    if (cq->overrun)
        return -EOVERFLOW;
    int taken = 0;
    for (; taken < count && cq->head != cq->tail; taken++) {
        const struct cqe *cqe = &cq->ring[cq->head++ & cq->mask];
        if (cqe->is_receive) /* only ever a flush */
            cqe->qp->rq->used--;
        else
            cqe->qp->sq.freed = cqe->frees_up_to;
        wc[taken] = (struct ibv_wc){.wr_id = cqe->wc.wr_id,
                                    .status = cqe->wc.status,
                                    .opcode = cqe->wc.opcode,
                                    .qp_num = cqe->qp->ibv.qp_num};
    }
    return taken;
}

static int instant_req_notify_cq(struct ibv_cq *ibv, int solicited_only)
{
    ((struct cq *)ibv)->armed = !solicited_only;
    return 0;
}

/* Nothing ever arrives, so receives are posted once and are no part of the data path. */
const struct ibv_context_ops instant_ops = {
    .poll_cq = instant_poll_cq,
    .req_notify_cq = instant_req_notify_cq,
    .post_send = instant_post_send,
    .post_recv = op_post_recv,
    .post_srq_recv = op_post_srq_recv,
};
