/* NVIDIA's GPUs, through the driver API, whose header the build does without. */
#include "base/library.h"
#include "rdma/gpu_driver.h"

#define ATTRIBUTE_DMA_BUF_SUPPORTED 124
#define HANDLE_TYPE_DMA_BUF_FD 1
#define FLAG_DMA_BUF_MAPPING_TYPE_PCIE 1
/* Since driver 515. An older one still serves nvidia_peermem. */
#define EXPORT_CALL "cuMemGetHandleForAddressRange"

typedef int export_fn(void *handle, unsigned long long address, size_t bytes, int type,
                      unsigned long long flags);

static struct {
    int (*init)(unsigned flags);
    int (*error_name)(int result, const char **name);
    int (*device_count)(int *count);
    int (*device_get)(int *device, int ordinal);
    int (*device_name)(char *name, int size, int device);
    int (*device_bus_id)(char *id, int size, int device);
    int (*device_attribute)(int *value, int attribute, int device);
    int (*context_retain)(void **context, int device);
    int (*context_release)(int device);
    int (*context_push)(void *context);
    int (*context_pop)(void **context);
    int (*synchronize)(void);
    int (*allocate)(unsigned long long *address, size_t bytes);
    int (*release)(unsigned long long address);
    int (*fill)(unsigned long long address, unsigned char value, size_t bytes);
} cuda;

static const struct library_symbol symbols[] = {
    {"cuInit", &cuda.init},
    {"cuGetErrorName", &cuda.error_name},
    {"cuDeviceGetCount", &cuda.device_count},
    {"cuDeviceGet", &cuda.device_get},
    {"cuDeviceGetName", &cuda.device_name},
    {"cuDeviceGetPCIBusId", &cuda.device_bus_id},
    {"cuDeviceGetAttribute", &cuda.device_attribute},
    {"cuDevicePrimaryCtxRetain", &cuda.context_retain},
    {"cuDevicePrimaryCtxRelease_v2", &cuda.context_release},
    {"cuCtxPushCurrent_v2", &cuda.context_push},
    {"cuCtxPopCurrent_v2", &cuda.context_pop},
    {"cuCtxSynchronize", &cuda.synchronize},
    {"cuMemAlloc_v2", &cuda.allocate},
    {"cuMemFree_v2", &cuda.release},
    {"cuMemsetD8_v2", &cuda.fill},
};

static struct library library = LIBRARY(symbols, "libcuda.so.1");

static bool check_as(enum fault_code code, int result, const char *call, struct fault *fault)
{
    if (result == 0)
        return true;
    const char *name = NULL;
    cuda.error_name(result, &name);
    return fault_set(fault, code, "%s failed: %s (%d)", call, name ? name : "error", result);
}

static bool check(int result, const char *call, struct fault *fault)
{
    return check_as(FAULT_SETUP_FAILED, result, call, fault) ||
           fault_hint(fault, "Look at the GPU's free memory and compute mode in nvidia-smi.");
}

static bool start(int *count, struct fault *fault)
{
    if (library_load(&library, "memory cuda", fault) &&
        check_as(FAULT_UNSUPPORTED, cuda.init(0), "cuInit", fault))
        return check(cuda.device_count(count), "cuDeviceGetCount", fault);
    return fault_hint(fault, "CUDA memory needs NVIDIA's driver and access to /dev/nvidia*, which "
                             "the drop-in gpu.conf gives the service. Or set memory to host.");
}

static bool get_device(int ordinal, int *device, struct fault *fault)
{
    return check(cuda.device_get(device, ordinal), "cuDeviceGet", fault);
}

static bool bus_id(int ordinal, char *out, int size, struct fault *fault)
{
    int device;
    return get_device(ordinal, &device, fault) &&
           check(cuda.device_bus_id(out, size, device), "cuDeviceGetPCIBusId", fault);
}

static bool model(int ordinal, char *out, int size, struct fault *fault)
{
    int device;
    return get_device(ordinal, &device, fault) &&
           check(cuda.device_name(out, size, device), "cuDeviceGetName", fault);
}

static bool enter(const struct gpu_allocation *allocation, struct fault *fault)
{
    return check(cuda.context_push(allocation->context), "cuCtxPushCurrent", fault);
}

static void leave(void)
{
    void *popped;
    cuda.context_pop(&popped);
}

static bool allocate_zeroed(struct gpu_allocation *allocation, struct fault *fault)
{
    unsigned long long address;
    if (!check(cuda.allocate(&address, allocation->bytes + GPU_PAGE_BYTES), "cuMemAlloc", fault))
        return false;
    allocation->unaligned = address;
    allocation->address = gpu_whole_pages(address);
    return check(cuda.fill(allocation->address, 0, allocation->bytes), "cuMemsetD8", fault) &&
           check(cuda.synchronize(), "cuCtxSynchronize", fault);
}

static bool allocate(struct gpu_allocation *allocation, struct fault *fault)
{
    void *context;
    if (!get_device(allocation->ordinal, &allocation->device, fault) ||
        !check(cuda.context_retain(&context, allocation->device), "cuDevicePrimaryCtxRetain",
               fault))
        return false;
    allocation->context = context;
    if (!enter(allocation, fault))
        return false;
    bool ok = allocate_zeroed(allocation, fault);
    leave();
    return ok;
}

static bool export(const struct gpu_allocation *allocation, bool data_direct,
                   struct gpu_dmabuf *dmabuf, struct fault *fault)
{
    export_fn *export_range = library_find(&library, EXPORT_CALL);
    int supported = 0;
    if (!export_range ||
        cuda.device_attribute(&supported, ATTRIBUTE_DMA_BUF_SUPPORTED, allocation->device) != 0 ||
        !supported)
        return fault_set(fault, FAULT_UNSUPPORTED, "the GPU's driver cannot export a dma-buf");
    if (!enter(allocation, fault))
        return false;
    dmabuf->offset = 0;
    int result =
        export_range(&dmabuf->fd, allocation->address, allocation->bytes, HANDLE_TYPE_DMA_BUF_FD,
                     data_direct ? FLAG_DMA_BUF_MAPPING_TYPE_PCIE : 0);
    leave();
    return check_as(FAULT_UNSUPPORTED, result, EXPORT_CALL, fault);
}

/* With a GPU's last allocation, the process's context on that GPU goes too. */
static void release(struct gpu_allocation *allocation)
{
    if (allocation->unaligned && enter(allocation, &(struct fault){0})) {
        cuda.release(allocation->unaligned);
        leave();
    }
    if (allocation->context)
        cuda.context_release(allocation->device);
}

const struct gpu_driver cuda_driver = {
    .registration_hint = "dmabuf needs NVIDIA's open kernel modules and rdma-core 34. peermem "
                         "needs `modprobe nvidia_peermem`. data_direct needs a NIC that has it, "
                         "rdma-core 54 and a driver for CUDA 12.8. Or set memory to host.",
    .start = start,
    .bus_id = bus_id,
    .model = model,
    .allocate = allocate,
    .export = export,
    .release = release,
};
