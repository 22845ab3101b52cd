/* A stand-in for libcuda.so.1, for use on the simulated NIC. Its addresses fault when the CPU
 * touches them, and it exports a memfd in place of a dma-buf, but only of memory that was zeroed.
 *
 * STANDIN_GPUS lists the GPUs' PCI addresses, parted by spaces. In the directory STANDIN_STATE it
 * keeps the file `held`, with the number of contexts and allocations, and fails each call that a
 * file is named after. */
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NO_DEVICE = 100,
    INVALID_CONTEXT = 201,
};

#define ADDRESS_CHARACTERS 12 /* 0000:3B:00.0 */
#define MAX_ALLOCATIONS 64
#define MISALIGNMENT 512 /* the real driver promises no whole pages either */
#define ATTRIBUTE_DMA_BUF_SUPPORTED 124

typedef unsigned long long gpu_address;

struct allocation {
    gpu_address start; /* 0 for a free slot */
    size_t bytes;
    gpu_address zeroed_start;
    size_t zeroed_bytes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation allocations[MAX_ALLOCATIONS];
static int held;
static _Thread_local void *current_context;

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static bool fails(const char *call)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", setting("STANDIN_STATE"), call);
    return access(path, F_OK) == 0;
}

static void hold(int change)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/held", setting("STANDIN_STATE"));
    pthread_mutex_lock(&lock);
    held += change;
    FILE *file = fopen(path, "we");
    if (file) {
        fprintf(file, "%d", held);
        fclose(file);
    }
    pthread_mutex_unlock(&lock);
}

/* The allocation that holds the range; a range of nothing at 0 finds a free slot. Needs the lock.
 */
static struct allocation *find(gpu_address start, size_t bytes)
{
    for (struct allocation *a = allocations; a < allocations + MAX_ALLOCATIONS; a++)
        if (start >= a->start && start + bytes <= a->start + a->bytes)
            return a;
    return NULL;
}

static int gpu_count(void)
{
    return (int)(strlen(setting("STANDIN_GPUS")) + 1) / (ADDRESS_CHARACTERS + 1);
}

int cuInit(unsigned flags)
{
    return flags == 0 && gpu_count() > 0 && !fails(__func__) ? SUCCESS : NO_DEVICE;
}

int cuGetErrorName(int result, const char **name)
{
    *name = result == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : NULL;
    return *name ? SUCCESS : INVALID_VALUE;
}

int cuDeviceGetCount(int *count)
{
    *count = gpu_count();
    return fails(__func__) ? INVALID_VALUE : SUCCESS;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return ordinal >= gpu_count() || fails(__func__) ? INVALID_VALUE : SUCCESS;
}

int cuDeviceGetName(char *name, int size, int device)
{
    (void)device;
    snprintf(name, (size_t)size, "Stand-in GPU");
    return fails(__func__) ? INVALID_VALUE : SUCCESS;
}

int cuDeviceGetPCIBusId(char *id, int size, int device)
{
    snprintf(id, (size_t)size, "%.*s", ADDRESS_CHARACTERS,
             setting("STANDIN_GPUS") + device * (ADDRESS_CHARACTERS + 1));
    return fails(__func__) ? INVALID_VALUE : SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    (void)device;
    *value = attribute == ATTRIBUTE_DMA_BUF_SUPPORTED && !fails(__func__);
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    (void)device;
    if (fails(__func__))
        return OUT_OF_MEMORY;
    *context = &held;
    hold(+1);
    return SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    (void)device;
    hold(-1);
    return SUCCESS;
}

int cuCtxPushCurrent_v2(void *context)
{
    if (!context || fails(__func__))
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
    return !current_context || fails(__func__) ? INVALID_CONTEXT : SUCCESS;
}

int cuMemAlloc_v2(gpu_address *address, size_t bytes)
{
    if (!current_context)
        return INVALID_CONTEXT;
    if (fails(__func__))
        return OUT_OF_MEMORY;
    char *range = mmap(NULL, bytes + MISALIGNMENT, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (range == MAP_FAILED)
        return OUT_OF_MEMORY;
    *address = (uintptr_t)range + MISALIGNMENT;
    pthread_mutex_lock(&lock);
    struct allocation *slot = find(0, 0);
    if (!slot)
        abort();
    *slot = (struct allocation){.start = *address, .bytes = bytes};
    pthread_mutex_unlock(&lock);
    hold(+1);
    return SUCCESS;
}

int cuMemFree_v2(gpu_address address)
{
    pthread_mutex_lock(&lock);
    struct allocation *allocation = find(address, 1);
    bool valid = current_context && allocation && allocation->start == address;
    if (valid) {
        munmap((void *)(uintptr_t)(address - MISALIGNMENT), allocation->bytes + MISALIGNMENT);
        *allocation = (struct allocation){0};
    }
    pthread_mutex_unlock(&lock);
    hold(valid ? -1 : 0);
    return valid ? SUCCESS : INVALID_VALUE;
}

int cuMemsetD8_v2(gpu_address address, unsigned char value, size_t bytes)
{
    pthread_mutex_lock(&lock);
    struct allocation *allocation = find(address, bytes);
    if (allocation) {
        allocation->zeroed_start = address;
        allocation->zeroed_bytes = value == 0 ? bytes : 0;
    }
    pthread_mutex_unlock(&lock);
    return !allocation || !current_context || fails(__func__) ? INVALID_VALUE : SUCCESS;
}

int cuMemGetHandleForAddressRange(int *fd, gpu_address address, size_t bytes, int type,
                                  unsigned long long flags)
{
    pthread_mutex_lock(&lock);
    const struct allocation *allocation = find(address, bytes);
    bool zeroed = allocation && address >= allocation->zeroed_start &&
                  address + bytes <= allocation->zeroed_start + allocation->zeroed_bytes;
    pthread_mutex_unlock(&lock);
    if (!zeroed || (address | bytes) % (unsigned)getpagesize() || type != 1 || flags != 0 ||
        !current_context || fails(__func__))
        return INVALID_VALUE;
    *fd = memfd_create("gpu", MFD_CLOEXEC);
    return *fd >= 0 && ftruncate(*fd, (off_t)bytes) == 0 ? SUCCESS : OUT_OF_MEMORY;
}
