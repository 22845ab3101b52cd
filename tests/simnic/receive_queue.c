/* Receive queues, a queue pair's own and shared ones. */
#include "nic.h"

int receive_queue_init(struct receive_queue *queue, struct ibv_pd *pd, uint32_t size,
                       uint32_t max_sge)
{
    if (size > here.host->max_qp_wr || max_sge > MAX_SGE)
        return EINVAL;
    *queue = (struct receive_queue){.pd = pd, .size = size, .max_sge = max_sge};
    queue->ring = malloc(MAX(size, 1) * sizeof(*queue->ring));
    return queue->ring ? 0 : ENOMEM;
}

bool receive_queue_take(struct receive_queue *queue, struct receive *receive)
{
    if (!queue->waiting)
        return false;
    *receive = queue->ring[queue->first];
    queue->first = (queue->first + 1) % queue->size;
    queue->waiting--;
    return true;
}

static int append(struct receive_queue *queue, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    for (; wr; wr = wr->next) {
        if (queue->used == queue->size || (uint32_t)wr->num_sge > queue->max_sge) {
            *bad = wr;
            return queue->used == queue->size ? ENOMEM : EINVAL;
        }
        struct receive *receive = &queue->ring[(queue->first + queue->waiting++) % queue->size];
        receive->wr_id = wr->wr_id;
        receive->sge_count = wr->num_sge;
        for (int i = 0; i < wr->num_sge; i++)
            receive->sges[i] = wr->sg_list[i];
        queue->used++;
    }
    return 0;
}

int op_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    struct qp *qp = (struct qp *)ibv;
    int error = fabric_call(CALL_ibv_post_recv);
    NIC_LOCK();
    if (error || ibv->srq || qp->attr.qp_state == IBV_QPS_RESET) {
        *bad = wr;
        return error ? error : EINVAL;
    }
    error = append(qp->rq, wr, bad);
    if (qp->attr.qp_state == IBV_QPS_ERR)
        responder_flush(qp);
    return error;
}

int op_post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    if (fabric_call(CALL_ibv_post_srq_recv)) {
        *bad = wr;
        return errno;
    }
    NIC_LOCK();
    return append(&((struct srq *)ibv)->queue, wr, bad);
}

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    const struct ibv_srq_attr *attr = &srq_init_attr->attr;
    if (device_call(pd->context, CALL_ibv_create_srq))
        return NULL;
    if (!here.host->max_srq || !attr->max_wr)
        return nic_null(here.host->max_srq ? EINVAL : EOPNOTSUPP);
    NIC_LOCK();
    if (fabric_counted(OBJ_SRQ) >= here.host->max_srq)
        return nic_null(ENOMEM);
    struct srq *srq = calloc(1, sizeof(*srq));
    if (!srq || nic_error(receive_queue_init(&srq->queue, pd, attr->max_wr, attr->max_sge))) {
        free(srq);
        return NULL;
    }
    srq->ibv = (struct ibv_srq){
        .context = pd->context, .srq_context = srq_init_attr->srq_context, .pd = pd};
    ((struct pd *)pd)->users++;
    fabric_count(OBJ_SRQ, 1);
    return &srq->ibv;
}

EXPORT int ibv_destroy_srq(struct ibv_srq *srq)
{
    if (fabric_call(CALL_ibv_destroy_srq))
        return errno;
    NIC_LOCK();
    struct srq *own = (struct srq *)srq;
    if (own->users)
        return nic_error(EBUSY);
    ((struct pd *)srq->pd)->users--;
    free(own->queue.ring);
    free(own);
    fabric_count(OBJ_SRQ, -1);
    return 0;
}
