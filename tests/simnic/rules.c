/* Proves that the simulated NIC is as strict as hardware. tests/rigs/test_simnic.py runs it with a
 * pattern: `any_*` and `data_*` hold on a healthy host, and a `fault_*` needs its fault set up. */
#include "pair.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

#define RULE(name) static void name(__attribute__((unused)) void **state)
#define OPEN(...) pair_open((struct pair_options){__VA_ARGS__})

static struct ibv_wc run(const struct end *end, struct ibv_send_wr *wr, enum ibv_wc_status status)
{
    assert_int_equal(end_post(end, wr), 0);
    return end_expect(end, status);
}

static void write_to_b(uint32_t length, enum ibv_wc_status status)
{
    run(&a, end_request(&a, IBV_WR_RDMA_WRITE, length), status);
}

RULE(any_send_slots_come_free_by_polling)
{
    OPEN(0);
    assert_int_equal(ibv_req_notify_cq(a.cq, 0), 0);
    struct ibv_send_wr *wr = end_request(&a, IBV_WR_RDMA_WRITE, 8);
    for (int i = 1; i <= DEPTH; i++) {
        wr->send_flags = i == DEPTH / 2 ? IBV_SEND_SIGNALED : 0;
        assert_int_equal(end_post(&a, wr), 0);
    }
    assert_int_equal(poll(&(struct pollfd){.fd = a.channel->fd, .events = POLLIN}, 1, 30000), 1);
    assert_int_equal(end_post(&a, wr), ENOMEM);
    end_expect(&a, IBV_WC_SUCCESS);
    for (int i = 0; i < DEPTH / 2; i++)
        assert_int_equal(end_post(&a, wr), 0);
    assert_int_equal(end_post(&a, wr), ENOMEM);
}

RULE(any_cq_overrun_is_an_event)
{
    OPEN(.cqe = 2);
    for (int i = 0; i < 3; i++)
        assert_int_equal(end_post(&a, end_request(&a, IBV_WR_RDMA_WRITE, 8)), 0);
    end_expect_event(&a, IBV_EVENT_CQ_ERR);
    assert_true(ibv_poll_cq(a.cq, 1, &(struct ibv_wc){0}) < 0);
}

RULE(any_channel_fires_once_for_each_arming)
{
    OPEN(0);
    struct ibv_cq *cq;
    void *context;
    fcntl(a.channel->fd, F_SETFL, O_NONBLOCK);
    write_to_b(8, IBV_WC_SUCCESS);
    assert_int_equal(ibv_req_notify_cq(a.cq, 0), 0);
    assert_int_equal(ibv_get_cq_event(a.channel, &cq, &context), -1);
    write_to_b(8, IBV_WC_SUCCESS);
    write_to_b(8, IBV_WC_SUCCESS);
    assert_int_equal(ibv_get_cq_event(a.channel, &cq, &context), 0);
    ibv_ack_cq_events(cq, 1);
    assert_int_equal(ibv_get_cq_event(a.channel, &cq, &context), -1);
    assert_int_equal(errno, EAGAIN);
}

RULE(any_limits_and_order_are_enforced)
{
    OPEN(.srq = 1);
    struct ibv_device_attr device;
    assert_int_equal(ibv_query_device(a.context, &device), 0);
    assert_null(ibv_create_cq(a.context, device.max_cqe + 1, NULL, NULL, 0));
    assert_null(end_create_qp(&a, IBV_QPT_RC, 221));
    assert_int_equal(ibv_destroy_cq(a.cq), EBUSY);
    assert_int_equal(ibv_destroy_srq(a.srq), EBUSY);
    assert_int_equal(ibv_destroy_comp_channel(a.channel), EBUSY);
    assert_int_equal(ibv_dealloc_pd(a.pd), EBUSY);
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR};
    assert_int_equal(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE), EINVAL);
    for (int i = 0; i <= DEPTH; i++)
        assert_int_equal(end_post_receive(&a, 8), i < DEPTH ? 0 : ENOMEM);
}

RULE(any_memlock_is_accounted)
{
    OPEN(0);
    struct rlimit before, tight;
    getrlimit(RLIMIT_MEMLOCK, &before);
    tight = (struct rlimit){BUFFER_BYTES * 5 / 2, before.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &tight), 0);
    assert_null(ibv_reg_mr(a.pd, a.bytes, BUFFER_BYTES, 0));
    assert_int_equal(errno, ENOMEM);
    struct ibv_mr *small = ibv_reg_mr(a.pd, a.bytes, 4096, IBV_ACCESS_RELAXED_ORDERING);
    assert_non_null(small);
    ibv_dereg_mr(small);
    setrlimit(RLIMIT_MEMLOCK, &before);
}

RULE(data_is_written_read_and_sent)
{
    OPEN(.srq = 1);
    write_to_b(BUFFER_BYTES, IBV_WC_SUCCESS);
    assert_memory_equal(a.bytes, b.bytes, BUFFER_BYTES);

    memset(b.bytes, 0, BUFFER_BYTES);
    struct ibv_send_wr *wr = end_request(&b, IBV_WR_RDMA_READ, BUFFER_BYTES);
    for (int i = 0; i < DEPTH; i++) /* more than max_rd_atomic, so they take turns */
        assert_int_equal(end_post(&b, wr), 0);
    for (int i = 0; i < DEPTH; i++)
        assert_int_equal(end_expect(&b, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_READ);
    assert_memory_equal(a.bytes, b.bytes, BUFFER_BYTES);

    const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM};
    for (int i = 0; i < 2; i++) {
        memset(b.bytes, 0, BUFFER_BYTES);
        end_post_receive(&b, i ? 0 : BUFFER_BYTES);
        run(&a, end_request(&a, opcodes[i], 100001), IBV_WC_SUCCESS);
        struct ibv_wc wc = end_expect(&b, IBV_WC_SUCCESS);
        assert_int_equal(wc.opcode, i ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
        assert_int_equal(wc.byte_len, 100001);
        assert_int_equal(wc.imm_data, 77);
        assert_memory_equal(a.bytes, b.bytes, 100001);
        assert_int_equal(b.bytes[100001], 0);
    }
}

RULE(data_atomics_return_the_old_value)
{
    OPEN(0);
    struct ibv_send_wr *wr = end_request(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    wr->wr.atomic.compare_add = 5;
    run(&a, wr, IBV_WC_SUCCESS);
    wr->opcode = IBV_WR_ATOMIC_CMP_AND_SWP;
    for (uint64_t swap = 9; swap <= 10; swap++) { /* the second no longer finds 5 */
        wr->wr.atomic.swap = swap;
        run(&a, wr, IBV_WC_SUCCESS);
        assert_memory_equal(a.bytes, &(uint64_t){swap == 9 ? 5 : 9}, 8);
        assert_memory_equal(b.bytes, &(uint64_t){9}, 8);
    }
    wr->wr.atomic.remote_addr += 4;
    run(&a, wr, IBV_WC_REM_INV_REQ_ERR);
}

RULE(data_inline_is_limited_and_needs_no_key)
{
    OPEN(0);
    struct ibv_send_wr *wr = end_request(&a, IBV_WR_RDMA_WRITE, 65);
    wr->send_flags |= IBV_SEND_INLINE;
    assert_int_equal(end_post(&a, wr), ENOMEM);
    *wr->sg_list = (struct ibv_sge){.addr = (uintptr_t)a.bytes, .length = 64};
    run(&a, wr, IBV_WC_SUCCESS);
    assert_memory_equal(a.bytes, b.bytes, 64);
    wr->send_flags = 0;
    run(&a, wr, IBV_WC_LOC_PROT_ERR);
}

RULE(data_bad_remote_access_fails_and_flushes)
{
    for (int fault = 0; fault < 4; fault++) {
        if (fault)
            assert_int_equal(pair_close(NULL), 0);
        OPEN(0);
        struct ibv_pd *other = ibv_alloc_pd(b.context);
        struct ibv_mr *foreign = ibv_reg_mr(other, b.bytes, 8, ALL_ACCESS);
        struct ibv_mr *read_only = ibv_reg_mr(b.pd, b.bytes, 8, IBV_ACCESS_REMOTE_READ);
        const uint32_t keys[] = {b.mr->rkey, b.mr->rkey + 1, foreign->rkey, read_only->rkey};
        struct ibv_send_wr *wr = end_request(&a, IBV_WR_RDMA_WRITE, 8);
        wr->wr.rdma.rkey = keys[fault];
        wr->wr.rdma.remote_addr += fault ? 0 : BUFFER_BYTES - 7;
        end_post_receive(&a, 8);
        run(&a, wr, IBV_WC_REM_ACCESS_ERR);
        end_expect(&a, IBV_WC_WR_FLUSH_ERR);
        write_to_b(8, IBV_WC_WR_FLUSH_ERR);
        end_expect_event(&b, IBV_EVENT_QP_ACCESS_ERR);
        assert_int_equal(b.bytes[0] | b.bytes[BUFFER_BYTES - 1], 0);
        assert_false(ibv_dereg_mr(foreign) || ibv_dereg_mr(read_only) || ibv_dealloc_pd(other));
    }
}

RULE(data_rc_without_a_receive_gives_up)
{
    OPEN(.rnr_retry = 2);
    run(&a, end_request(&a, IBV_WR_SEND, 8), IBV_WC_RNR_RETRY_EXC_ERR);
}

RULE(data_rc_waits_for_a_receive_which_must_fit)
{
    OPEN(.rnr_retry = 7);
    for (int i = 0; i < 2; i++)
        assert_int_equal(end_post(&a, end_request(&a, IBV_WR_SEND, 100000)), 0);
    run(&b, end_request(&b, IBV_WR_RDMA_WRITE, 0), IBV_WC_SUCCESS); /* behind the refused sends */
    assert_int_equal(ibv_poll_cq(a.cq, 1, &(struct ibv_wc){0}), 0);
    end_post_receive(&b, 100000);
    end_expect(&a, IBV_WC_SUCCESS);
    end_expect(&b, IBV_WC_SUCCESS);
    end_post_receive(&b, 99999);
    end_expect(&a, IBV_WC_REM_INV_REQ_ERR);
    end_expect(&b, IBV_WC_LOC_LEN_ERR);
}

RULE(data_uc_drops_what_has_no_receive)
{
    OPEN(.transport = IBV_QPT_UC);
    assert_int_equal(end_post(&a, end_request(&a, IBV_WR_RDMA_READ, 8)), EINVAL);
    end_post_receive(&a, 8);
    run(&a, end_request(&a, IBV_WR_SEND, 8), IBV_WC_SUCCESS);
    run(&b, end_request(&b, IBV_WR_SEND, 0), IBV_WC_SUCCESS);
    end_expect(&a, IBV_WC_SUCCESS); /* sent later, so the first has been dropped by now */
    end_post_receive(&b, 16);
    run(&a, end_request(&a, IBV_WR_SEND, 16), IBV_WC_SUCCESS);
    assert_int_equal(end_expect(&b, IBV_WC_SUCCESS).byte_len, 16);
}

RULE(data_ud_has_a_grh_and_one_packet)
{
    OPEN(.transport = IBV_QPT_UD);
    end_post_receive(&b, 8192);
    run(&a, end_request(&a, IBV_WR_SEND, 4096), IBV_WC_SUCCESS);
    struct ibv_wc wc = end_expect(&b, IBV_WC_SUCCESS);
    assert_int_equal(wc.byte_len, 4096 + 40);
    assert_int_equal(wc.src_qp, a.qp->qp_num);
    assert_true(wc.wc_flags & IBV_WC_GRH);
    assert_memory_equal(b.bytes + 40, a.bytes, 4096);
    run(&a, end_request(&a, IBV_WR_SEND, 4097), IBV_WC_LOC_LEN_ERR);
}

RULE(data_retries_run_out_when_the_peer_is_gone)
{
    OPEN(0);
    struct timespec start, end;
    assert_int_equal(ibv_destroy_qp(b.qp), 0);
    b.qp = NULL;
    clock_gettime(CLOCK_MONOTONIC, &start);
    write_to_b(8, IBV_WC_RETRY_EXC_ERR);
    clock_gettime(CLOCK_MONOTONIC, &end);
    assert_true((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec >=
                8 * (4096 << 10));
}

RULE(data_reaches_a_dmabuf)
{
    OPEN(0);
    uint8_t got[8];
    int fd = memfd_create("dmabuf", 0);
    assert_int_equal(ftruncate(fd, 8192), 0);
    /* The simulated NIC has it even where libibverbs does not. */
    struct ibv_mr *(*reg_dmabuf_mr)(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int) =
        dlsym(RTLD_DEFAULT, "ibv_reg_dmabuf_mr");
    struct ibv_mr *mr = reg_dmabuf_mr(b.pd, 4096, 4096, 0x70000, fd, ALL_ACCESS);
    assert_non_null(mr);
    struct ibv_send_wr *wr = end_request(&a, IBV_WR_RDMA_WRITE, 8);
    wr->wr.rdma.remote_addr = 0x70010;
    wr->wr.rdma.rkey = mr->rkey;
    run(&a, wr, IBV_WC_SUCCESS);
    assert_int_equal(pread(fd, got, 8, 4096 + 16), 8);
    assert_memory_equal(got, a.bytes, 8);
    assert_false(ibv_dereg_mr(mr) || close(fd));
}

RULE(data_flows_on_thousands_of_queue_pairs)
{
    enum {
        COUNT = 3000
    };
    static struct ibv_qp *qps[COUNT][2];
    OPEN(.cqe = COUNT);
    struct ibv_send_wr *bad, *wr = end_request(&a, IBV_WR_RDMA_WRITE, 4096);
    for (int i = 0; i < COUNT; i++) {
        assert_non_null(qps[i][0] = end_create_qp(&a, IBV_QPT_RC, 0));
        assert_non_null(qps[i][1] = end_create_qp(&b, IBV_QPT_RC, 0));
        end_connect(&a, qps[i][0], qps[i][1]->qp_num, 0);
        end_connect(&b, qps[i][1], qps[i][0]->qp_num, 0);
        assert_int_equal(ibv_post_send(qps[i][0], wr, &bad), 0);
    }
    for (int i = 0; i < COUNT; i++)
        end_expect(&a, IBV_WC_SUCCESS);
    for (int i = 0; i < COUNT; i++)
        assert_false(ibv_destroy_qp(qps[i][0]) || ibv_destroy_qp(qps[i][1]));
}

RULE(fault_blocked)
{
    OPEN(0);
    write_to_b(8, IBV_WC_RETRY_EXC_ERR);
}

RULE(fault_blocked_above_2048)
{
    OPEN(0);
    write_to_b(2048, IBV_WC_SUCCESS);
    write_to_b(2049, IBV_WC_RETRY_EXC_ERR);
}

RULE(fault_second_message_corrupt_at_70000)
{
    OPEN(0);
    for (int message = 1; message <= 3; message++) {
        write_to_b(8, IBV_WC_SUCCESS); /* too short to count */
        write_to_b(BUFFER_BYTES, IBV_WC_SUCCESS);
        b.bytes[70000] ^= message == 2 ? 0xff : 0;
        assert_memory_equal(a.bytes, b.bytes, BUFFER_BYTES);
    }
}

/* Says "ready" whenever the next change may be made. */
static void await_change(enum ibv_event_type type)
{
    puts("ready");
    fflush(stdout);
    end_expect_event(&a, type);
}

RULE(fault_down_up_remove)
{
    OPEN(0);
    struct ibv_port_attr port;
    await_change(IBV_EVENT_PORT_ERR);
    assert_int_equal(ibv_query_port(a.context, 1, &port), 0);
    assert_int_equal(port.state, IBV_PORT_DOWN);
    await_change(IBV_EVENT_PORT_ACTIVE);
    write_to_b(8, IBV_WC_SUCCESS);
    end_post_receive(&a, 8);
    await_change(IBV_EVENT_DEVICE_FATAL);
    end_expect(&a, IBV_WC_WR_FLUSH_ERR);
    assert_int_equal(ibv_query_port(a.context, 1, &port), EIO);
}

RULE(fault_fourth_pd_fails)
{
    OPEN(0);
    for (int nth = 3; nth <= 5; nth++) {
        struct ibv_pd *pd = ibv_alloc_pd(a.context);
        assert_int_equal(pd ? ibv_dealloc_pd(pd) : errno, nth == 4 ? ENOSPC : 0);
    }
}

int main(int argc, char **argv)
{
#define CASE(name) cmocka_unit_test_teardown(name, pair_close)
    const struct CMUnitTest rules[] = {
        CASE(any_send_slots_come_free_by_polling),
        CASE(any_cq_overrun_is_an_event),
        CASE(any_channel_fires_once_for_each_arming),
        CASE(any_limits_and_order_are_enforced),
        CASE(any_memlock_is_accounted),
        CASE(data_is_written_read_and_sent),
        CASE(data_atomics_return_the_old_value),
        CASE(data_inline_is_limited_and_needs_no_key),
        CASE(data_bad_remote_access_fails_and_flushes),
        CASE(data_rc_without_a_receive_gives_up),
        CASE(data_rc_waits_for_a_receive_which_must_fit),
        CASE(data_uc_drops_what_has_no_receive),
        CASE(data_ud_has_a_grh_and_one_packet),
        CASE(data_retries_run_out_when_the_peer_is_gone),
        CASE(data_reaches_a_dmabuf),
        CASE(data_flows_on_thousands_of_queue_pairs),
        CASE(fault_blocked),
        CASE(fault_blocked_above_2048),
        CASE(fault_second_message_corrupt_at_70000),
        CASE(fault_down_up_remove),
        CASE(fault_fourth_pd_fails),
    };
    if (argc != 2) {
        fprintf(stderr, "usage: %s PATTERN\n", argv[0]);
        return 2;
    }
    cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(rules, NULL, NULL);
}
