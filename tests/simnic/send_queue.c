/* Posting work requests, and completing them in order. */
#include "nic.h"

#define PROMPT_REPOST_NS (10 * NS_PER_MS)

static bool transport_has(enum ibv_qp_type transport, enum ibv_wr_opcode opcode)
{
    if (opcode_sends(opcode))
        return true;
    if (opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
        return transport != IBV_QPT_UD;
    if (opcode == IBV_WR_RDMA_READ)
        return transport == IBV_QPT_RC || transport == IBV_QPT_DRIVER;
    return transport == IBV_QPT_RC && opcode_is_atomic(opcode) && here.host->atomics;
}

static int check(const struct qp *qp, const struct ibv_send_wr *wr, const struct destination *to)
{
    const struct ibv_qp_cap *cap = &qp->attr.cap;
    if (qp->attr.qp_state != IBV_QPS_RTS && qp->attr.qp_state != IBV_QPS_ERR)
        return EINVAL;
    if (qp->sq.posted - qp->sq.freed >= cap->max_send_wr)
        return ENOMEM;
    if (!transport_has(qp->ibv.qp_type, wr->opcode) || (uint32_t)wr->num_sge > cap->max_send_sge ||
        (qp_is_unconnected(qp) && !to->ah))
        return EINVAL;
    if (port_is_efa(qp->port) && !((wr->send_flags | qp->signal_all) & IBV_SEND_SIGNALED))
        return EINVAL;
    if (!(wr->send_flags & IBV_SEND_INLINE))
        return 0;
    if (opcode_fetches(wr->opcode) || (qp_is_srd(qp) && !opcode_sends(wr->opcode)))
        return EINVAL;
    return memory_list_bytes(wr->sg_list, wr->num_sge) > cap->max_inline_data ? ENOMEM : 0;
}

static void copy_target(const struct qp *qp, const struct ibv_send_wr *wr,
                        const struct destination *to, struct wqe *wqe)
{
    if (qp_is_unconnected(qp)) {
        wqe->route = ((struct ah *)to->ah)->route;
        wqe->remote_qpn = to->qpn & PSN_MASK;
        wqe->qkey = to->qkey >> 31 ? qp->attr.qkey : to->qkey;
    } else {
        wqe->route = qp->route;
        wqe->remote_qpn = qp->attr.dest_qp_num;
    }
    if (opcode_is_atomic(wr->opcode)) {
        wqe->remote_address = wr->wr.atomic.remote_addr;
        wqe->rkey = wr->wr.atomic.rkey;
        wqe->compare_add = wr->wr.atomic.compare_add;
        wqe->swap = wr->wr.atomic.swap;
    } else if (!opcode_sends(wr->opcode)) {
        wqe->remote_address = wr->wr.rdma.remote_addr;
        wqe->rkey = wr->wr.rdma.rkey;
    }
}

static void copy_buffers(const struct ibv_send_wr *wr, struct wqe *wqe)
{
    uint8_t *data = (uint8_t *)wqe->sges;
    for (int i = 0; i < wr->num_sge; i++) {
        const struct ibv_sge *sge = &wr->sg_list[i];
        if (wr->send_flags & IBV_SEND_INLINE) {
            memory_copy(data, (const uint8_t *)(uintptr_t)sge->addr, sge->length);
            data += sge->length;
        } else {
            wqe->sges[i] = *sge;
        }
    }
}

static bool length_fits(const struct qp *qp, enum ibv_wr_opcode opcode, uint64_t length)
{
    if (opcode_is_atomic(opcode))
        return length == sizeof(uint64_t);
    if (qp_is_srd(qp))
        return length <= (opcode_sends(opcode) ? SRD_SEND_BYTES : SRD_RDMA_BYTES);
    return length <=
           (qp->ibv.qp_type == IBV_QPT_UD ? nic_mtu_bytes(qp->port->mtu) : MAX_MESSAGE_BYTES);
}

int send_queue_add(struct qp *qp, const struct ibv_send_wr *wr, const struct destination *to,
                   uint64_t ready_ns)
{
    int error = check(qp, wr, to);
    if (error)
        return error;
    struct wqe *wqe = qp_wqe(qp, qp->sq.posted++);
    uint64_t length = memory_list_bytes(wr->sg_list, wr->num_sge);
    *wqe = (struct wqe){.wr_id = wr->wr_id,
                        .opcode = wr->opcode,
                        .flags = wr->send_flags | qp->signal_all,
                        .length = (uint32_t)length,
                        .immediate = wr->imm_data,
                        .ready_ns = ready_ns,
                        .sge_count = wr->num_sge};
    copy_target(qp, wr, to, wqe);
    copy_buffers(wr, wqe);
    if (!length_fits(qp, wr->opcode, length))
        wqe->status = IBV_WC_LOC_LEN_ERR;
    else
        wqe->corrupt_at =
            wire_corruption(opcode_fetches(wr->opcode) ? wqe->route.to : qp->port, wqe->length);
    return 0;
}

/* A post that answers a completion is dated back by as much as the simulator was late with that
 * completion. Otherwise a busy machine would eat into a port's set rate. */
uint64_t send_queue_ready_time(const struct qp *qp)
{
    const struct requester *requester = &qp->requester;
    uint64_t now = nic_now();
    return now - requester->completed_ns < PROMPT_REPOST_NS ? now - requester->lateness_ns : now;
}

int op_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    struct qp *qp = (struct qp *)ibv;
    int error = fabric_call(CALL_ibv_post_send);
    NIC_LOCK();
    uint64_t ready_ns = send_queue_ready_time(qp);
    while (wr && !error) {
        struct destination to = {wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey};
        bool fits = !qp_is_srd(qp) || opcode_sends(wr->opcode);
        if (!(error = fits ? send_queue_add(qp, wr, &to, ready_ns) : EINVAL))
            wr = wr->next;
    }
    if (error)
        *bad = wr;
    send_queue_ring(qp);
    return error;
}

void send_queue_ring(struct qp *qp)
{
    if (qp->attr.qp_state == IBV_QPS_ERR)
        send_queue_flush(qp);
    if (qp_is_srd(qp))
        srd_shuffle(qp);
    bool was_idle = !qp->requester.waiting_in;
    requester_wake(qp);
    /* A list of datagrams may lead to many sockets, which is too much work for the caller. */
    if (qp->ibv.qp_type != IBV_QPT_UD)
        engine_settle();
    else if (was_idle)
        engine_ring_doorbell();
}

static void complete_head(struct qp *qp, enum ibv_wc_status status)
{
    const struct wqe *wqe = qp_wqe(qp, qp->sq.completed++);
    if (status == IBV_WC_SUCCESS && !(wqe->flags & IBV_SEND_SIGNALED))
        return;
    struct cqe cqe = {.wc = {.wr_id = wqe->wr_id, .status = status, .qp_num = qp->ibv.qp_num},
                      .qp = qp,
                      .frees_up_to = qp->sq.completed};
    if (status == IBV_WC_SUCCESS) { /* hardware leaves these undefined in an error */
        cqe.wc.opcode = opcode_completion(wqe->opcode);
        cqe.wc.byte_len = opcode_fetches(wqe->opcode) ? wqe->length : 0;
    }
    if (wqe->due_ns) {
        qp->requester.completed_ns = nic_now();
        qp->requester.lateness_ns = qp->requester.completed_ns - wqe->due_ns;
    }
    cq_push((struct cq *)qp->ibv.send_cq, &cqe, false, wqe->left_ns);
}

void send_queue_retire(struct qp *qp)
{
    while (qp->sq.completed != qp->sq.posted && qp_wqe(qp, qp->sq.completed)->done) {
        enum ibv_wc_status status = qp_wqe(qp, qp->sq.completed)->status;
        complete_head(qp, status);
        if (status != IBV_WC_SUCCESS)
            qp_fail(qp);
    }
}

void send_queue_flush(struct qp *qp)
{
    while (qp->sq.completed != qp->sq.posted)
        complete_head(qp, IBV_WC_WR_FLUSH_ERR);
    qp->sq.next = qp->sq.posted;
}
