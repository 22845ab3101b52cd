#include "pair.h"

#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>

#include <cmocka.h>

enum {
    PATIENCE_S = 30
};

struct end a, b;

struct ibv_qp *end_create_qp(const struct end *end, enum ibv_qp_type transport, uint32_t max_inline)
{
    struct ibv_qp_init_attr init = {.send_cq = end->cq,
                                    .recv_cq = end->cq,
                                    .srq = end->srq,
                                    .cap = {DEPTH, DEPTH, 1, 1, max_inline},
                                    .qp_type = transport};
    return ibv_create_qp(end->pd, &init);
}

static void open_end(struct end *end, struct ibv_device *device, struct pair_options options)
{
    assert_non_null(end->context = ibv_open_device(device));
    assert_non_null(end->pd = ibv_alloc_pd(end->context));
    assert_non_null(end->channel = ibv_create_comp_channel(end->context));
    int cqe = options.cqe ? options.cqe : 4 * DEPTH;
    assert_non_null(end->cq = ibv_create_cq(end->context, cqe, NULL, end->channel, 0));
    struct ibv_srq_init_attr srq = {.attr = {.max_wr = DEPTH, .max_sge = 1}};
    end->srq = options.srq ? ibv_create_srq(end->pd, &srq) : NULL;
    assert_non_null(end->qp = end_create_qp(end, options.transport, 64));
    assert_non_null(end->bytes = calloc(1, BUFFER_BYTES));
    assert_non_null(end->mr = ibv_reg_mr(end->pd, end->bytes, BUFFER_BYTES, ALL_ACCESS));
}

static struct ibv_ah_attr address_of(const struct end *end)
{
    struct ibv_port_attr port;
    assert_int_equal(ibv_query_port(end->context, 1, &port), 0);
    struct ibv_ah_attr address = {.dlid = port.lid, .port_num = 1, .is_global = 1};
    address.grh.sgid_index = port.link_layer == IBV_LINK_LAYER_ETHERNET ? 3 : 0;
    assert_int_equal(ibv_query_gid(end->context, 1, address.grh.sgid_index, &address.grh.dgid), 0);
    return address;
}

void end_connect(const struct end *end, struct ibv_qp *qp, uint32_t peer_qpn, uint8_t rnr_retry)
{
    struct ibv_qp_attr attr = {.port_num = 1,
                               .qkey = QKEY,
                               .qp_access_flags = ALL_ACCESS,
                               .ah_attr = address_of(end->peer),
                               .path_mtu = IBV_MTU_4096,
                               .dest_qp_num = peer_qpn,
                               .max_rd_atomic = 2,
                               .max_dest_rd_atomic = 2,
                               .min_rnr_timer = 12,
                               .timeout = 10,
                               .retry_cnt = 7,
                               .rnr_retry = rnr_retry};
    int masks[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT, 0, IBV_QP_SQ_PSN};
    masks[0] |= qp->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
    if (qp->qp_type != IBV_QPT_UD)
        masks[1] |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    if (qp->qp_type == IBV_QPT_RC) {
        masks[1] |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
        masks[2] |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    }
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
        assert_int_equal(
            ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state - IBV_QPS_INIT]), 0);
}

void pair_open(struct pair_options options)
{
    options.transport = options.transport ? options.transport : IBV_QPT_RC;
    int count = 0;
    struct ibv_device **devices = ibv_get_device_list(&count);
    assert_int_equal(count, 2);
    open_end(&a, devices[0], options);
    open_end(&b, devices[1], options);
    ibv_free_device_list(devices);
    a.peer = &b;
    b.peer = &a;
    end_connect(&a, a.qp, b.qp->qp_num, options.rnr_retry);
    end_connect(&b, b.qp, a.qp->qp_num, options.rnr_retry);
    struct ibv_ah_attr address = address_of(&b);
    assert_non_null(a.ah = ibv_create_ah(a.pd, &address));
    for (int i = 0; i < BUFFER_BYTES; i++)
        a.bytes[i] = (uint8_t)(i % 251 + 1);
}

static int close_end(struct end *end)
{
    int failed = (end->qp && ibv_destroy_qp(end->qp)) || (end->srq && ibv_destroy_srq(end->srq)) ||
                 (end->ah && ibv_destroy_ah(end->ah)) || ibv_dereg_mr(end->mr) ||
                 ibv_destroy_cq(end->cq) || ibv_destroy_comp_channel(end->channel) ||
                 ibv_dealloc_pd(end->pd) || ibv_close_device(end->context);
    free(end->bytes);
    *end = (struct end){0};
    return failed;
}

int pair_close(void **state)
{
    (void)state;
    return close_end(&a) || close_end(&b);
}

struct ibv_send_wr *end_request(const struct end *end, enum ibv_wr_opcode opcode, uint32_t length)
{
    static struct ibv_sge sge;
    static struct ibv_send_wr wr;
    sge = (struct ibv_sge){(uintptr_t)end->bytes, length, end->mr->lkey};
    wr = (struct ibv_send_wr){.sg_list = &sge,
                              .num_sge = 1,
                              .opcode = opcode,
                              .send_flags = IBV_SEND_SIGNALED,
                              .imm_data = 77};
    if (end->qp->qp_type == IBV_QPT_UD) {
        wr.wr.ud.ah = end->ah;
        wr.wr.ud.remote_qpn = end->peer->qp->qp_num;
        wr.wr.ud.remote_qkey = QKEY;
    } else if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
        wr.wr.atomic.remote_addr = (uintptr_t)end->peer->bytes;
        wr.wr.atomic.rkey = end->peer->mr->rkey;
    } else {
        wr.wr.rdma.remote_addr = (uintptr_t)end->peer->bytes;
        wr.wr.rdma.rkey = end->peer->mr->rkey;
    }
    return &wr;
}

int end_post(const struct end *end, struct ibv_send_wr *wr)
{
    struct ibv_send_wr *bad;
    return ibv_post_send(end->qp, wr, &bad);
}

int end_post_receive(const struct end *end, uint32_t length)
{
    struct ibv_sge sge = {(uintptr_t)end->bytes, length, end->mr->lkey};
    struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;
    return end->srq ? ibv_post_srq_recv(end->srq, &wr, &bad) : ibv_post_recv(end->qp, &wr, &bad);
}

struct ibv_wc end_expect(const struct end *end, enum ibv_wc_status status)
{
    struct ibv_wc wc;
    int polled;
    time_t deadline = time(NULL) + PATIENCE_S;
    while ((polled = ibv_poll_cq(end->cq, 1, &wc)) == 0 && time(NULL) < deadline)
        ;
    assert_int_equal(polled, 1);
    assert_string_equal(ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
    return wc;
}

void end_expect_event(const struct end *end, enum ibv_event_type type)
{
    struct pollfd readable = {.fd = end->context->async_fd, .events = POLLIN};
    struct ibv_async_event event;
    assert_int_equal(poll(&readable, 1, PATIENCE_S * 1000), 1);
    assert_int_equal(ibv_get_async_event(end->context, &event), 0);
    ibv_ack_async_event(&event);
    assert_int_equal(event.event_type, type);
}
