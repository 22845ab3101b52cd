#include "request/outline.h"

#include <sys/param.h>

#include "request/request_internal.h"

#include "base/number.h"

bool request_uses_gpu(const struct request *request)
{
    return memory_is_gpu(request->sides[ROLE_LOCAL].memory.kind) ||
           memory_is_gpu(request->sides[ROLE_REMOTE].memory.kind);
}

bool request_has_direction(const struct request *request, enum direction direction)
{
    return request->direction == DIRECTION_BOTH || request->direction == direction;
}

enum role request_active_role(const struct request *request, enum direction direction)
{
    bool pulls = request->kind == KIND_BANDWIDTH && request->verb == VERB_READ;
    return (direction == DIRECTION_FORWARD) != pulls ? ROLE_LOCAL : ROLE_REMOTE;
}

enum direction request_direction_of(const struct request *request, enum role role, enum end end)
{
    bool active_forward = request_active_role(request, DIRECTION_FORWARD) == role;
    return active_forward == (end == END_ACTIVE) ? DIRECTION_FORWARD : DIRECTION_REVERSE;
}

int64_t request_pkey_index(const struct request *request, enum role role)
{
    int64_t own = request->sides[role].pkey_index;
    return own != REQUEST_UNSET ? own : request->sides[!role].pkey_index;
}

/* Where a write's last byte may land first, only immediate data can end a round trip. */
static const struct verb *verb_of(const struct request *request)
{
    bool announced = request->verb == VERB_WRITE && request->kind != KIND_BANDWIDTH &&
                     !transport_of(request->transport)->ordered;
    return &verb_table[announced ? VERB_WRITE_IMM : request->verb];
}

struct plan request_outline(const struct request *request)
{
    struct plan plan = {
        .kind = request->kind,
        .verb = verb_of(request),
        .transport = request->transport,
        .use_cm = request->connect == CONNECT_CM,
        .srq = request->srq,
        .verify = request->verify,
        .mr_per_buffer = request->mr_per_buffer,
        .posting = request->posting,
        .qps = (unsigned)request->qps,
        .threads = (unsigned)request->threads,
        .smallest_size = UINT32_MAX,
        .flow_label_count = (unsigned)request->flow_label.count,
    };
    for (size_t i = 0; i < request->size_bytes.count; i++) {
        plan.smallest_size = (uint32_t)number_min(plan.smallest_size, request->size_bytes.items[i]);
        plan.largest_size = (uint32_t)number_max(plan.largest_size, request->size_bytes.items[i]);
    }
    for (size_t i = 0; i < request->flow_label.count; i++)
        plan.flow_labels[i] = (uint32_t)request->flow_label.items[i];
    return plan;
}

int64_t request_datagram_bytes(const struct request *request)
{
    return request->mtu > 0 ? request->mtu : REQUEST_MAX_MTU;
}

double request_traffic_s(const struct request *request)
{
    double run_s = MAX(request->duration_s, 0) + request->warmup_s;
    if (request->gap_s > 0 && request->iterations > 0)
        run_s += request->gap_s * (double)request->iterations *
                 (double)howmany(request->qps, request->threads);
    if (request->load.on)
        run_s = 2 * run_s + request->load.warmup_s;
    return (double)request->size_bytes.count * run_s + request->cooldown_s;
}
