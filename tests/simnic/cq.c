/* Completion queues. One holds exactly as many entries as were asked for. */
#include "nic.h"

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                                    struct ibv_comp_channel *channel, int comp_vector)
{
    if (device_call(context, CALL_ibv_create_cq))
        return NULL;
    if (cqe < 1 || (uint64_t)cqe > here.host->max_cqe || comp_vector < 0 ||
        comp_vector >= context->num_comp_vectors || (channel && channel->context != context))
        return nic_null(EINVAL);
    here.host->vectors_seen |= 1U << comp_vector;
    size_t slots = 2;
    while (slots < (size_t)cqe)
        slots *= 2;
    struct cq *cq = nic_alloc_apart(sizeof(*cq));
    if (!cq || !(cq->ring = aligned_alloc(CACHE_LINE_PAIR, slots * sizeof(*cq->ring)))) {
        free(cq);
        return NULL;
    }
    cq->mask = (uint32_t)slots - 1;
    cq->ibv = (struct ibv_cq){
        .context = context, .channel = channel, .cq_context = cq_context, .cqe = cqe};
    NIC_LOCK();
    if (channel)
        channel->refcnt++;
    fabric_count(OBJ_CQ, 1);
    return &cq->ibv;
}

EXPORT int ibv_destroy_cq(struct ibv_cq *cq)
{
    if (fabric_call(CALL_ibv_destroy_cq))
        return errno;
    NIC_LOCK();
    struct cq *own = (struct cq *)cq;
    if (own->users)
        return nic_error(EBUSY);
    events_forget(&context_of(cq->context)->async, cq);
    if (cq->channel)
        events_forget(&((struct channel *)cq->channel)->queue, cq);
    events_await_acks(&own->unacked);
    if (cq->channel)
        cq->channel->refcnt--;
    free(own->ring);
    free(own->stamps_ns);
    free(own);
    fabric_count(OBJ_CQ, -1);
    return 0;
}

void cq_notify(struct cq *cq)
{
    cq->armed = false;
    if (cq->ibv.channel)
        events_push_completion(&((struct channel *)cq->ibv.channel)->queue, cq);
}

void cq_report_overrun(struct cq *cq)
{
    if (!cq->overrun)
        events_push(&context_of(cq->ibv.context)->async, IBV_EVENT_CQ_ERR, cq);
    cq->overrun = true;
}

void cq_push(struct cq *cq, const struct cqe *cqe, bool solicited, uint64_t stamp_ns)
{
    if (cq->overrun || cq->tail - cq->head == (uint32_t)cq->ibv.cqe) {
        cq_report_overrun(cq);
        return;
    }
    if (cq->stamps_ns)
        cq->stamps_ns[cq->tail & cq->mask] = stamp_ns;
    cq->ring[cq->tail++ & cq->mask] = *cqe;
    if (cq->armed && (!cq->solicited_only || solicited || cqe->wc.status != IBV_WC_SUCCESS))
        cq_notify(cq);
}

static void free_slots(const struct cqe *cqe)
{
    if (cqe->is_receive)
        cqe->qp->rq->used--;
    else
        cqe->qp->sq.freed = cqe->frees_up_to;
}

void cq_purge(struct cq *cq, const struct qp *qp)
{
    uint32_t kept = cq->head;
    for (uint32_t i = cq->head; i != cq->tail; i++) {
        const struct cqe *cqe = &cq->ring[i & cq->mask];
        if (cqe->qp == qp) {
            free_slots(cqe);
            continue;
        }
        if (cq->stamps_ns)
            cq->stamps_ns[kept & cq->mask] = cq->stamps_ns[i & cq->mask];
        cq->ring[kept++ & cq->mask] = *cqe;
    }
    cq->tail = kept;
}

static int take(struct cq *cq, int count, struct ibv_wc *wc, uint64_t *stamp_ns)
{
    NIC_LOCK();
    if (cq->overrun)
        return -EOVERFLOW;
    int taken = 0;
    while (taken < count && cq->head != cq->tail) {
        if (cq->stamps_ns)
            *stamp_ns = cq->stamps_ns[cq->head & cq->mask];
        const struct cqe *cqe = &cq->ring[cq->head++ & cq->mask];
        free_slots(cqe);
        wc[taken++] = cqe->wc;
    }
    return taken;
}

/* A thread's empty polls since it last found or armed anything. One that sleeps makes few. */
static _Thread_local unsigned empty_polls __attribute__((tls_model("initial-exec")));
#define SPINNING_AFTER 4

/* A spinning caller may be keeping the device's thread off the core, so it does that work. */
int cq_poll(struct cq *cq, int count, struct ibv_wc *wc, uint64_t *stamp_ns)
{
    if (fabric_call(CALL_ibv_poll_cq))
        return -errno;
    int taken = take(cq, count, wc, stamp_ns);
    if (taken == 0 && ++empty_polls > SPINNING_AFTER && engine_help())
        taken = take(cq, count, wc, stamp_ns);
    if (taken)
        empty_polls = 0;
    return taken;
}

int op_poll_cq(struct ibv_cq *ibv, int count, struct ibv_wc *wc)
{
    return cq_poll((struct cq *)ibv, count, wc, &(uint64_t){0});
}

int op_req_notify_cq(struct ibv_cq *ibv, int solicited_only)
{
    if (fabric_call(CALL_ibv_req_notify_cq))
        return errno;
    NIC_LOCK();
    struct cq *cq = (struct cq *)ibv;
    empty_polls = 0;
    cq->armed = true;
    cq->solicited_only = solicited_only;
    return 0;
}
