#include "rdma/qp.h"

#include <errno.h>
#include <stdlib.h>

#include "base/text.h"
#include "rdma/efa.h"
#include "rdma/memlock.h"
#include "rdma/mlx5.h"
#include "rdma/release.h"
#include "rdma/transport.h"

enum {
    HOP_LIMIT = 64,
    RNR_TIMER_CODE = 1, /* 10 microseconds; credits should make it moot */
    PSN_MASK = 0xffffff,
};

/* Without extras, libibverbs turns this into ibv_create_qp. */
static struct ibv_qp *make(struct ibv_pd *pd, const struct ibv_qp_init_attr *attr,
                           const struct qp_extras *extras)
{
    struct ibv_qp_init_attr_ex extended = {
        .send_cq = attr->send_cq,
        .recv_cq = attr->recv_cq,
        .srq = attr->srq,
        .cap = attr->cap,
        .qp_type = attr->qp_type,
        .sq_sig_all = attr->sq_sig_all,
        .comp_mask = IBV_QP_INIT_ATTR_PD | (extras->send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
        .pd = pd,
        .send_ops_flags = extras->send_ops,
    };
    if (attr->qp_type == transport_of(TRANSPORT_SRD)->qp_type)
        return efa_create_srd(pd->context, &extended);
    if (extras->gpu_memory && mlx5_calls_for(pd->context))
        return mlx5_create_qp_without_scatter(pd->context, &extended);
    return extras->make ? extras->make(pd->context, &extended)
                        : ibv_create_qp_ex(pd->context, &extended);
}

static bool is_granted(struct ibv_pd *pd, const struct ibv_qp_init_attr *attr,
                       const struct qp_extras *extras)
{
    struct ibv_qp *qp = make(pd, attr, extras);
    if (qp)
        RELEASE(ibv_destroy_qp, qp);
    return qp;
}

/* Raises `*member` of `attr`, which the device accepts as it is, as far towards `asked` as the
 * device allows. */
static void raise_to_limit(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
                           const struct qp_extras *extras, uint32_t *member, uint32_t asked)
{
    uint32_t granted = *member;
    uint32_t refused = asked + 1;
    for (*member = asked; *member > granted; *member = granted + (refused - granted) / 2)
        *(is_granted(pd, attr, extras) ? &granted : &refused) = *member;
    *member = granted;
}

/* Limits depend on each other, and verbs tells few of them, so it finds them by trying. */
static void explain_refusal(const struct open_port *nic, struct ibv_pd *pd,
                            const struct ibv_qp_init_attr *asked, const struct qp_extras *extras,
                            int error, struct fault *fault)
{
    struct ibv_qp_init_attr attr = *asked;
    attr.cap.max_send_wr = 1;
    attr.cap.max_recv_wr = attr.srq ? 0 : 1;
    attr.cap.max_inline_data = 0;
    if (!is_granted(pd, &attr, extras)) {
        if (extras->send_ops && is_granted(pd, &attr, &(struct qp_extras){0})) {
            fault_set(fault, FAULT_UNSUPPORTED, "%s cannot post this verb with the ibv_wr_* calls",
                      nic->local.device);
            fault_hint(fault, "Set posting to post_send.");
            return;
        }
        fault_set(fault, FAULT_UNSUPPORTED, "%s does not support the transport %s%s",
                  nic->local.device, transport_of_qp_type(attr.qp_type)->name,
                  attr.srq ? " with srq" : "");
        return;
    }
    const struct {
        const char *field;
        uint32_t *member;
        uint32_t asked;
    } limits[] = {
        {"depth", &attr.cap.max_send_wr, asked->cap.max_send_wr},
        {"rx_depth", &attr.cap.max_recv_wr, asked->cap.max_recv_wr},
        {"inline", &attr.cap.max_inline_data, asked->cap.max_inline_data},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(limits) && fault->code == FAULT_NONE; i++) {
        raise_to_limit(pd, &attr, extras, limits[i].member, limits[i].asked);
        if (*limits[i].member < limits[i].asked)
            fault_set(fault, FAULT_UNSUPPORTED, "%s: %u is more than the %u that %s allows",
                      limits[i].field, limits[i].asked, *limits[i].member, nic->local.device);
    }
    fault_call(fault, "ibv_create_qp", error);
}

struct ibv_qp *qp_create(const struct open_port *nic, struct ibv_pd *pd,
                         struct ibv_qp_init_attr *attr, bool may_lower_inline, struct fault *fault)
{
    return qp_create_with(nic, pd, attr, &(struct qp_extras){0}, may_lower_inline, fault);
}

struct ibv_qp *qp_create_with(const struct open_port *nic, struct ibv_pd *pd,
                              struct ibv_qp_init_attr *attr, const struct qp_extras *extras,
                              bool may_lower_inline, struct fault *fault)
{
    static const uint32_t common_limits[] = {236, 220, 188, 128, 96, 64, 32, 0};
    size_t next = 0;
    for (;;) {
        struct ibv_qp *qp = make(pd, attr, extras);
        if (qp)
            return qp;
        if (!may_lower_inline || attr->cap.max_inline_data == 0)
            break;
        while (common_limits[next] >= attr->cap.max_inline_data)
            next++;
        attr->cap.max_inline_data = common_limits[next];
    }
    if (errno == EINVAL || errno == EOPNOTSUPP)
        explain_refusal(nic, pd, attr, extras, errno, fault);
    else
        memlock_fail_call(fault, "ibv_create_qp", errno);
    return NULL;
}

/* On RoCE the kernel resolves the next hop inside these calls. */
static bool fail_addressing(const char *call, int error, const struct open_port *nic,
                            struct fault *fault)
{
    error = abs(error);
    if (error != ETIMEDOUT && error != ENETUNREACH && error != EHOSTUNREACH)
        return fault_call(fault, call, error);
    return fault_set(
        fault, FAULT_RDMA_PATH_BLOCKED, "%s (%s) %s %s", nic->local.device, nic->local.ip,
        error == ENETUNREACH ? "has no route to" : "gets no ARP or ND answer for", nic->remote.ip);
}

bool qp_modify(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, const struct open_port *nic,
               struct fault *fault)
{
    int error = ibv_modify_qp(qp, attr, mask);
    return !error || fail_addressing("ibv_modify_qp", error, nic, fault);
}

bool qp_init(struct ibv_qp *qp, const struct open_port *nic, unsigned access, struct fault *fault)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .pkey_index = (uint16_t)nic->pkey_index,
        .port_num = (uint8_t)nic->local.port,
        .qp_access_flags = access,
        .qkey = QP_UD_KEY,
    };
    int mask = IBV_QP_STATE | IBV_QP_PORT;
    mask |= transport_of_qp_type(qp->qp_type)->datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
    mask |= nic->local.fabric == FABRIC_IWARP ? 0 : IBV_QP_PKEY_INDEX;
    return qp_modify(qp, &attr, mask, nic, fault);
}

static struct ibv_ah_attr address_of(const struct open_port *nic, uint32_t flow_label)
{
    bool global = nic->local.fabric != FABRIC_INFINIBAND || nic->local.grh_required ||
                  nic->remote.grh_required ||
                  nic->local.gid.global.subnet_prefix != nic->remote.gid.global.subnet_prefix ||
                  flow_label || nic->traffic_class;
    return (struct ibv_ah_attr){
        .is_global = global,
        .grh = {.dgid = nic->remote.gid,
                .sgid_index = (uint8_t)nic->local.gid_index,
                .hop_limit = HOP_LIMIT,
                .flow_label = flow_label,
                .traffic_class = (uint8_t)nic->traffic_class},
        .dlid = (uint16_t)nic->remote.lid,
        .sl = (uint8_t)nic->service_level,
        .port_num = (uint8_t)nic->local.port,
    };
}

static enum ibv_mtu mtu_code(int bytes)
{
    enum ibv_mtu code = IBV_MTU_256;
    while (code < IBV_MTU_4096 && 128 << code < bytes)
        code++;
    return code;
}

void qp_apply_settings(struct ibv_qp_attr *attr, const struct open_port *nic,
                       const struct qp_settings *settings)
{
    attr->ah_attr = address_of(nic, settings->flow_label);
    attr->path_mtu = mtu_code(nic->mtu);
    attr->max_dest_rd_atomic = (uint8_t)settings->outstanding_reads;
    attr->max_rd_atomic = (uint8_t)settings->outstanding_reads;
    attr->min_rnr_timer = RNR_TIMER_CODE;
    attr->rnr_retry = QP_RNR_RETRY_FOR_EVER;
    attr->timeout = (uint8_t)settings->ack_timeout_exponent;
    attr->retry_cnt = (uint8_t)settings->retry_count;
}

bool qp_connect(struct ibv_qp *qp, const struct open_port *nic, uint32_t remote_qpn,
                const struct qp_settings *settings, struct fault *fault)
{
    const struct transport_traits *transport = transport_of_qp_type(qp->qp_type);
    int receive_mask = IBV_QP_STATE;
    int send_mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
    if (!transport->datagram)
        receive_mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    if (transport->ack_timeout) {
        receive_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
        send_mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    }
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR,
        .dest_qp_num = remote_qpn,
        .rq_psn = settings->psn & PSN_MASK,
        .sq_psn = settings->psn & PSN_MASK,
    };
    qp_apply_settings(&attr, nic, settings);
    if (!qp_modify(qp, &attr, receive_mask, nic, fault))
        return false;
    attr.qp_state = IBV_QPS_RTS;
    return qp_modify(qp, &attr, send_mask, nic, fault);
}

struct ibv_ah *qp_create_address(struct ibv_pd *pd, const struct open_port *nic,
                                 uint32_t flow_label, struct fault *fault)
{
    struct ibv_ah_attr attr = address_of(nic, flow_label);
    struct ibv_ah *ah = ibv_create_ah(pd, &attr);
    if (!ah)
        fail_addressing("ibv_create_ah", errno, nic, fault);
    return ah;
}

static const char *status_hint(enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
        return "The far end stopped acknowledging: look for drops under load (PFC, ECN, a bad "
               "cable), or raise ack_timeout_exponent.";
    case IBV_WC_RESP_TIMEOUT_ERR:
        return "The far end stopped answering: check that its instance runs, and that the security "
               "group allows all traffic to and from itself.";
    case IBV_WC_RNR_RETRY_EXC_ERR:
        return "The far end had no receive posted: look for a starved worker there.";
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_REM_ACCESS_ERR:
    case IBV_WC_REM_OP_ERR:
        return "A NIC could not reach the test's memory: look for IOMMU or PCIe ACS messages in "
               "the kernel logs.";
    case IBV_WC_REM_INV_REQ_ERR:
        return "The far end refused the request: check that its device supports the verb and the "
               "MTU.";
    default:
        return NULL;
    }
}

bool qp_fail_completion(const struct ibv_wc *wc, struct fault *fault)
{
    if (fault->code != FAULT_NONE)
        return false;
    fault_set(fault, FAULT_COMPLETION_ERROR, "%s (status %d, vendor error 0x%x) on queue pair %u",
              ibv_wc_status_str(wc->status), (int)wc->status, wc->vendor_err, wc->qp_num);
    fault->secondary = wc->status == IBV_WC_WR_FLUSH_ERR;
    if (wc->status == IBV_WC_RETRY_EXC_ERR || wc->status == IBV_WC_RESP_TIMEOUT_ERR)
        fault->side = FAULT_SIDE_PATH;
    const char *hint = status_hint(wc->status);
    return hint && fault_hint(fault, "%s", hint);
}
