/* The least that a program can do to post 64-byte writes through libibverbs: the limit that the
 * daemon is held against. It writes to itself on the first device, and prints millions a second.
 *
 *     bare_writes post_send|wr BATCH DEPTH SECONDS */
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MUST(condition)                                                                            \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            perror(#condition);                                                                    \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

enum {
    MESSAGE_BYTES = 64,
    LONGEST_BATCH = 1024,
    POLLS_PER_CLOCK = 256,
};

static char buffer[4096];

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void connect_to_itself(struct ibv_qp *qp)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                               .path_mtu = IBV_MTU_1024,
                               .dest_qp_num = qp->qp_num,
                               .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                               .ah_attr = {.dlid = 1, .port_num = 1},
                               .port_num = 1};
    MUST(!ibv_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    attr.qp_state = IBV_QPS_RTR;
    MUST(!ibv_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                            IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    attr.qp_state = IBV_QPS_RTS;
    MUST(!ibv_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                            IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

static int post_by_wr(struct ibv_qp_ex *qp, uint32_t lkey, uint32_t rkey, long batch)
{
    ibv_wr_start(qp);
    qp->wr_flags = 0;
    for (long i = 1; i < batch; i++) {
        ibv_wr_rdma_write(qp, rkey, (uintptr_t)buffer);
        ibv_wr_set_sge(qp, lkey, (uintptr_t)buffer, MESSAGE_BYTES);
    }
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_rdma_write(qp, rkey, (uintptr_t)buffer);
    ibv_wr_set_sge(qp, lkey, (uintptr_t)buffer, MESSAGE_BYTES);
    return ibv_wr_complete(qp);
}

static double measure(struct ibv_qp *qp, const struct ibv_mr *mr, long batch, long depth,
                      double seconds)
{
    static struct ibv_send_wr list[LONGEST_BATCH];
    struct ibv_sge sge = {(uintptr_t)buffer, MESSAGE_BYTES, mr->lkey};
    for (long i = 0; i < batch; i++)
        list[i] = (struct ibv_send_wr){.next = i + 1 < batch ? &list[i + 1] : NULL,
                                       .sg_list = &sge,
                                       .num_sge = 1,
                                       .opcode = IBV_WR_RDMA_WRITE,
                                       .send_flags = i + 1 < batch ? 0 : IBV_SEND_SIGNALED,
                                       .wr.rdma = {(uintptr_t)buffer, mr->rkey}};
    struct ibv_qp_ex *extended = ibv_qp_to_qp_ex(qp);
    struct ibv_send_wr *bad;
    struct ibv_wc wcs[64];
    long posted = 0;
    long completed = 0;
    double start_s = now_s();
    for (unsigned polls = 1; polls % POLLS_PER_CLOCK || now_s() - start_s < seconds; polls++) {
        for (; posted - completed + batch <= depth; posted += batch)
            MUST(!(extended ? post_by_wr(extended, mr->lkey, mr->rkey, batch)
                            : ibv_post_send(qp, list, &bad)));
        int count = ibv_poll_cq(qp->send_cq, 64, wcs);
        MUST(count == 0 || (count > 0 && wcs[count - 1].status == IBV_WC_SUCCESS));
        completed += count * batch;
    }
    return (double)completed / (now_s() - start_s) / 1e6;
}

int main(int argc, char **argv)
{
    MUST(argc == 5);
    bool by_wr = strcmp(argv[1], "wr") == 0;
    long batch = strtol(argv[2], NULL, 10);
    long depth = strtol(argv[3], NULL, 10);
    MUST(batch > 0 && batch <= LONGEST_BATCH && batch <= depth);
    struct ibv_device **devices = ibv_get_device_list(NULL);
    MUST(devices && *devices);
    struct ibv_context *context = ibv_open_device(*devices);
    MUST(context);
    struct ibv_pd *pd = ibv_alloc_pd(context);
    struct ibv_cq *cq = ibv_create_cq(context, (int)depth, NULL, NULL, 0);
    MUST(pd && cq);
    struct ibv_mr *mr =
        ibv_reg_mr(pd, buffer, sizeof buffer, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = cq,
        .recv_cq = cq,
        .cap = {.max_send_wr = (uint32_t)depth, .max_send_sge = 1},
        .qp_type = IBV_QPT_RC,
        .comp_mask = IBV_QP_INIT_ATTR_PD | (by_wr ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
        .pd = pd,
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE,
    };
    struct ibv_qp *qp = ibv_create_qp_ex(context, &attr);
    MUST(mr && qp);
    connect_to_itself(qp);
    printf("%f\n", measure(qp, mr, batch, depth, strtod(argv[4], NULL)));
    return 0;
}
