/* A stand-in for libefa. SIMNIC_SRD_VERBS names what the device has beyond sends. */
#include <errno.h>
#include <infiniband/efadv.h>
#include <stdlib.h>
#include <string.h>

#include "fabric.h"

#define CAN_WRITE (1U << 3)

static bool has(const char *verb)
{
    const char *verbs = getenv("SIMNIC_SRD_VERBS");
    return verbs && strstr(verbs, verb);
}

int efadv_query_device(struct ibv_context *ibvctx, struct efadv_device_attr *attr, uint32_t inlen)
{
    (void)ibvctx;
    memset(attr, 0, inlen);
    attr->device_caps =
        (has("read") ? EFADV_DEVICE_ATTR_CAPS_RDMA_READ : 0) | (has("write") ? CAN_WRITE : 0);
    attr->max_rdma_size = attr->device_caps ? SRD_RDMA_BYTES : 0;
    return 0;
}

struct ibv_qp *efadv_create_qp_ex(struct ibv_context *ibvctx, struct ibv_qp_init_attr_ex *attr_ex,
                                  struct efadv_qp_init_attr *efa_attr, uint32_t inlen)
{
    const uint64_t writes = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    uint64_t offered = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM |
                       (has("read") ? IBV_QP_EX_WITH_RDMA_READ : 0) | (has("write") ? writes : 0);
    if (inlen == sizeof *efa_attr && efa_attr->driver_qp_type == EFADV_QP_DRIVER_TYPE_SRD &&
        attr_ex->qp_type == IBV_QPT_DRIVER && !(attr_ex->send_ops_flags & ~offered))
        return ibv_create_qp_ex(ibvctx, attr_ex);
    errno = EOPNOTSUPP;
    return NULL;
}
