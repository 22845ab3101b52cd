/* What rdma/gpu.c needs of a GPU vendor's library. Every call blocks, and may run on any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/fault.h"

/* What is exported must be whole pages of the host and of the GPU. */
#define GPU_PAGE_BYTES UINT64_C(65536)

struct gpu_allocation {
    int ordinal;
    size_t bytes;     /* whole pages */
    uint64_t address; /* at the start of a page */
    /* The driver's own, and zero until it has them. */
    uint64_t unaligned;
    int device;
    void *context;
};

struct gpu_dmabuf {
    int fd;
    uint64_t offset; /* of the allocation's `address` */
};

struct gpu_driver {
    const char *registration_hint; /* what each way to register its memory needs */

    /* Loads the library on first use. The other calls need it to have succeeded. */
    bool (*start)(int *count, struct fault *fault);
    bool (*bus_id)(int ordinal, char *out, int size, struct fault *fault);
    bool (*model)(int ordinal, char *out, int size, struct fault *fault);
    /* Zeroed memory, for `ordinal` and `bytes`. It needs `release` even when it fails. */
    bool (*allocate)(struct gpu_allocation *allocation, struct fault *fault);
    /* The caller closes the descriptor. */
    bool (*export)(const struct gpu_allocation *allocation, bool data_direct,
                   struct gpu_dmabuf *dmabuf, struct fault *fault);
    void (*release)(struct gpu_allocation *allocation);
};

extern const struct gpu_driver cuda_driver;
extern const struct gpu_driver rocm_driver;

static inline uint64_t gpu_whole_pages(uint64_t bytes)
{
    return (bytes + GPU_PAGE_BYTES - 1) & ~(GPU_PAGE_BYTES - 1);
}
