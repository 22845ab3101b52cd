#include "rdma/efa.h"

#include <errno.h>
#include <infiniband/efadv.h>

#include "base/library.h"
#include "base/text.h"

/* EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE, which Debian 12's header lacks. */
#define CAN_WRITE (1U << 3)

static __typeof__(efadv_query_device) *query_device;
static __typeof__(efadv_create_qp_ex) *create_qp;

static const struct library_symbol symbols[] = {
    {"efadv_query_device", &query_device},
    {"efadv_create_qp_ex", &create_qp},
};

static struct library library = LIBRARY(symbols, "libefa.so.1");

static bool load(struct fault *fault)
{
    return library_load(&library, "the transport srd", fault);
}

struct srd_limits efa_query_srd(struct ibv_context *context)
{
    struct fault fault = {0};
    struct efadv_device_attr attr = {0};
    int error = load(&fault) ? query_device(context, &attr, sizeof attr) : 0;
    if (error)
        fault_call(&fault, "efadv_query_device", error);
    struct srd_limits limits = {
        .reads = attr.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ,
        .writes = attr.device_caps & CAN_WRITE,
        .rdma_bytes = attr.max_rdma_size,
    };
    text_copy(limits.missing, sizeof limits.missing, fault.detail);
    return limits;
}

struct ibv_qp *efa_create_srd(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    struct efadv_qp_init_attr srd = {.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD};
    if (load(&(struct fault){0}))
        return create_qp(context, attr, &srd, sizeof srd);
    errno = EOPNOTSUPP;
    return NULL;
}
