/* Creating queue pairs and taking them through their states. Every call blocks. */
#pragma once

#include "rdma/open_port.h"

#define QP_UD_KEY 0x1b3c5d7f
#define QP_GRH_BYTES 40
#define QP_RNR_RETRY_FOR_EVER 7

struct qp_settings {
    uint32_t psn; /* the same at both ends */
    int ack_timeout_exponent;
    int retry_count;
    int outstanding_reads;
    uint32_t flow_label;
};

/* With `may_lower_inline`, it lowers `attr->cap.max_inline_data` until the device accepts it, since
 * no device attribute gives that limit. A fault names the limit that was exceeded. The caller
 * destroys the result. */
struct ibv_qp *qp_create(const struct open_port *nic, struct ibv_pd *pd,
                         struct ibv_qp_init_attr *attr, bool may_lower_inline, struct fault *fault);

/* What ibv_create_qp cannot ask for. */
struct qp_extras {
    uint64_t send_ops; /* the verbs for ibv_wr_*, as send_ops_flags; 0 for none */
    bool gpu_memory;   /* what arrives must not pass through the CPU */
    /* A vendor's call to use in place of ibv_create_qp_ex, or NULL. */
    struct ibv_qp *(*make)(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
};

/* As qp_create. */
struct ibv_qp *qp_create_with(const struct open_port *nic, struct ibv_pd *pd,
                              struct ibv_qp_init_attr *attr, const struct qp_extras *extras,
                              bool may_lower_inline, struct fault *fault);

/* Moves it to INIT, where receives can be posted. */
bool qp_init(struct ibv_qp *qp, const struct open_port *nic, unsigned access, struct fault *fault);

/* Moves it through RTR to RTS. */
bool qp_connect(struct ibv_qp *qp, const struct open_port *nic, uint32_t remote_qpn,
                const struct qp_settings *settings, struct fault *fault);

/* Writes the test's settings into the attributes for RTR or RTS. */
void qp_apply_settings(struct ibv_qp_attr *attr, const struct open_port *nic,
                       const struct qp_settings *settings);

bool qp_modify(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, const struct open_port *nic,
               struct fault *fault);

/* For UD. The caller destroys the result. */
struct ibv_ah *qp_create_address(struct ibv_pd *pd, const struct open_port *nic,
                                 uint32_t flow_label, struct fault *fault);

/* Records completion_error, with what that status usually means. Returns false. */
bool qp_fail_completion(const struct ibv_wc *wc, struct fault *fault);
