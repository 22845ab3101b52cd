#include "engine/buffers.h"

#include <errno.h>
#include <stdlib.h>

#include "base/number.h"
#include "engine/payload.h"
#include "rdma/release.h"

enum {
    /* Small messages cycle through this much, since a NIC slows down on one cache line. */
    CYCLE_BYTES = 4096,
    TCP_READ_BYTES = 128 * 1024,
    SHARED_BYTES = 16 * 1024 * 1024,
};

void arena_lay_out(struct arena *arena, const struct plan *plan)
{
    bool own_slots = plan->verify || plan->mr_per_buffer;
    size_t payload = plan->largest_size;
    if (plan->transport == TRANSPORT_TCP && plan_streams(plan))
        payload = (size_t)number_max((int64_t)payload, TCP_READ_BYTES);
    arena->headroom = plan->transport == TRANSPORT_UD ? ARENA_CACHE_LINE : 0;
    arena->slot_bytes = arena->headroom + arena_round_up(payload);

    int64_t in_flight = number_max(plan->depth, plan_uses_receives(plan) ? plan->rx_depth : 0);
    int64_t cycle = number_max(CYCLE_BYTES / (int64_t)arena->slot_bytes, 1);
    if (!plan_streams(plan))
        arena->slots = SLOT_INBOX + 1;
    else if (own_slots)
        arena->slots = (unsigned)number_power_of_two_above(in_flight);
    else
        arena->slots = (unsigned)number_power_of_two_below(cycle);
    arena->region_bytes = arena->slots * arena->slot_bytes;

    bool shareable = !own_slots && !plan_watches_memory(plan) && plan->transport != TRANSPORT_TCP;
    int64_t affordable = SHARED_BYTES / (int64_t)arena->region_bytes;
    arena->regions = shareable ? (unsigned)number_clamp(affordable, 1, plan->qps) : plan->qps;
}

static bool register_all(struct arena *arena, const struct plan *plan, struct ibv_pd *pd,
                         unsigned access, struct fault *fault)
{
    size_t count = plan->mr_per_buffer ? (size_t)arena->regions * arena->slots : 1;
    size_t bytes = plan->mr_per_buffer ? arena->slot_bytes : arena_bytes(arena);
    if (count > ARENA_MAX_REGISTRATIONS)
        return fault_set(fault, FAULT_UNSUPPORTED,
                         "mr_per_buffer needs %zu registrations for these qps and depths, and at "
                         "most %d are made",
                         count, ARENA_MAX_REGISTRATIONS);
    arena->mrs = calloc(count, sizeof(struct ibv_mr *));
    if (!arena->mrs)
        return fault_call(fault, "calloc", ENOMEM);
    for (; arena->mr_count < count; arena->mr_count++) {
        arena->mrs[arena->mr_count] =
            memory_register(arena->memory, pd, arena->mr_count * bytes, bytes, access, fault);
        if (!arena->mrs[arena->mr_count])
            return false;
    }
    return true;
}

bool arena_open(struct arena *arena, const struct plan *plan, const struct link *link,
                struct ibv_pd *pd, unsigned remote_access, size_t queue_bytes, struct fault *fault)
{
    arena_lay_out(arena, plan);
    struct memory_request request = {
        .spec = plan->memory,
        .bytes = arena_bytes(arena),
        .queue_bytes = queue_bytes,
        .numa_node = link->local.numa_node,
        .nic_pci = link->local.pci,
        .pinned_limit = plan->pinned_limit,
        .reservation = plan->reservation,
    };
    arena->memory = memory_new(&request, fault);
    if (!arena->memory)
        return false;
    arena->base = memory_address(arena->memory);

    /* Varied bits stress a marginal link more than zeroes do. Atomics count up from zero. */
    if (plan->memory.kind != MEMORY_CUDA && !plan->verb->atomic)
        pattern_fill(arena->base, request.bytes, plan->secret);

    unsigned access = IBV_ACCESS_LOCAL_WRITE | remote_access;
    if (plan_streams(plan))
        access |= IBV_ACCESS_RELAXED_ORDERING;
    return !pd || register_all(arena, plan, pd, access, fault);
}

void arena_close(struct arena *arena)
{
    for (unsigned i = 0; i < arena->mr_count; i++)
        RELEASE(ibv_dereg_mr, arena->mrs[i]);
    free(arena->mrs);
    if (arena->memory)
        memory_free(arena->memory);
    *arena = (struct arena){0};
}
