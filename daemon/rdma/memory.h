/* The memory that a test registers: zeroed, page-aligned, near the NIC, and within the limits on
 * locked memory. Every call blocks. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "base/fault.h"
#include "memory/reservation.h"
#include "rdma/gpu.h"

struct memory_request {
    struct memory_spec spec;
    size_t bytes;
    size_t queue_bytes; /* allocated elsewhere, and counted against `pinned_limit` with it */
    int numa_node;      /* -1 for any */
    const struct open_port *nic;     /* lent for the call; only a GPU's memory needs it */
    int64_t pinned_limit;            /* the daemon's own limit, over all live allocations */
    struct reservation *reservation; /* lent for the call; NULL only for a few pages */
};

struct memory;

/* What memory_new maps for `bytes`: whole pages, and at most 2^56. */
int64_t memory_rounded_bytes(enum memory_kind kind, size_t bytes);

/* NULL with memlock_limit, limit_exceeded, unsupported or setup_failed in `fault`. */
struct memory *memory_new(const struct memory_request *request, struct fault *fault);

/* Every registration must be gone. May run on any thread. */
void memory_free(struct memory *memory);

/* The address for work requests. The CPU may use it unless it is a GPU's. */
char *memory_address(const struct memory *memory);

struct gpu_use memory_gpu_use(const struct memory *memory);

/* Registers a part, at its own address. The caller deregisters it. NULL and `fault` on failure. */
struct ibv_mr *memory_register(struct memory *memory, struct ibv_pd *pd, size_t offset,
                               size_t bytes, unsigned access, struct fault *fault);
