#include "rdma/gpu.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "rdma/gpu_driver.h"
#include "rdma/mlx5.h"
#include "rdma/pci.h"

typedef struct ibv_mr *register_dmabuf_fn(struct ibv_pd *pd, uint64_t offset, size_t length,
                                          uint64_t iova, int fd, int access);

static const struct gpu_driver *const drivers[MEMORY_KIND_COUNT] = {
    [MEMORY_CUDA] = &cuda_driver, [MEMORY_ROCM] = &rocm_driver};

struct gpu_buffer {
    const struct memory_traits *kind;
    const struct gpu_driver *driver;
    struct gpu_allocation allocation;
    struct gpu_dmabuf dmabuf;           /* its fd is -1 until it is exported */
    enum gpu_registration registration; /* the one asked for, and then the one that worked */
    char pci[PCI_TEXT_BYTES];
    char data_direct_pci[PCI_TEXT_BYTES]; /* empty where the NIC has no such function */
    struct gpu_use use;
};

static bool locate(const struct gpu_driver *driver, int ordinal, char pci[PCI_TEXT_BYTES],
                   struct fault *fault)
{
    char bus_id[32] = "";
    if (!driver->bus_id(ordinal, bus_id, sizeof bus_id, fault))
        return false;
    pci_format(pci_parse(bus_id), pci);
    return true;
}

/* -1 when no GPU has the address. A GPU that does not answer is passed over. */
static int find_gpu(const struct gpu_driver *driver, int count, int64_t wanted, const char *near)
{
    int found = wanted >= 0 ? -1 : 0;
    int64_t best = INT64_MIN;
    for (int ordinal = 0; ordinal < count; ordinal++) {
        char pci[PCI_TEXT_BYTES];
        if (!locate(driver, ordinal, pci, &(struct fault){0}))
            continue;
        if (wanted >= 0 && pci_parse(pci) == wanted)
            return ordinal;
        int64_t nearness = wanted < 0 && near[0] ? pci_nearness(near, pci) : INT64_MIN;
        if (nearness > best) {
            best = nearness;
            found = ordinal;
        }
    }
    return found;
}

static bool choose_gpu(struct gpu_buffer *buffer, struct memory_spec spec, const char *nic_pci,
                       struct fault *fault)
{
    const struct gpu_driver *driver = buffer->driver;
    const char *kind = buffer->kind->name;
    int count = 0;
    if (!driver->start(&count, fault))
        return false;
    /* The Data Direct function sits beside the NIC's GPU, and the NIC's own need not. */
    const char *near = buffer->data_direct_pci[0] ? buffer->data_direct_pci : nic_pci;
    int ordinal =
        spec.gpu.ordinal >= 0 ? spec.gpu.ordinal : find_gpu(driver, count, spec.gpu.pci, near);
    if (ordinal < 0 || ordinal >= count) {
        char which[PCI_TEXT_BYTES];
        if (ordinal < 0)
            pci_format(spec.gpu.pci, which);
        else
            text_format(which, sizeof which, "%d", ordinal);
        return fault_set(fault, FAULT_UNSUPPORTED, "there is no %s:%s: this host has %d GPU%s",
                         kind, which, count, count == 1 ? "" : "s");
    }
    char model[96] = "";
    if (!locate(driver, ordinal, buffer->pci, fault) ||
        !driver->model(ordinal, model, sizeof model, fault))
        return false;
    buffer->allocation.ordinal = ordinal;
    text_format(buffer->use.name, sizeof buffer->use.name, "%s:%d %s (%s)", kind, ordinal, model,
                buffer->pci);
    return true;
}

struct gpu_buffer *gpu_buffer_new(struct memory_spec spec, const struct open_port *nic,
                                  size_t bytes, struct fault *fault)
{
    struct gpu_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        fault_call(fault, "malloc", ENOMEM);
        return NULL;
    }
    *buffer = (struct gpu_buffer){.kind = &memory_kinds[spec.kind],
                                  .driver = drivers[spec.kind],
                                  .allocation.bytes = gpu_whole_pages(bytes),
                                  .dmabuf.fd = -1,
                                  .registration = spec.registration};
    pci_format(mlx5_data_direct_pci(nic->context), buffer->data_direct_pci);
    if (choose_gpu(buffer, spec, nic->local.pci, fault) &&
        buffer->driver->allocate(&buffer->allocation, fault))
        return buffer;
    gpu_buffer_free(buffer);
    return NULL;
}

static void close_dmabuf(struct gpu_buffer *buffer)
{
    if (buffer->dmabuf.fd >= 0)
        close(buffer->dmabuf.fd);
    buffer->dmabuf.fd = -1;
}

void gpu_buffer_free(struct gpu_buffer *buffer)
{
    close_dmabuf(buffer);
    buffer->driver->release(&buffer->allocation);
    free(buffer);
}

uint64_t gpu_buffer_address(const struct gpu_buffer *buffer)
{
    return buffer->allocation.address;
}

struct gpu_use gpu_buffer_use(const struct gpu_buffer *buffer)
{
    return buffer->use;
}

struct range {
    struct ibv_pd *pd;
    size_t offset;
    size_t bytes;
    unsigned access;
};

/* Passes on what `call` has just returned. EFAULT says that no module knows the address. */
static struct ibv_mr *checked(struct ibv_mr *mr, const char *call, struct fault *fault)
{
    if (!mr)
        fault_set(fault,
                  errno == EOPNOTSUPP || errno == EPROTONOSUPPORT || errno == EFAULT
                      ? FAULT_UNSUPPORTED
                      : FAULT_SETUP_FAILED,
                  "%s failed: %m", call);
    return mr;
}

static bool export_once(struct gpu_buffer *buffer, bool data_direct, struct fault *fault)
{
    if (buffer->dmabuf.fd >= 0)
        return true;
    struct gpu_dmabuf dmabuf;
    if (!buffer->driver->export(&buffer->allocation, data_direct, &dmabuf, fault))
        return false;
    buffer->dmabuf = dmabuf;
    return true;
}

static struct ibv_mr *register_dmabuf(struct gpu_buffer *buffer, struct range range,
                                      struct fault *fault)
{
    /* Found now and not when built, since sites often replace their distribution's rdma-core. */
    register_dmabuf_fn *call = dlsym(RTLD_DEFAULT, "ibv_reg_dmabuf_mr");
    if (!call)
        fault_set(fault, FAULT_UNSUPPORTED, "this host's libibverbs lacks ibv_reg_dmabuf_mr");
    if (!call || !export_once(buffer, false, fault))
        return NULL;
    return checked(call(range.pd, buffer->dmabuf.offset + range.offset, range.bytes,
                        buffer->allocation.address + range.offset, buffer->dmabuf.fd,
                        (int)range.access),
                   "ibv_reg_dmabuf_mr", fault);
}

static struct ibv_mr *register_peermem(struct gpu_buffer *buffer, struct range range,
                                       struct fault *fault)
{
    void *address = (void *)(uintptr_t)(buffer->allocation.address + range.offset);
    return checked(ibv_reg_mr(range.pd, address, range.bytes, range.access), "ibv_reg_mr", fault);
}

static struct ibv_mr *register_data_direct(struct gpu_buffer *buffer, struct range range,
                                           struct fault *fault)
{
    if (!buffer->data_direct_pci[0])
        fault_set(fault, FAULT_UNSUPPORTED, "libmlx5 reports no Data Direct for this NIC");
    if (!buffer->data_direct_pci[0] || !export_once(buffer, true, fault))
        return NULL;
    /* The kernel takes only ranges that start with a page. */
    size_t lead = range.offset % (size_t)getpagesize();
    size_t offset = range.offset - lead;
    return checked(mlx5_register_data_direct(
                       range.pd, buffer->dmabuf.offset + offset, lead + range.bytes,
                       buffer->allocation.address + offset, buffer->dmabuf.fd, range.access),
                   "mlx5dv_reg_dmabuf_mr", fault);
}

static struct ibv_mr *register_by(enum gpu_registration way, struct gpu_buffer *buffer,
                                  struct range range, struct fault *fault)
{
    if (way == GPU_REGISTRATION_DATA_DIRECT)
        return register_data_direct(buffer, range, fault);
    return way == GPU_REGISTRATION_DMABUF ? register_dmabuf(buffer, range, fault)
                                          : register_peermem(buffer, range, fault);
}

static bool is_worth_trying(const struct gpu_buffer *buffer, enum gpu_registration way)
{
    if (buffer->registration != GPU_REGISTRATION_AUTO)
        return way == buffer->registration;
    /* It is a short cut only to a GPU under the same root complex. */
    return way != GPU_REGISTRATION_DATA_DIRECT ||
           (buffer->data_direct_pci[0] && pci_same_root(buffer->data_direct_pci, buffer->pci));
}

/* The host is asked by trying, since the answer depends on two drivers, a kernel and rdma-core. */
struct ibv_mr *gpu_buffer_register(struct gpu_buffer *buffer, struct ibv_pd *pd, size_t offset,
                                   size_t bytes, unsigned access, struct fault *fault)
{
    enum fault_code code = FAULT_UNSUPPORTED;
    char reasons[sizeof fault->detail] = "";
    for (const enum gpu_registration *way = buffer->kind->registrations;
         *way != GPU_REGISTRATION_AUTO; way++) {
        if (!is_worth_trying(buffer, *way))
            continue;
        const char *name = gpu_registration_names[*way];
        struct fault refusal = {0};
        struct ibv_mr *mr =
            register_by(*way, buffer, (struct range){pd, offset, bytes, access}, &refusal);
        if (mr) {
            if (reasons[0])
                log_debug("registered %s by %s%s", buffer->use.name, name, reasons);
            buffer->registration = *way;
            text_copy(buffer->use.registration, sizeof buffer->use.registration, name);
            return mr;
        }
        close_dmabuf(buffer);
        text_append(reasons, sizeof reasons, "; %s: %s", name, refusal.detail);
        if (refusal.code != FAULT_UNSUPPORTED)
            code = refusal.code;
    }
    fault_set(fault, code, "%s cannot register the memory of %s%s", pd->context->device->name,
              buffer->use.name, reasons);
    fault_hint(fault, "%s", buffer->driver->registration_hint);
    return NULL;
}
