#include "rdma/memory_kind.h"

const struct memory_traits memory_kinds[] = {
    [MEMORY_HOST] = {.name = "host"},
    [MEMORY_HUGEPAGES] = {.name = "hugepages", .huge_pages = true},
    /* NCCL's order. */
    [MEMORY_CUDA] = {.name = "cuda",
                     .gpu = true,
                     .registrations = {GPU_REGISTRATION_DATA_DIRECT, GPU_REGISTRATION_DMABUF,
                                       GPU_REGISTRATION_PEERMEM}},
    /* amdgpu may move a dma-buf to host memory where the kernel allows no peer-to-peer DMA. */
    [MEMORY_ROCM] = {.name = "rocm",
                     .gpu = true,
                     .registrations = {GPU_REGISTRATION_PEERMEM, GPU_REGISTRATION_DMABUF}},
};

const char *const gpu_registration_names[] = {
    [GPU_REGISTRATION_AUTO] = "auto",
    [GPU_REGISTRATION_DMABUF] = "dmabuf",
    [GPU_REGISTRATION_PEERMEM] = "peermem",
    [GPU_REGISTRATION_DATA_DIRECT] = "data_direct",
};

bool memory_can_register(enum memory_kind kind, enum gpu_registration registration)
{
    if (!memory_is_gpu(kind))
        return true;
    const enum gpu_registration *way = memory_kinds[kind].registrations;
    while (*way != registration && *way != GPU_REGISTRATION_AUTO)
        way++;
    return *way == registration;
}
