/* GPU memory, through NVIDIA's driver library, which is loaded on first use. Every call blocks. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/fault.h"

struct CUctx_st;

struct cuda_buffer {
    uint64_t address; /* on the GPU; the dma-buf starts here */
    int dmabuf_fd;
    char gpu_name[160];

    int device;
    struct CUctx_st *context;
    unsigned long long allocation;
};

/* Zeroed memory on GPU `ordinal`, or with -1 on the one nearest `nic_pci`. On failure nothing is
 * left to release. */
bool cuda_allocate(struct cuda_buffer *buffer, int ordinal, const char *nic_pci, size_t bytes,
                   struct fault *fault);

/* Any thread. Releasing a GPU's last buffer also releases the process's context on that GPU. */
void cuda_release(struct cuda_buffer *buffer);
