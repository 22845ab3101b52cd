/* SRD, the transport of AWS's EFA, through libefa, which is loaded when it is first needed. Every
 * call blocks. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

/* What a device and its provider can do on SRD. Plain data. */
struct srd_limits {
    char missing[256]; /* why there is no SRD; else empty */
    bool reads;
    bool writes;
    int64_t rdma_bytes; /* the largest read or write */
};

struct srd_limits efa_query_srd(struct ibv_context *context);

/* As ibv_create_qp_ex, for the type IBV_QPT_DRIVER. */
struct ibv_qp *efa_create_srd(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
