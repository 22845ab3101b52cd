/* AMD's GPUs, through HIP, whose header the build does without. */
#include "base/library.h"
#include "rdma/gpu_driver.h"

/* Of the HSA runtime, which HIP's library links. Old versions lack it. */
#define EXPORT_CALL "hsa_amd_portable_export_dmabuf"

typedef int export_fn(const void *address, size_t bytes, int *fd, uint64_t *offset);

static struct {
    const char *(*error_name)(int result);
    int (*device_count)(int *count);
    int (*device_name)(char *name, int size, int ordinal);
    int (*device_bus_id)(char *id, int size, int ordinal);
    int (*set_device)(int ordinal);
    int (*synchronize)(void);
    int (*allocate)(void **address, size_t bytes);
    int (*release)(void *address);
    int (*fill)(void *address, int value, size_t bytes);
} hip;

static const struct library_symbol symbols[] = {
    {"hipGetErrorName", &hip.error_name},
    {"hipGetDeviceCount", &hip.device_count},
    {"hipDeviceGetName", &hip.device_name},
    {"hipDeviceGetPCIBusId", &hip.device_bus_id},
    {"hipSetDevice", &hip.set_device},
    {"hipDeviceSynchronize", &hip.synchronize},
    {"hipMalloc", &hip.allocate},
    {"hipFree", &hip.release},
    {"hipMemset", &hip.fill},
};

/* AMD's packages need not be on the loader's path, and are newer than a distribution's ROCm 5. */
static struct library library = LIBRARY(symbols, "libamdhip64.so.7", "libamdhip64.so.6",
                                        "/opt/rocm/lib/libamdhip64.so", "libamdhip64.so.5");

static bool check_as(enum fault_code code, int result, const char *call, struct fault *fault)
{
    return result == 0 ||
           fault_set(fault, code, "%s failed: %s (%d)", call, hip.error_name(result), result);
}

static bool check(int result, const char *call, struct fault *fault)
{
    return check_as(FAULT_SETUP_FAILED, result, call, fault) ||
           fault_hint(fault, "Look at the GPU's free memory in amd-smi or rocm-smi.");
}

static void *pointer_to(uint64_t address)
{
    return (void *)(uintptr_t)address;
}

static bool start(int *count, struct fault *fault)
{
    return (library_load(&library, "memory rocm", fault) &&
            check_as(FAULT_UNSUPPORTED, hip.device_count(count), "hipGetDeviceCount", fault)) ||
           fault_hint(fault, "ROCm memory needs HIP's runtime and access to /dev/kfd and /dev/dri, "
                             "which the drop-in rocm.conf gives the service. Or set memory to "
                             "host.");
}

static bool bus_id(int ordinal, char *out, int size, struct fault *fault)
{
    return check(hip.device_bus_id(out, size, ordinal), "hipDeviceGetPCIBusId", fault);
}

static bool model(int ordinal, char *out, int size, struct fault *fault)
{
    return check(hip.device_name(out, size, ordinal), "hipDeviceGetName", fault);
}

static bool allocate(struct gpu_allocation *allocation, struct fault *fault)
{
    void *address;
    if (!check(hip.set_device(allocation->ordinal), "hipSetDevice", fault) ||
        !check(hip.allocate(&address, allocation->bytes + GPU_PAGE_BYTES), "hipMalloc", fault))
        return false;
    allocation->unaligned = (uintptr_t)address;
    allocation->address = gpu_whole_pages(allocation->unaligned);
    return check(hip.fill(pointer_to(allocation->address), 0, allocation->bytes), "hipMemset",
                 fault) &&
           check(hip.synchronize(), "hipDeviceSynchronize", fault);
}

/* A small allocation shares its dma-buf with others, so it has an offset there. */
static bool export(const struct gpu_allocation *allocation, bool data_direct,
                   struct gpu_dmabuf *dmabuf, struct fault *fault)
{
    (void)data_direct;
    export_fn *export_range = library_find(&library, EXPORT_CALL);
    if (!export_range)
        return fault_set(fault, FAULT_UNSUPPORTED, "this ROCm lacks " EXPORT_CALL);
    int status = export_range(pointer_to(allocation->address), allocation->bytes, &dmabuf->fd,
                              &dmabuf->offset);
    return status == 0 ||
           fault_set(fault, FAULT_UNSUPPORTED, EXPORT_CALL " failed: status 0x%x", status);
}

/* A thread's device is GPU 0 until it is set, and HIP would start using that one. */
static void release(struct gpu_allocation *allocation)
{
    if (!allocation->unaligned)
        return;
    hip.set_device(allocation->ordinal);
    hip.release(pointer_to(allocation->unaligned));
}

const struct gpu_driver rocm_driver = {
    .registration_hint = "peermem needs AMD's amdgpu-dkms, and a NIC driver with peer memory. "
                         "dmabuf needs rdma-core 34, and a kernel with CONFIG_PCI_P2PDMA and "
                         "CONFIG_DMABUF_MOVE_NOTIFY. Or set memory to host.",
    .start = start,
    .bus_id = bus_id,
    .model = model,
    .allocate = allocate,
    .export = export,
    .release = release,
};
