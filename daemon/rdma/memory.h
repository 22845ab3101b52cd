/* The memory that a test registers: zeroed, page-aligned, near the NIC, and within the limits on
 * locked memory. Every call blocks. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "base/fault.h"
#include "memory/reservation.h"

enum memory_kind {
    MEMORY_HOST,
    MEMORY_HUGEPAGES,
    MEMORY_CUDA,
};

struct memory_spec {
    enum memory_kind kind;
    int gpu; /* for MEMORY_CUDA: its ordinal, or -1 for the one nearest the NIC */
};

struct memory_request {
    struct memory_spec spec;
    size_t bytes;
    size_t queue_bytes;   /* allocated elsewhere, and counted against `pinned_limit` with it */
    int numa_node;        /* -1 for any */
    const char *nic_pci;  /* may be empty */
    int64_t pinned_limit; /* the daemon's own limit, over all live allocations */
    struct reservation *reservation; /* lent for the call; NULL only for a few pages */
};

struct memory;

/* What memory_new maps for `bytes`: whole pages, and at most 2^56. */
int64_t memory_rounded_bytes(enum memory_kind kind, size_t bytes);

/* NULL with memlock_limit, limit_exceeded, unsupported or setup_failed in `fault`. */
struct memory *memory_new(const struct memory_request *request, struct fault *fault);

/* Every registration must be gone. May run on any thread. */
void memory_free(struct memory *memory);

/* The address for work requests. The CPU may use it unless the kind is MEMORY_CUDA. */
char *memory_address(const struct memory *memory);

/* Such as "cuda:0 NVIDIA H100 (0000:1b:00.0)"; NULL for other kinds. Lives as long as `memory`. */
const char *memory_gpu_name(const struct memory *memory);

/* Registers a part, at its own address. The caller deregisters it. NULL and `fault` on failure. */
struct ibv_mr *memory_register(struct memory *memory, struct ibv_pd *pd, size_t offset,
                               size_t bytes, unsigned access, struct fault *fault);
