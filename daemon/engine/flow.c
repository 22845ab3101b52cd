#include "engine/flow.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/number.h"
#include "engine/batching.h"
#include "engine/queues.h"
#include "engine/verify.h"
#include "rdma/release.h"

enum {
    QUEUE_ENTRY_BYTES = 128, /* a request and its completion */
};

static unsigned remote_access(const struct plan *plan, enum end end)
{
    bool answered_in_kind = !plan_streams(plan) && !plan->verb->fetches;
    return end == END_PASSIVE || answered_in_kind ? plan->verb->remote_access : 0;
}

/* On iWARP, what a read fetches arrives like a write. */
static unsigned memory_access(const struct flow *flow)
{
    const struct plan *plan = flow->context.plan;
    bool fetches = flow->end == END_ACTIVE && plan->verb->fetches;
    return fetches && flow->context.nic->local.fabric == FABRIC_IWARP
               ? IBV_ACCESS_REMOTE_WRITE
               : remote_access(plan, flow->end);
}

/* About what the prebuilt requests and the device's queues take. */
static size_t queue_bytes(const struct plan *plan, enum end end)
{
    size_t entries = plan->rx_depth;
    size_t prebuilt = 0;
    if (end == END_ACTIVE && plan_streams(plan)) {
        entries += plan->depth;
        prebuilt = batching_longest_round(plan);
    }
    return plan->qps * (entries * QUEUE_ENTRY_BYTES +
                        prebuilt * (sizeof(struct ibv_send_wr) + sizeof(struct ibv_sge)));
}

static const struct lane_ops *choose_ops(const struct plan *plan, enum end end)
{
    if (plan_transport(plan)->sockets)
        return tcp_step_ops(plan, end);
    if (plan_streams(plan))
        return end == END_ACTIVE ? source_ops(plan) : sink_ops(plan);
    return end == END_ACTIVE ? ping_ops(plan) : echo_ops(plan);
}

/* Zeroed, and on cache lines that no other worker writes. */
static void *allocate_apart(size_t bytes)
{
    bytes = buffers_round_up(bytes) + BUFFERS_CACHE_LINE;
    void *memory = aligned_alloc(BUFFERS_CACHE_LINE, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

static bool add_conns(struct flow *flow, struct lane *lane, unsigned first, unsigned count)
{
    size_t round = lane_is_source(lane) ? batching_longest_round(lane->plan) : 1;
    lane->conns = allocate_apart(count * sizeof *lane->conns);
    for (; lane->conns && lane->conn_count < count;) {
        struct conn *conn = &lane->conns[lane->conn_count];
        conn->index = first + lane->conn_count++;
        conn->socket = -1;
        conn->region = conn->index % flow->buffers.regions * flow->buffers.region_bytes;
        conn->wrs = allocate_apart(round * (sizeof *conn->wrs + sizeof *conn->sges));
        if (!conn->wrs)
            return false;
        conn->sges = (struct ibv_sge *)(conn->wrs + round);
        flow->conns[conn->index] = conn;
        if (plan_reorders(lane->plan) && !(conn->done_early = allocate_apart(flow->buffers.slots)))
            return false;
    }
    return lane->conns;
}

static bool add_lane(struct flow *flow, unsigned worker)
{
    const struct plan *plan = flow->context.plan;
    struct lane *lane = flow->lanes[worker] = allocate_apart(sizeof *lane);
    if (!lane)
        return false;
    lane->plan = plan;
    lane->end = flow->end;
    lane->ops = choose_ops(plan, flow->end);
    lane->buffers = &flow->buffers;
    lane->remote = &flow->remote;
    lane->ahs = flow->ahs;
    lane->epoll_fd = -1;
    lane->spins = 1;
    STAILQ_INIT(&lane->due);
    unsigned first = plan_first_qp(plan, worker);
    unsigned count = plan_first_qp(plan, worker + 1) - first;
    if (flow->end == END_ACTIVE && !plan_streams(plan)) {
        ticks_start(&lane->ticks);
        lane->histogram = calloc(1, sizeof *lane->histogram);
        lane->samples = allocate_apart(sizeof *lane->samples * plan->kept_samples * count);
        if (!lane->histogram || !lane->samples)
            return false;
    }
    return add_conns(flow, lane, first, count);
}

static bool open_lane(struct flow *flow, unsigned worker, struct ibv_comp_channel *channel,
                      struct fault *fault)
{
    if (!add_lane(flow, worker))
        return fault_call(fault, "calloc", ENOMEM);
    struct lane *lane = flow->lanes[worker];
    if (flow->context.pd)
        return queues_open(flow, lane, channel, remote_access(lane->plan, flow->end), fault);
    lane->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return lane->epoll_fd >= 0 || fault_call(fault, "epoll_create1", errno);
}

static bool allocate_address(struct flow_address *address, size_t rkeys, size_t qpns,
                             struct fault *fault)
{
    address->rkey_count = rkeys;
    address->qpn_count = qpns;
    address->rkeys = calloc(rkeys + qpns + 1, sizeof(uint32_t));
    if (!address->rkeys)
        return fault_call(fault, "calloc", ENOMEM);
    address->qpns = address->rkeys + rkeys;
    return true;
}

static bool publish_address(struct flow *flow, struct fault *fault)
{
    struct flow_address *address = &flow->address;
    size_t qpns = flow->context.pd ? flow->context.plan->qps : 0;
    if (!allocate_address(address, flow->buffers.mr_count, qpns, fault))
        return false;
    address->base = (uintptr_t)flow->buffers.base;
    for (size_t i = 0; i < address->rkey_count; i++)
        address->rkeys[i] = flow->buffers.mrs[i]->rkey;
    for (size_t i = 0; i < qpns; i++)
        address->qpns[i] = flow->conns[i]->qp->qp_num;
    return true;
}

/* A device would register the memory all the same, and then fail what it cannot page for. */
static bool check_paging(const struct flow_context *context, struct fault *fault)
{
    const struct plan *plan = context->plan;
    if (!(plan->access & IBV_ACCESS_ON_DEMAND))
        return true;
    struct ibv_device_attr_ex device;
    int error = ibv_query_device_ex(context->nic->context, NULL, &device);
    if (error)
        return fault_call(fault, "ibv_query_device_ex", error);
    const uint32_t by_transport[TRANSPORT_COUNT] = {
        [TRANSPORT_RC] = device.odp_caps.per_transport_caps.rc_odp_caps,
        [TRANSPORT_UC] = device.odp_caps.per_transport_caps.uc_odp_caps,
        [TRANSPORT_UD] = device.odp_caps.per_transport_caps.ud_odp_caps,
    };
    uint32_t needed = plan->verb->atomic          ? IBV_ODP_SUPPORT_ATOMIC
                      : plan->verb->fetches       ? IBV_ODP_SUPPORT_READ
                      : plan->verb->remote_access ? IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE
                      : plan->srq                 ? IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_SRQ_RECV
                                                  : IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV;
    return (by_transport[plan->transport] & needed) == needed ||
           fault_set(fault, FAULT_UNSUPPORTED,
                     "%s does not support on_demand_paging for a %s on this transport",
                     context->nic->local.device, plan->verb->name);
}

bool flow_open(struct flow *flow, const struct flow_context *context, enum end end,
               struct ibv_comp_channel *const *channels, struct fault *fault)
{
    const struct plan *plan = context->plan;
    flow->context = *context;
    flow->end = end;
    flow->lanes = calloc(plan->threads, sizeof(struct lane *));
    flow->conns = calloc(plan->qps, sizeof(struct conn *));
    if (!flow->lanes || !flow->conns)
        return fault_call(fault, "calloc", ENOMEM);
    if (!check_paging(context, fault) ||
        !buffers_open(&flow->buffers, plan, context->nic, context->pd, memory_access(flow),
                      queue_bytes(plan, end), fault))
        return false;
    if (plan->verify && end == END_PASSIVE && plan->verb->opcode == IBV_WR_RDMA_READ)
        verify_fill_targets(plan, &flow->buffers);
    for (unsigned worker = 0; worker < plan->threads; worker++)
        if (!open_lane(flow, worker, channels[worker], fault))
            return false;
    return publish_address(flow, fault);
}

static void free_lane(struct lane *lane)
{
    if (!lane)
        return;
    queues_close(lane);
    for (unsigned i = 0; i < lane->conn_count; i++) {
        if (lane->conns[i].socket >= 0)
            close(lane->conns[i].socket);
        free(lane->conns[i].wrs);
        free(lane->conns[i].done_early);
    }
    if (lane->epoll_fd >= 0)
        close(lane->epoll_fd);
    free(lane->conns);
    free(lane->histogram);
    free(lane->samples);
    free(lane);
}

void flow_close(struct flow *flow)
{
    for (unsigned i = 0; flow->lanes && i < flow->context.plan->threads; i++)
        free_lane(flow->lanes[i]);
    for (unsigned i = 0; i < PLAN_MAX_FLOW_LABELS && flow->ahs[i]; i++)
        RELEASE(ibv_destroy_ah, flow->ahs[i]);
    buffers_close(&flow->buffers);
    free(flow->lanes);
    free(flow->conns);
    free(flow->address.rkeys);
    free(flow->remote.rkeys);
    *flow = (struct flow){0};
}

bool flow_set_remote(struct flow *flow, const struct flow_address *remote, struct fault *fault)
{
    if (remote->rkey_count != flow->address.rkey_count ||
        remote->qpn_count != flow->address.qpn_count)
        return fault_set(fault, FAULT_PEER_INCOMPATIBLE,
                         "the peer made %zu queue pairs and %zu registrations, not %zu and %zu",
                         remote->qpn_count, remote->rkey_count, flow->address.qpn_count,
                         flow->address.rkey_count);
    if (!allocate_address(&flow->remote, remote->rkey_count, remote->qpn_count, fault))
        return false;
    flow->remote.base = remote->base;
    /* A peer's empty list is NULL, which memcpy must not get. */
    for (size_t i = 0; i < remote->rkey_count; i++)
        flow->remote.rkeys[i] = remote->rkeys[i];
    for (size_t i = 0; i < remote->qpn_count; i++)
        flow->remote.qpns[i] = remote->qpns[i];
    return true;
}

struct qp_settings flow_settings(const struct flow *flow, unsigned index)
{
    const struct plan *plan = flow->context.plan;
    struct qp_settings settings = plan->settings;
    settings.flow_label = plan->flow_labels[plan_label_of(plan, index)];
    return settings;
}

bool flow_connect_direct(struct flow *flow, struct fault *fault)
{
    const struct flow_context *context = &flow->context;
    const struct plan *plan = context->plan;
    int64_t labels = plan_transport(plan)->datagram ? number_max(plan->flow_label_count, 1) : 0;
    for (int64_t i = 0; i < labels; i++) {
        if (!interrupt_check(context->interrupt, fault))
            return false;
        flow->ahs[i] = qp_create_address(context->pd, context->nic, plan->flow_labels[i], fault);
        if (!flow->ahs[i])
            return false;
    }
    for (unsigned i = 0; i < plan->qps; i++) {
        struct qp_settings settings = flow_settings(flow, i);
        if (!interrupt_check(context->interrupt, fault) ||
            !qp_connect(flow->conns[i]->qp, context->nic, flow->remote.qpns[i], &settings, fault))
            return false;
    }
    return true;
}

bool flow_adopt_socket(struct flow *flow, unsigned index, int socket, struct fault *fault)
{
    unsigned worker = 0;
    while (plan_first_qp(flow->context.plan, worker + 1) <= index)
        worker++;
    struct conn *conn = flow->conns[index];
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLET, .data.ptr = conn};
    conn->socket = socket;
    return epoll_ctl(flow->lanes[worker]->epoll_fd, EPOLL_CTL_ADD, socket, &event) == 0 ||
           fault_call(fault, "epoll_ctl", errno);
}
