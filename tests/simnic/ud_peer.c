/* One UD queue pair with an extended CQ, which tests/rigs/test_simnic.py drives line by line:
 *   send ROUNDS BYTES LID QPN [LID QPN]...   posts lists with one send for each address
 *   poll COUNT                               waits for that many completions
 * It starts by printing its clock and mask, the errno of asking for timestamps, and its QPN. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEPTH = 16384,
    MAX_LIST = 16,
    QKEY = 0x1234,
    BUFFER_BYTES = 40 + 4096,
};

#define MUST(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

static struct ibv_comp_channel *channel;
static struct ibv_cq_ex *cq;
static struct ibv_qp *qp;
static struct ibv_mr *mr;
static bool stamped;

static void open_cq(struct ibv_context *context)
{
    MUST(channel = ibv_create_comp_channel(context));
    struct ibv_cq_init_attr_ex attr = {
        .cqe = 2 * DEPTH,
        .channel = channel,
        .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP,
    };
    struct ibv_device_attr_ex device;
    MUST(ibv_query_device_ex(context, NULL, &device) == 0);
    stamped = (cq = ibv_create_cq_ex(context, &attr)) != NULL;
    printf("%" PRIu64 " %" PRIu64 " %d ", device.hca_core_clock, device.completion_timestamp_mask,
           stamped ? 0 : errno);
    attr.wc_flags = IBV_WC_EX_WITH_BYTE_LEN;
    MUST(stamped || (cq = ibv_create_cq_ex(context, &attr)));
}

static void open_qp(struct ibv_pd *pd)
{
    static uint8_t buffer[BUFFER_BYTES];
    struct ibv_qp_init_attr init = {.send_cq = ibv_cq_ex_to_cq(cq),
                                    .recv_cq = ibv_cq_ex_to_cq(cq),
                                    .cap = {DEPTH, DEPTH, 1, 1, 0},
                                    .qp_type = IBV_QPT_UD,
                                    .sq_sig_all = 1};
    MUST(mr = ibv_reg_mr(pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE));
    MUST(qp = ibv_create_qp(pd, &init));
    const int masks[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN};
    struct ibv_qp_attr attr = {.port_num = 1, .qkey = QKEY};
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
        MUST(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state - IBV_QPS_INIT]) == 0);
    struct ibv_sge sge = {(uintptr_t)buffer, sizeof(buffer), mr->lkey};
    struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;
    for (int i = 0; i < DEPTH; i++)
        MUST(ibv_post_recv(qp, &wr, &bad) == 0);
}

static uint32_t number(char **line)
{
    return (uint32_t)strtoul(*line, line, 10);
}

static void send_lists(char *line)
{
    uint32_t rounds = number(&line);
    struct ibv_sge sge = {(uintptr_t)mr->addr, number(&line), mr->lkey};
    struct ibv_send_wr list[MAX_LIST], *first = NULL, *bad;
    for (struct ibv_send_wr *wr = list + MAX_LIST - 1; wr >= list && *line != '\n'; first = wr--) {
        struct ibv_ah_attr address = {.dlid = (uint16_t)number(&line), .port_num = 1};
        *wr = (struct ibv_send_wr){
            .next = first, .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND};
        MUST(wr->wr.ud.ah = ibv_create_ah(qp->pd, &address));
        wr->wr.ud.remote_qpn = number(&line);
        wr->wr.ud.remote_qkey = QKEY;
    }
    while (rounds--)
        MUST(ibv_post_send(qp, first, &bad) == 0);
    for (; first; first = first->next)
        MUST(ibv_destroy_ah(first->wr.ud.ah) == 0);
    puts("posted");
}

/* Prints the last completion's opcode, length and stamp. */
static void await_completions(uint32_t count)
{
    while (count) {
        MUST(ibv_req_notify_cq(ibv_cq_ex_to_cq(cq), 0) == 0);
        if (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}) == ENOENT) {
            struct ibv_cq *woken;
            MUST(ibv_get_cq_event(channel, &woken, &(void *){NULL}) == 0);
            ibv_ack_cq_events(woken, 1);
            continue;
        }
        do
            MUST(cq->status == IBV_WC_SUCCESS);
        while (--count && ibv_next_poll(cq) == 0);
        if (!count)
            printf("%d %u %" PRIu64 "\n", ibv_wc_read_opcode(cq), ibv_wc_read_byte_len(cq),
                   stamped ? ibv_wc_read_completion_ts(cq) : 0);
        ibv_end_poll(cq);
    }
}

int main(void)
{
    setlinebuf(stdout);
    struct ibv_device **devices = ibv_get_device_list(NULL);
    MUST(devices);
    struct ibv_context *context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    MUST(context);
    struct ibv_pd *pd = ibv_alloc_pd(context);
    MUST(pd);
    open_cq(context);
    open_qp(pd);
    printf("%u\n", qp->qp_num);
    for (char line[512]; fgets(line, sizeof(line), stdin);) {
        char *arguments = line + strcspn(line, " ");
        if (strncmp(line, "send ", 5) == 0)
            send_lists(arguments);
        else
            await_completions(number(&arguments));
    }
    return ibv_destroy_qp(qp) || ibv_destroy_cq(ibv_cq_ex_to_cq(cq));
}
