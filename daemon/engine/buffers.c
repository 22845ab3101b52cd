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

void buffers_lay_out(struct buffers *buffers, const struct plan *plan)
{
    bool own_slots = plan->verify || plan->mr_per_buffer;
    size_t payload = plan->largest_size;
    if (plan_transport(plan)->sockets && plan_streams(plan))
        payload = (size_t)number_max((int64_t)payload, TCP_READ_BYTES);
    buffers->headroom = plan_transport(plan)->header_bytes ? BUFFERS_CACHE_LINE : 0;
    buffers->slot_bytes = buffers->headroom + buffers_round_up(payload);

    int64_t in_flight = number_max(plan->depth, plan_uses_receives(plan) ? plan->rx_depth : 0);
    int64_t cycle = number_max(CYCLE_BYTES / (int64_t)buffers->slot_bytes, 1);
    if (!plan_streams(plan))
        buffers->slots = SLOT_INBOX + 1;
    else if (own_slots)
        buffers->slots = (unsigned)number_power_of_two_above(in_flight);
    else
        buffers->slots = (unsigned)number_power_of_two_below(cycle);
    buffers->region_bytes = buffers->slots * buffers->slot_bytes;

    bool shareable = !own_slots && !plan_watches_memory(plan) && !plan_transport(plan)->sockets;
    int64_t affordable = SHARED_BYTES / (int64_t)buffers->region_bytes;
    buffers->regions = shareable ? (unsigned)number_clamp(affordable, 1, plan->qps) : plan->qps;
}

static bool register_all(struct buffers *buffers, const struct plan *plan, struct ibv_pd *pd,
                         unsigned access, struct fault *fault)
{
    size_t count = plan->mr_per_buffer ? (size_t)buffers->regions * buffers->slots : 1;
    size_t bytes = plan->mr_per_buffer ? buffers->slot_bytes : buffers_bytes(buffers);
    if (count > BUFFERS_MAX_REGISTRATIONS)
        return fault_set(fault, FAULT_UNSUPPORTED,
                         "mr_per_buffer needs %zu registrations for these qps and depths, and at "
                         "most %d are made",
                         count, BUFFERS_MAX_REGISTRATIONS);
    buffers->mrs = calloc(count, sizeof(struct ibv_mr *));
    if (!buffers->mrs)
        return fault_call(fault, "calloc", ENOMEM);
    for (; buffers->mr_count < count; buffers->mr_count++) {
        buffers->mrs[buffers->mr_count] =
            memory_register(buffers->memory, pd, buffers->mr_count * bytes, bytes, access, fault);
        if (!buffers->mrs[buffers->mr_count])
            return false;
    }
    return true;
}

bool buffers_open(struct buffers *buffers, const struct plan *plan, const struct open_port *nic,
                  struct ibv_pd *pd, unsigned remote_access, size_t queue_bytes,
                  struct fault *fault)
{
    buffers_lay_out(buffers, plan);
    struct memory_request request = {
        .spec = plan->memory,
        .bytes = buffers_bytes(buffers),
        .queue_bytes = queue_bytes,
        .numa_node = plan->numa_node >= 0 ? plan->numa_node : nic->local.numa_node,
        .nic = nic,
        .pinned_limit = plan->pinned_limit,
        .reservation = plan->reservation,
    };
    buffers->memory = memory_new(&request, fault);
    if (!buffers->memory)
        return false;
    buffers->base = memory_address(buffers->memory);

    /* Varied bits stress a marginal link more than zeroes do. Atomics count up from zero. */
    if (!memory_is_gpu(plan->memory.kind) && !plan->verb->atomic)
        payload_fill(buffers->base, request.bytes, plan->secret);

    unsigned access = IBV_ACCESS_LOCAL_WRITE | remote_access | plan->access;
    return !pd || register_all(buffers, plan, pd, access, fault);
}

void buffers_close(struct buffers *buffers)
{
    for (unsigned i = 0; i < buffers->mr_count; i++)
        RELEASE(ibv_dereg_mr, buffers->mrs[i]);
    free(buffers->mrs);
    if (buffers->memory)
        memory_free(buffers->memory);
    *buffers = (struct buffers){0};
}
