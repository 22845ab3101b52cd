#include "rdma/cuda.h"

#include <ctype.h>
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "base/text.h"
#include "rdma/pci.h"

#define DRIVER_LIBRARY "libcuda.so.1"

/* From the driver API, whose header the build does without. */
#define ATTRIBUTE_DMA_BUF_SUPPORTED 124
#define HANDLE_TYPE_DMA_BUF_FD 1

/* The exported range must be whole pages of the host and of the GPU. */
#define GPU_PAGE_BYTES UINT64_C(65536)
#define BUS_ID_BYTES 32

static struct {
    int (*init)(unsigned flags);
    int (*error_name)(int result, const char **name);
    int (*device_count)(int *count);
    int (*device_get)(int *device, int ordinal);
    int (*device_name)(char *name, int size, int device);
    int (*device_bus_id)(char *id, int size, int device);
    int (*device_attribute)(int *value, int attribute, int device);
    int (*context_retain)(struct CUctx_st **context, int device);
    int (*context_release)(int device);
    int (*context_push)(struct CUctx_st *context);
    int (*context_pop)(struct CUctx_st **context);
    int (*synchronize)(void);
    int (*allocate)(unsigned long long *address, size_t bytes);
    int (*release)(unsigned long long address);
    int (*fill)(unsigned long long address, unsigned char value, size_t bytes);
    int (*export_range)(void *handle, unsigned long long address, size_t bytes, int type,
                        unsigned long long flags);
} driver;

static const struct {
    const char *name;
    void *slot;
} symbols[] = {
    {"cuInit", &driver.init},
    {"cuGetErrorName", &driver.error_name},
    {"cuDeviceGetCount", &driver.device_count},
    {"cuDeviceGet", &driver.device_get},
    {"cuDeviceGetName", &driver.device_name},
    {"cuDeviceGetPCIBusId", &driver.device_bus_id},
    {"cuDeviceGetAttribute", &driver.device_attribute},
    {"cuDevicePrimaryCtxRetain", &driver.context_retain},
    {"cuDevicePrimaryCtxRelease_v2", &driver.context_release},
    {"cuCtxPushCurrent_v2", &driver.context_push},
    {"cuCtxPopCurrent_v2", &driver.context_pop},
    {"cuCtxSynchronize", &driver.synchronize},
    {"cuMemAlloc_v2", &driver.allocate},
    {"cuMemFree_v2", &driver.release},
    {"cuMemsetD8_v2", &driver.fill},
    {"cuMemGetHandleForAddressRange", &driver.export_range},
};

static pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
static void *driver_library; /* never closed once used: the driver starts threads of its own */

static bool hint_driver(struct fault *fault)
{
    return fault_hint(fault, "GPU memory needs NVIDIA's open kernel modules, version 515 or later, "
                             "and access to /dev/nvidia*. Or set memory to host.");
}

static bool open_driver(struct fault *fault)
{
    void *library = dlopen(DRIVER_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fault_set(fault, FAULT_UNSUPPORTED, "memory cuda needs the NVIDIA driver: %s",
                         dlerror());
    for (size_t i = 0; i < ARRAY_LENGTH(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function) {
            dlclose(library);
            return fault_set(fault, FAULT_UNSUPPORTED, "%s is too old: it lacks %s", DRIVER_LIBRARY,
                             symbols[i].name);
        }
        *(void **)symbols[i].slot = function;
    }
    driver_library = library;
    return true;
}

static bool check_as(enum fault_code code, int result, const char *call, struct fault *fault)
{
    if (result == 0)
        return true;
    const char *name = NULL;
    driver.error_name(result, &name);
    return fault_set(fault, code, "%s failed: %s (%d)", call, name ? name : "error", result);
}

static bool check(int result, const char *call, struct fault *fault)
{
    return check_as(FAULT_SETUP_FAILED, result, call, fault) ||
           fault_hint(fault, "Look at the GPU's free memory and compute mode in nvidia-smi.");
}

static bool start_driver(struct fault *fault)
{
    pthread_mutex_lock(&driver_lock);
    bool loaded = driver_library || open_driver(fault);
    pthread_mutex_unlock(&driver_lock);
    return (loaded && check_as(FAULT_UNSUPPORTED, driver.init(0), "cuInit", fault)) ||
           hint_driver(fault);
}

static bool locate(int ordinal, int *device, char bus_id[BUS_ID_BYTES], struct fault *fault)
{
    if (!check(driver.device_get(device, ordinal), "cuDeviceGet", fault) ||
        !check(driver.device_bus_id(bus_id, BUS_ID_BYTES, *device), "cuDeviceGetPCIBusId", fault))
        return false;
    for (char *c = bus_id; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return true;
}

/* A GPU that does not answer is passed over. */
static int find_nearest(int count, const char *nic_pci)
{
    int nearest = 0;
    int64_t best = INT64_MIN;
    for (int ordinal = 0; nic_pci && nic_pci[0] && ordinal < count; ordinal++) {
        int device;
        char bus_id[BUS_ID_BYTES];
        if (!locate(ordinal, &device, bus_id, &(struct fault){0}))
            continue;
        int64_t nearness = pci_nearness(nic_pci, bus_id);
        if (nearness > best) {
            best = nearness;
            nearest = ordinal;
        }
    }
    return nearest;
}

static bool choose_gpu(struct cuda_buffer *buffer, int ordinal, const char *nic_pci,
                       struct fault *fault)
{
    int count = 0;
    if (!check(driver.device_count(&count), "cuDeviceGetCount", fault))
        return false;
    if (ordinal < 0)
        ordinal = find_nearest(count, nic_pci);
    if (ordinal >= count)
        return fault_set(fault, FAULT_UNSUPPORTED, "there is no cuda:%d: this host has %d GPU%s",
                         ordinal, count, count == 1 ? "" : "s");

    char bus_id[BUS_ID_BYTES];
    char model[96];
    if (!locate(ordinal, &buffer->device, bus_id, fault) ||
        !check(driver.device_name(model, sizeof model, buffer->device), "cuDeviceGetName", fault))
        return false;
    text_format(buffer->gpu_name, sizeof buffer->gpu_name, "cuda:%d %s (%s)", ordinal, model,
                bus_id);

    int supported = 0;
    if (driver.device_attribute(&supported, ATTRIBUTE_DMA_BUF_SUPPORTED, buffer->device) == 0 &&
        supported)
        return true;
    fault_set(fault, FAULT_UNSUPPORTED, "%s cannot export memory as a dma-buf", buffer->gpu_name);
    return hint_driver(fault);
}

static uint64_t whole_pages(uint64_t bytes)
{
    return (bytes + GPU_PAGE_BYTES - 1) & ~(GPU_PAGE_BYTES - 1);
}

static bool allocate_and_export(struct cuda_buffer *buffer, size_t bytes, struct fault *fault)
{
    bytes = whole_pages(bytes);
    if (!check(driver.allocate(&buffer->allocation, bytes + GPU_PAGE_BYTES), "cuMemAlloc", fault))
        return false;
    buffer->address = whole_pages(buffer->allocation);
    if (!check(driver.fill(buffer->address, 0, bytes), "cuMemsetD8", fault) ||
        !check(driver.synchronize(), "cuCtxSynchronize", fault))
        return false;
    int fd;
    int result = driver.export_range(&fd, buffer->address, bytes, HANDLE_TYPE_DMA_BUF_FD, 0);
    if (!check_as(FAULT_UNSUPPORTED, result, "cuMemGetHandleForAddressRange", fault))
        return hint_driver(fault);
    buffer->dmabuf_fd = fd;
    return true;
}

bool cuda_allocate(struct cuda_buffer *buffer, int ordinal, const char *nic_pci, size_t bytes,
                   struct fault *fault)
{
    *buffer = (struct cuda_buffer){.dmabuf_fd = -1};
    if (!start_driver(fault) || !choose_gpu(buffer, ordinal, nic_pci, fault) ||
        !check(driver.context_retain(&buffer->context, buffer->device), "cuDevicePrimaryCtxRetain",
               fault))
        return false;
    bool ok = check(driver.context_push(buffer->context), "cuCtxPushCurrent", fault);
    if (ok) {
        struct CUctx_st *popped;
        ok = allocate_and_export(buffer, bytes, fault);
        driver.context_pop(&popped);
    }
    if (!ok)
        cuda_release(buffer);
    return ok;
}

void cuda_release(struct cuda_buffer *buffer)
{
    if (buffer->dmabuf_fd >= 0)
        close(buffer->dmabuf_fd);
    if (buffer->allocation && driver.context_push(buffer->context) == 0) {
        struct CUctx_st *popped;
        driver.release(buffer->allocation);
        driver.context_pop(&popped);
    }
    driver.context_release(buffer->device);
}
