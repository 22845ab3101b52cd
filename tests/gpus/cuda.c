/* A stand-in for libcuda.so.1. */
#include <stdio.h>

#include "gpus.h"

enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NO_DEVICE = 100,
    INVALID_CONTEXT = 201,
};

#define ATTRIBUTE_DMA_BUF_SUPPORTED 124
#define FLAG_DMA_BUF_MAPPING_TYPE_PCIE 1

typedef unsigned long long gpu_address;

static int primary_context;
static _Thread_local void *current_context;

int cuInit(unsigned flags)
{
    return flags == 0 && gpus_count() > 0 && !gpus_fail(__func__) ? SUCCESS : NO_DEVICE;
}

int cuGetErrorName(int result, const char **name)
{
    *name = result == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : NULL;
    return *name ? SUCCESS : INVALID_VALUE;
}

int cuDeviceGetCount(int *count)
{
    *count = gpus_count();
    return gpus_fail(__func__) ? INVALID_VALUE : SUCCESS;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return ordinal >= gpus_count() || gpus_fail(__func__) ? INVALID_VALUE : SUCCESS;
}

int cuDeviceGetName(char *name, int size, int device)
{
    (void)device;
    snprintf(name, (size_t)size, "Stand-in GPU");
    return gpus_fail(__func__) ? INVALID_VALUE : SUCCESS;
}

int cuDeviceGetPCIBusId(char *id, int size, int device)
{
    gpus_bus_id(id, size, device);
    return gpus_fail(__func__) ? INVALID_VALUE : SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    (void)device;
    *value = attribute == ATTRIBUTE_DMA_BUF_SUPPORTED && !gpus_fail(__func__);
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    (void)device;
    if (gpus_fail(__func__))
        return OUT_OF_MEMORY;
    *context = &primary_context;
    gpus_hold(+1);
    return SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    (void)device;
    gpus_hold(-1);
    return SUCCESS;
}

int cuCtxPushCurrent_v2(void *context)
{
    if (!context || gpus_fail(__func__))
        return INVALID_CONTEXT;
    current_context = context;
    return SUCCESS;
}

int cuCtxPopCurrent_v2(void **context)
{
    *context = current_context;
    current_context = NULL;
    return *context ? SUCCESS : INVALID_CONTEXT;
}

int cuCtxSynchronize(void)
{
    return !current_context || gpus_fail(__func__) ? INVALID_CONTEXT : SUCCESS;
}

int cuMemAlloc_v2(gpu_address *address, size_t bytes)
{
    if (!current_context)
        return INVALID_CONTEXT;
    *address = gpus_fail(__func__) ? 0 : gpus_allocate(bytes);
    return *address ? SUCCESS : OUT_OF_MEMORY;
}

int cuMemFree_v2(gpu_address address)
{
    return current_context && gpus_free(address) ? SUCCESS : INVALID_VALUE;
}

int cuMemsetD8_v2(gpu_address address, unsigned char value, size_t bytes)
{
    return current_context && gpus_fill(address, value, bytes) && !gpus_fail(__func__)
               ? SUCCESS
               : INVALID_VALUE;
}

int cuMemGetHandleForAddressRange(int *fd, gpu_address address, size_t bytes, int type,
                                  unsigned long long flags)
{
    bool pcie = flags == FLAG_DMA_BUF_MAPPING_TYPE_PCIE;
    if (type != 1 || (flags && !pcie) || !current_context || gpus_fail(__func__) ||
        (pcie && gpus_fail("pcie_mapping")))
        return INVALID_VALUE;
    *fd = gpus_export(address, bytes, 0, pcie ? "gpu_over_pcie" : "gpu");
    return *fd >= 0 ? SUCCESS : INVALID_VALUE;
}
