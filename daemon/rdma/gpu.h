/* A buffer on a GPU of any vendor: which GPU, and how the NIC is given it. Every call blocks. */
#pragma once

#include "rdma/memory_kind.h"
#include "rdma/open_port.h"

/* What a result says of it. Both are empty for other memory. */
struct gpu_use {
    char name[128];        /* such as "cuda:0 NVIDIA H100 (0000:1b:00.0)" */
    char registration[16]; /* one of gpu_registration_names, once it is registered */
};

struct gpu_buffer;

/* Zeroed. NULL with unsupported or setup_failed. */
struct gpu_buffer *gpu_buffer_new(struct memory_spec spec, const struct open_port *nic,
                                  size_t bytes, struct fault *fault);

/* Every registration must be gone. May run on any thread. */
void gpu_buffer_free(struct gpu_buffer *buffer);

uint64_t gpu_buffer_address(const struct gpu_buffer *buffer);
struct gpu_use gpu_buffer_use(const struct gpu_buffer *buffer);

/* As memory_register. The first call finds a way that works, and later ones keep to it. */
struct ibv_mr *gpu_buffer_register(struct gpu_buffer *buffer, struct ibv_pd *pd, size_t offset,
                                   size_t bytes, unsigned access, struct fault *fault);
