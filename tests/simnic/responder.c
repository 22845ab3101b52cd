/* The receiving half of a queue pair. Each step gives the status that an RC requester would see. */
#include "nic.h"

#include <endian.h>

#define DROPPED IBV_WC_RETRY_EXC_ERR
#define NOT_READY IBV_WC_RNR_RETRY_EXC_ERR

enum {
    PKEY_FULL_MEMBER = 0x8000
};

/* `request` is NULL for a receive that failed. */
static void complete_receive(struct qp *qp, struct ibv_wc wc, const struct frame *request)
{
    wc.wr_id = qp->responder.receive.wr_id;
    wc.qp_num = qp->ibv.qp_num;
    qp->responder.has_receive = false;
    cq_push((struct cq *)qp->ibv.recv_cq, &(struct cqe){.wc = wc, .qp = qp, .is_receive = true},
            request && request->solicited, request ? request->arrives_ns : 0);
}

void responder_flush(struct qp *qp)
{
    while (qp->responder.has_receive || receive_queue_take(&qp->own_rq, &qp->responder.receive))
        complete_receive(qp, (struct ibv_wc){.status = IBV_WC_WR_FLUSH_ERR}, NULL);
}

static enum ibv_wc_status fail_receive(struct qp *qp, enum ibv_wc_status status)
{
    complete_receive(qp, (struct ibv_wc){.status = status}, NULL);
    qp_fail(qp);
    return status == IBV_WC_LOC_LEN_ERR ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR;
}

/* A bad request ends an RC queue pair; the others drop it. */
static enum ibv_wc_status refuse(struct qp *qp, enum ibv_wc_status status)
{
    if (qp->ibv.qp_type == IBV_QPT_RC) {
        events_push(
            &context_of(qp->ibv.context)->async,
            status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR, qp);
        qp_fail(qp);
    }
    return status;
}

static bool is_addressed(const struct qp *qp, const struct frame *request)
{
    if ((qp->attr.qp_state != IBV_QPS_RTR && qp->attr.qp_state != IBV_QPS_RTS) ||
        qp->ibv.qp_type != request->transport || fabric_lid(qp->port) != request->to_lid)
        return false;
    uint64_t pkey = qp->port->pkeys[qp->attr.pkey_index];
    if ((pkey ^ request->pkey) & ~PKEY_FULL_MEMBER || !((pkey | request->pkey) & PKEY_FULL_MEMBER))
        return false;
    if (qp_is_unconnected(qp))
        return qp->attr.qkey == request->qkey;
    return qp->attr.dest_qp_num == request->from_qpn &&
           qp->route.to == fabric_port(request->from_lid);
}

static bool is_in_sequence(const struct qp *qp, const struct frame *request)
{
    if (request->offset == 0)
        return !qp_is_reliable(qp) || request->psn == qp->responder.psn;
    return request->psn == qp->responder.psn && request->offset == qp->responder.offset;
}

static bool write_grh(struct qp *qp, const struct frame *request)
{
    struct ibv_grh grh = {.version_tclass_flow = htobe32(6U << 28),
                          .paylen = htobe16((uint16_t)request->length)};
    memcpy(grh.sgid.raw, request->source_gid, sizeof(grh.sgid.raw));
    memcpy(grh.dgid.raw, request->destination_gid, sizeof(grh.dgid.raw));
    const struct receive *receive = &qp->responder.receive;
    return memory_scatter(qp->rq->pd, receive->sges, receive->sge_count, 0, (const uint8_t *)&grh,
                          GRH_BYTES);
}

static uint32_t header_room(const struct qp *qp)
{
    return qp->ibv.qp_type == IBV_QPT_UD ? GRH_BYTES : 0;
}

static enum ibv_wc_status place_send(struct qp *qp, const struct frame *request,
                                     const uint8_t *payload)
{
    const struct receive *receive = &qp->responder.receive;
    uint32_t room = header_room(qp);
    if (room + request->length > memory_list_bytes(receive->sges, receive->sge_count))
        return fail_receive(qp, IBV_WC_LOC_LEN_ERR);
    if ((room && request->global && !write_grh(qp, request)) ||
        !memory_scatter(qp->rq->pd, receive->sges, receive->sge_count, room + request->place,
                        payload, request->chunk))
        return fail_receive(qp, IBV_WC_LOC_PROT_ERR);
    return IBV_WC_SUCCESS;
}

static void run_atomic(const struct frame *request, uint8_t *target, uint8_t *reply)
{
    uint64_t before = 0;
    memory_copy((uint8_t *)&before, target, sizeof(before));
    memcpy(reply, &before, sizeof(before));
    bool adds = request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    uint64_t after = adds ? before + request->compare_add : request->swap;
    if (adds || before == request->compare_add)
        memory_copy(target, (const uint8_t *)&after, sizeof(after));
}

static enum ibv_wc_status access_memory(struct qp *qp, const struct frame *request,
                                        const uint8_t *payload, uint8_t *reply)
{
    bool atomic = opcode_is_atomic(request->opcode);
    bool read = request->opcode == IBV_WR_RDMA_READ;
    unsigned access = atomic ? IBV_ACCESS_REMOTE_ATOMIC
                      : read ? IBV_ACCESS_REMOTE_READ
                             : IBV_ACCESS_REMOTE_WRITE;
    if (((atomic || read) && request->reads > qp->attr.max_dest_rd_atomic) ||
        (atomic && (!here.host->atomics || request->remote_address % sizeof(uint64_t))))
        return refuse(qp, IBV_WC_REM_INV_REQ_ERR);
    if (!(qp->attr.qp_access_flags & access))
        return refuse(qp, IBV_WC_REM_ACCESS_ERR);
    if (!request->length)
        return IBV_WC_SUCCESS;
    uint8_t *target =
        memory_find(qp->ibv.pd, request->rkey, request->remote_address, request->length, access);
    if (!target)
        return refuse(qp, IBV_WC_REM_ACCESS_ERR);
    if (atomic)
        run_atomic(request, target, reply);
    else if (read)
        memory_copy(reply, target + request->place, request->chunk);
    else
        memory_copy(target + request->place, payload, request->chunk);
    return IBV_WC_SUCCESS;
}

static void report_arrival(struct qp *qp, const struct frame *request)
{
    struct ibv_wc wc = {
        .opcode = opcode_sends(request->opcode) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
        .byte_len = header_room(qp) + request->length,
        .src_qp = request->from_qpn,
        .slid = qp->port->link_layer == IBV_LINK_LAYER_INFINIBAND ? request->from_lid : 0,
        .wc_flags = header_room(qp) && request->global ? IBV_WC_GRH : 0,
    };
    if (request->opcode != IBV_WR_SEND) {
        wc.wc_flags |= IBV_WC_WITH_IMM;
        wc.imm_data = request->immediate;
    }
    complete_receive(qp, wc, request);
}

static bool packets_fit(const struct qp *qp, const struct frame *request)
{
    uint32_t mtu = nic_mtu_bytes(qp->attr.path_mtu);
    return qp_is_unconnected(qp) || mtu == request->mtu ||
           request->length <= MIN(mtu, request->mtu);
}

static enum ibv_wc_status execute(struct qp *qp, const struct frame *request,
                                  const uint8_t *payload, uint8_t *reply)
{
    struct responder *responder = &qp->responder;
    if (!is_addressed(qp, request) || !is_in_sequence(qp, request))
        return DROPPED;
    if (!packets_fit(qp, request))
        return refuse(qp, IBV_WC_REM_INV_REQ_ERR);
    bool sends = opcode_sends(request->opcode);
    bool consumes = sends || request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    if (consumes && !responder->has_receive) {
        responder->has_receive = receive_queue_take(qp->rq, &responder->receive);
        if (!responder->has_receive) {
            counters_add(qp->port, OUT_OF_BUFFER, 1);
            return NOT_READY;
        }
    }
    enum ibv_wc_status status =
        sends ? place_send(qp, request, payload) : access_memory(qp, request, payload, reply);
    if (status != IBV_WC_SUCCESS || request->ack_lost)
        return status;
    bool last = request->offset + request->chunk == request->length;
    responder->psn = (request->psn + last) & PSN_MASK;
    responder->offset = last ? 0 : request->offset + request->chunk;
    if (last && consumes)
        report_arrival(qp, request);
    return IBV_WC_SUCCESS;
}

void responder_take_request(struct link *link, const struct frame *request, const uint8_t *payload)
{
    struct port *port = fabric_port(request->to_lid);
    struct qp *qp = qp_find(request->to_qpn);
    bool fetches = opcode_fetches(request->opcode);
    uint8_t *reply = link_reserve(link, fetches ? request->chunk : 0);
    counters_received(port, request->payload, request->mtu);

    struct frame answer = *request;
    answer.status = qp ? execute(qp, request, payload, reply) : DROPPED;
    answer.rnr_timer = qp ? qp->attr.min_rnr_timer : 0;
    answer.payload = fetches && answer.status == IBV_WC_SUCCESS ? request->chunk : 0;
    if (answer.payload)
        counters_sent(port, answer.payload, request->mtu);
    bool reliable = request->transport == IBV_QPT_RC || request->transport == IBV_QPT_DRIVER;
    if (reliable && !request->ack_lost)
        link_commit(link, &answer);
}
