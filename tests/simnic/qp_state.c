/* The queue pair state machine, with the attributes that each transition needs and allows. */
#include "nic.h"

enum {
    TO_INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    TO_RTR = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
    RC_RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    RC_REQUESTER = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
    ACCESS = IBV_QP_ACCESS_FLAGS,
    RNR = IBV_QP_MIN_RNR_TIMER,
    QKEY = IBV_QP_QKEY,
    PKEY = IBV_QP_PKEY_INDEX,
    PSN = IBV_QP_SQ_PSN,
};

static const struct transition {
    enum ibv_qp_state from, to;
    int needed[3], optional[3]; /* RC, UC, UD */
} transitions[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, {TO_INIT | ACCESS, TO_INIT | ACCESS, TO_INIT | QKEY}, {0}},
    {IBV_QPS_INIT, IBV_QPS_INIT, {0}, {TO_INIT | ACCESS, TO_INIT | ACCESS, TO_INIT | QKEY}},
    {IBV_QPS_INIT,
     IBV_QPS_RTR,
     {TO_RTR | RC_RESPONDER, TO_RTR, 0},
     {ACCESS | PKEY, ACCESS | PKEY, QKEY | PKEY}},
    {IBV_QPS_RTR, IBV_QPS_RTS, {PSN | RC_REQUESTER, PSN, PSN}, {ACCESS | RNR, ACCESS, QKEY}},
    {IBV_QPS_RTS, IBV_QPS_RTS, {0}, {ACCESS | RNR, ACCESS, QKEY}},
};

static bool transition_allowed(const struct qp *qp, enum ibv_qp_state to, int mask)
{
    mask &= ~(IBV_QP_STATE | IBV_QP_CUR_STATE);
    if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
        return mask == 0;
    int type = (qp_is_srd(qp) ? IBV_QPT_UD : (int)qp->ibv.qp_type) - IBV_QPT_RC;
    for (size_t i = 0; i < sizeof(transitions) / sizeof(*transitions); i++) {
        const struct transition *step = &transitions[i];
        if (step->from == qp->attr.qp_state && step->to == to)
            return (mask & ~step->optional[type]) == step->needed[type];
    }
    return false;
}

static void merge(struct ibv_qp_attr *into, const struct ibv_qp_attr *from, int mask)
{
#define TAKE(bit, field) (into->field = mask & (bit) ? from->field : into->field)
    TAKE(IBV_QP_STATE, qp_state);
    TAKE(IBV_QP_ACCESS_FLAGS, qp_access_flags);
    TAKE(IBV_QP_PKEY_INDEX, pkey_index);
    TAKE(IBV_QP_PORT, port_num);
    TAKE(IBV_QP_QKEY, qkey);
    TAKE(IBV_QP_AV, ah_attr);
    TAKE(IBV_QP_PATH_MTU, path_mtu);
    TAKE(IBV_QP_TIMEOUT, timeout);
    TAKE(IBV_QP_RETRY_CNT, retry_cnt);
    TAKE(IBV_QP_RNR_RETRY, rnr_retry);
    TAKE(IBV_QP_RQ_PSN, rq_psn);
    TAKE(IBV_QP_SQ_PSN, sq_psn);
    TAKE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
    TAKE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    TAKE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
    TAKE(IBV_QP_DEST_QPN, dest_qp_num);
#undef TAKE
}

static bool in_range(const struct ibv_qp_attr *attr, int mask)
{
    if (mask & IBV_QP_PORT && attr->port_num != 1)
        return false;
    if (mask & IBV_QP_PATH_MTU && (attr->path_mtu < IBV_MTU_256 || attr->path_mtu > IBV_MTU_4096))
        return false;
    return attr->pkey_index < MAX_PKEYS && attr->timeout < 32 && attr->min_rnr_timer < 32 &&
           attr->retry_cnt < 8 && attr->rnr_retry < 8 && attr->dest_qp_num <= PSN_MASK &&
           attr->max_rd_atomic <= here.host->max_rd_atomic &&
           attr->max_dest_rd_atomic <= here.host->max_rd_atomic;
}

void qp_fail(struct qp *qp)
{
    if (qp->attr.qp_state == IBV_QPS_ERR)
        return;
    qp->attr.qp_state = IBV_QPS_ERR;
    requester_stop(qp);
    if (!here.instant)
        send_queue_flush(qp);
    responder_flush(qp);
    if (qp->ibv.srq)
        events_push(&context_of(qp->ibv.context)->async, IBV_EVENT_QP_LAST_WQE_REACHED, qp);
}

void qp_reset(struct qp *qp)
{
    requester_stop(qp);
    cq_purge((struct cq *)qp->ibv.send_cq, qp);
    cq_purge((struct cq *)qp->ibv.recv_cq, qp);
    qp->rq->used -= qp->responder.has_receive;
    qp->responder = (struct responder){0};
    qp->own_rq.used = qp->own_rq.waiting = 0;
    qp->sq.posted = qp->sq.freed = qp->sq.completed = qp->sq.next = qp->sq.shuffled = 0;
    qp->attr = (struct ibv_qp_attr){.qp_state = IBV_QPS_RESET, .cap = qp->attr.cap};
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    if (device_call(qp->context, CALL_ibv_modify_qp))
        return errno;
    NIC_LOCK();
    struct qp *own = (struct qp *)qp;
    struct ibv_qp_attr next = own->attr;
    merge(&next, attr, attr_mask);
    if (!transition_allowed(own, next.qp_state, attr_mask) || !in_range(&next, attr_mask))
        return nic_error(EINVAL);
    if (qp_is_srd(own) && next.qp_state == IBV_QPS_RTS)
        srd_fix_attributes(&next);
    uint32_t label = address_label_of_connection(qp->qp_num, next.dest_qp_num);
    if (attr_mask & IBV_QP_AV &&
        nic_error(address_resolve(own->port, &next.ah_attr, label, &own->route)))
        return errno;
    if (attr_mask & IBV_QP_RQ_PSN)
        own->responder.psn = next.rq_psn & PSN_MASK;
    if (next.qp_state == IBV_QPS_RESET)
        qp_reset(own);
    else if (next.qp_state == IBV_QPS_ERR)
        qp_fail(own);
    else
        own->attr = next;
    qp->state = next.qp_state;
    engine_settle();
    return 0;
}
