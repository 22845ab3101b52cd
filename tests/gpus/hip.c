/* A stand-in for libamdhip64, and for the one call of the HSA runtime that it links. */
#include <stdio.h>

#include "gpus.h"

enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NO_DEVICE = 100,
    HSA_INVALID_ALLOCATION = 0x1003,
    EXPORT_OFFSET = 65536,
};

/* HIP would take GPU 0 on a thread that has set none. */
static _Thread_local bool has_device;

const char *hipGetErrorName(int result)
{
    return result == OUT_OF_MEMORY ? "hipErrorOutOfMemory" : "hipErrorUnknown";
}

int hipGetDeviceCount(int *count)
{
    *count = gpus_count();
    return *count == 0 || gpus_fail(__func__) ? NO_DEVICE : SUCCESS;
}

int hipDeviceGetName(char *name, int size, int ordinal)
{
    snprintf(name, (size_t)size, "Stand-in GPU");
    return ordinal >= gpus_count() || gpus_fail(__func__) ? INVALID_VALUE : SUCCESS;
}

int hipDeviceGetPCIBusId(char *id, int size, int ordinal)
{
    gpus_bus_id(id, size, ordinal);
    return gpus_fail(__func__) ? INVALID_VALUE : SUCCESS;
}

int hipSetDevice(int ordinal)
{
    has_device = ordinal < gpus_count() && !gpus_fail(__func__);
    return has_device ? SUCCESS : INVALID_VALUE;
}

int hipDeviceSynchronize(void)
{
    return !has_device || gpus_fail(__func__) ? INVALID_VALUE : SUCCESS;
}

int hipMalloc(void **address, size_t bytes)
{
    *address = !has_device || gpus_fail(__func__) ? NULL : (void *)(uintptr_t)gpus_allocate(bytes);
    return *address ? SUCCESS : OUT_OF_MEMORY;
}

int hipFree(void *address)
{
    return has_device && gpus_free((uintptr_t)address) ? SUCCESS : INVALID_VALUE;
}

int hipMemset(void *address, int value, size_t bytes)
{
    return gpus_fill((uintptr_t)address, value, bytes) && !gpus_fail(__func__) ? SUCCESS
                                                                               : INVALID_VALUE;
}

int hsa_amd_portable_export_dmabuf(const void *address, size_t bytes, int *fd, uint64_t *offset)
{
    *offset = EXPORT_OFFSET;
    *fd = gpus_fail(__func__) ? -1 : gpus_export((uintptr_t)address, bytes, EXPORT_OFFSET, "gpu");
    return *fd >= 0 ? SUCCESS : HSA_INVALID_ALLOCATION;
}
