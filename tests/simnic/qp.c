/* Creating, finding and destroying queue pairs. */
#include "nic.h"

enum {
    BUCKETS = 512,
    FIRST_QPN = 2 /* 0 and 1 are the management queue pairs */
};

static LIST_HEAD(, qp) table[BUCKETS];
static uint32_t qps_on_port[MAX_PORTS];

struct qp *qp_find(uint32_t qpn)
{
    struct qp *qp;
    LIST_FOREACH (qp, &table[qpn % BUCKETS], entry)
        if (qp->ibv.qp_num == qpn)
            break;
    return qp;
}

void qp_for_each(void (*visit)(struct qp *qp, void *argument), void *argument)
{
    for (unsigned bucket = 0; bucket < BUCKETS; bucket++) {
        struct qp *qp;
        LIST_FOREACH (qp, &table[bucket], entry)
            visit(qp, argument);
    }
}

static uint32_t unused_qpn(void)
{
    static uint32_t turn;
    for (;;) {
        uint32_t qpn = here.process << QPN_PROCESS_SHIFT | turn++ % (1U << QPN_PROCESS_SHIFT);
        if (qpn >= FIRST_QPN && qpn != PSN_MASK && !qp_find(qpn))
            return qpn;
    }
}

static int check_request(const struct ibv_pd *pd, const struct ibv_qp_init_attr *init)
{
    bool connected = init->qp_type == IBV_QPT_RC || init->qp_type == IBV_QPT_UC;
    bool efa = port_is_efa(context_of(pd->context)->port);
    if (init->qp_type != IBV_QPT_UD && !(efa ? init->qp_type == IBV_QPT_DRIVER : connected))
        return EOPNOTSUPP;
    if (!init->send_cq || !init->recv_cq || init->send_cq->context != pd->context ||
        init->recv_cq->context != pd->context || (init->srq && init->qp_type == IBV_QPT_UC))
        return EINVAL;
    if (init->cap.max_send_wr > here.host->max_qp_wr || init->cap.max_send_sge > MAX_SGE ||
        init->cap.max_inline_data > here.host->max_inline)
        return EINVAL;
    return qps_on_port[ibv_get_device_index(pd->context->device)] < here.host->max_qp ? 0 : ENOMEM;
}

static int make_queues(struct qp *qp)
{
    const struct ibv_qp_cap *cap = &qp->attr.cap;
    size_t slots = 1;
    while (!here.instant && slots < cap->max_send_wr)
        slots *= 2;
    size_t tail = MAX(cap->max_send_sge * sizeof(struct ibv_sge), cap->max_inline_data);
    qp->sq.mask = (uint32_t)slots - 1;
    qp->sq.stride = sizeof(struct wqe) + roundup(tail, sizeof(uint64_t));
    qp->sq.ring = malloc(slots * qp->sq.stride);
    if (!qp->sq.ring)
        return ENOMEM;
    qp->rq = qp->ibv.srq ? &((struct srq *)qp->ibv.srq)->queue : &qp->own_rq;
    return qp->ibv.srq
               ? 0
               : receive_queue_init(qp->rq, qp->ibv.pd, cap->max_recv_wr, cap->max_recv_sge);
}

static void count_use(const struct ibv_qp *qp, int change)
{
    ((struct pd *)qp->pd)->users += change;
    ((struct cq *)qp->send_cq)->users += change;
    ((struct cq *)qp->recv_cq)->users += change;
    if (qp->srq)
        ((struct srq *)qp->srq)->users += change;
    qps_on_port[ibv_get_device_index(qp->context->device)] += change;
    fabric_count(OBJ_QP, change);
}

static void release(struct qp *qp)
{
    free(qp->gathering);
    free(qp->sq.ring);
    free(qp->own_rq.ring);
    free(qp);
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    const struct ibv_qp_init_attr *init = qp_init_attr;
    if (device_call(pd->context, CALL_ibv_create_qp))
        return NULL;
    NIC_LOCK();
    struct qp *qp = nic_error(check_request(pd, init)) ? NULL : nic_alloc_apart(sizeof(*qp));
    if (!qp)
        return NULL;
    qp->ibv = (struct ibv_qp){.context = pd->context,
                              .qp_context = init->qp_context,
                              .pd = pd,
                              .send_cq = init->send_cq,
                              .recv_cq = init->recv_cq,
                              .srq = init->srq,
                              .qp_num = unused_qpn(),
                              .qp_type = init->qp_type};
    qp->attr.cap = init->cap;
    qp->signal_all = init->sq_sig_all ? IBV_SEND_SIGNALED : 0;
    qp->port = context_of(pd->context)->port;
    int error = make_queues(qp);
    if (error) {
        release(qp);
        return nic_null(error);
    }
    LIST_INSERT_HEAD(&table[qp->ibv.qp_num % BUCKETS], qp, entry);
    count_use(&qp->ibv, 1);
    return &qp->ibv;
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
    if (fabric_call(CALL_ibv_destroy_qp))
        return errno;
    NIC_LOCK();
    struct qp *own = (struct qp *)qp;
    qp_reset(own);
    LIST_REMOVE(own, entry);
    events_forget(&context_of(qp->context)->async, qp);
    events_await_acks(&own->unacked);
    count_use(qp, -1);
    release(own);
    counters_publish();
    engine_settle();
    return 0;
}

EXPORT int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                        struct ibv_qp_init_attr *init_attr)
{
    (void)attr_mask;
    if (device_call(qp->context, CALL_ibv_query_qp))
        return errno;
    NIC_LOCK();
    const struct qp *own = (struct qp *)qp;
    *attr = own->attr;
    attr->cur_qp_state = qp->state = attr->qp_state;
    *init_attr = (struct ibv_qp_init_attr){.qp_context = qp->qp_context,
                                           .send_cq = qp->send_cq,
                                           .recv_cq = qp->recv_cq,
                                           .srq = qp->srq,
                                           .cap = attr->cap,
                                           .qp_type = qp->qp_type,
                                           .sq_sig_all = own->signal_all != 0};
    return 0;
}

/* memory_copy writes in ascending order. */
EXPORT int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
    (void)qp;
    (void)op;
    return flags == 0;
}
