#include "collective/queues.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/number.h"
#include "engine/footprint.h"
#include "engine/payload.h"
#include "engine/queues.h"
#include "rdma/memlock.h"
#include "rdma/qp.h"
#include "rdma/release.h"

enum {
    BUFFER_BYTES = 2 * RANK_CHUNK_BYTES,
    DEEPEST = 64, /* 16 MiB, or a third of a millisecond at 400 Gb/s */
    SHALLOWEST = 8,
    REQUESTS_PER_PORT = 512,
    /* Credits queue behind the peer's own data, and come in steps. */
    RECEIVES_PER_SEND = 4,
    INLINE_BYTES = 64,
    /* 537 ms. The link's rate is not known yet, and seven of them end before a stall would. */
    ACK_TIMEOUT_EXPONENT = 17,
    RETRY_COUNT = 6, /* Soft-RoCE takes 7 for "never give up" */
};

static uint32_t receive_depth(const struct rank_queues *queues)
{
    return queues->depth * RECEIVES_PER_SEND;
}

static bool fit_depth(struct rank_queues *queues, int64_t count, const struct config_limits *limits,
                      struct fault *fault)
{
    const struct ibv_device_attr *device = &queues->nic->device;
    if (count > limits->qps)
        return fault_set(fault, FAULT_LIMIT_EXCEEDED,
                         "each port needs %" PRId64
                         " queue pairs, and this host's limit is %" PRId64
                         " (qps under [limits] in its config)",
                         count, limits->qps);
    int64_t room = number_min(device->max_qp_wr, device->max_cqe / count) / RECEIVES_PER_SEND;
    if (count > device->max_qp || room < 2)
        return fault_set(fault, FAULT_UNSUPPORTED,
                         "%s has no room for %" PRId64 " queue pairs: it allows %d, with %d "
                         "requests each and %d in a completion queue",
                         queues->nic->local.device, count, device->max_qp, device->max_qp_wr,
                         device->max_cqe);
    queues->depth =
        (uint32_t)number_min(number_clamp(REQUESTS_PER_PORT / count, SHALLOWEST, DEEPEST), room);
    queues->address.credits = receive_depth(queues) - RANK_CREDIT_RETURNS;
    return true;
}

static bool create_buffer(struct rank_queues *queues, int64_t count, struct memory_spec spec,
                          int64_t pinned_limit, struct fault *fault)
{
    const struct open_port *nic = queues->nic;
    int64_t queue_bytes =
        count * queues_pair_bytes(queues->depth, receive_depth(queues), INLINE_BYTES);
    struct memory_need need = footprint_of_threads(1, spec.kind);
    footprint_add_buffer(&need, spec.kind, BUFFER_BYTES);
    need.bytes += queue_bytes;
    if (!(queues->reservation = reservation_new("", need, fault)))
        return false;
    if (!(queues->pd = ibv_alloc_pd(nic->context)))
        return fault_call(fault, "ibv_alloc_pd", errno);
    struct memory_request request = {.spec = spec,
                                     .bytes = BUFFER_BYTES,
                                     .queue_bytes = (size_t)queue_bytes,
                                     .numa_node = nic->local.numa_node,
                                     .nic = nic,
                                     .pinned_limit = pinned_limit,
                                     .reservation = queues->reservation};
    if (!(queues->memory = memory_new(&request, fault)))
        return false;
    /* Varied bits stress a marginal link more than zeroes do. */
    if (!memory_is_gpu(spec.kind))
        payload_fill(memory_address(queues->memory), RANK_CHUNK_BYTES, queues->group.rank);
    queues->mr = memory_register(
        queues->memory, queues->pd, 0, BUFFER_BYTES,
        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_RELAXED_ORDERING, fault);
    if (!queues->mr)
        return false;
    queues->address.buffer = (uintptr_t)memory_address(queues->memory) + RANK_CHUNK_BYTES;
    queues->address.key = queues->mr->rkey;
    return true;
}

static struct ibv_cq *create_cq(const struct rank_queues *queues, int64_t entries,
                                struct fault *fault)
{
    struct ibv_cq *cq = ibv_create_cq(queues->nic->context, (int)entries, NULL, queues->channel, 0);
    if (!cq)
        memlock_fail_call(fault, "ibv_create_cq", errno);
    return cq;
}

static bool add_pair(struct rank_queues *queues, const struct qp_extras *extras,
                     struct fault *fault)
{
    size_t index = queues->address.qpn_count;
    struct ibv_qp_init_attr attr = {.send_cq = queues->sends,
                                    .recv_cq = queues->receives,
                                    .cap = {.max_send_wr = queues->depth,
                                            .max_recv_wr = receive_depth(queues),
                                            .max_send_sge = 1,
                                            .max_recv_sge = 1,
                                            .max_inline_data = queues->inline_bytes},
                                    .qp_type = IBV_QPT_RC};
    if (!(queues->qps[index] =
              qp_create_with(queues->nic, queues->pd, &attr, extras, index == 0, fault)))
        return false;
    queues->inline_bytes = attr.cap.max_inline_data;
    queues->address.qpns[queues->address.qpn_count++] = queues->qps[index]->qp_num;
    return true;
}

bool rank_queues_open(struct rank_queues *queues, const struct request *request,
                      const struct config_limits *limits, const struct interrupt *interrupt,
                      struct fault *fault)
{
    const struct request_side *side = &request->sides[ROLE_LOCAL];
    int64_t count = (int64_t)collective_peer_count(queues->group) * queues->qps_per_peer;
    if (!fit_depth(queues, count, limits, fault) ||
        !create_buffer(queues, count, side->memory, limits->pinned_bytes, fault))
        return false;
    if (side->completion != COMPLETION_POLL &&
        !(queues->channel = open_port_new_channel(queues->nic, fault)))
        return false;
    if (!(queues->sends = create_cq(queues, count * queues->depth, fault)) ||
        !(queues->receives = create_cq(queues, count * receive_depth(queues), fault)))
        return false;
    queues->qps = calloc((size_t)count, sizeof(struct ibv_qp *));
    queues->address.qpns = calloc((size_t)count, sizeof *queues->address.qpns);
    if (!queues->qps || !queues->address.qpns)
        return fault_call(fault, "calloc", ENOMEM);
    struct qp_extras extras = {.gpu_memory = memory_is_gpu(side->memory.kind)};
    queues->inline_bytes = extras.gpu_memory ? 0 : INLINE_BYTES;
    for (int64_t i = 0; i < count; i++)
        if (!interrupt_check(interrupt, fault) || !add_pair(queues, &extras, fault))
            return false;
    reservation_touch_all(queues->reservation);
    return true;
}

void rank_queues_close(struct rank_queues *queues)
{
    for (size_t i = 0; i < queues->address.qpn_count; i++)
        RELEASE(ibv_destroy_qp, queues->qps[i]);
    if (queues->receives)
        RELEASE(ibv_destroy_cq, queues->receives);
    if (queues->sends)
        RELEASE(ibv_destroy_cq, queues->sends);
    if (queues->channel)
        RELEASE(ibv_destroy_comp_channel, queues->channel);
    if (queues->mr)
        RELEASE(ibv_dereg_mr, queues->mr);
    if (queues->memory)
        memory_free(queues->memory);
    if (queues->pd)
        RELEASE(ibv_dealloc_pd, queues->pd);
    reservation_free(queues->reservation);
    free(queues->qps);
    free(queues->address.qpns);
    *queues = (struct rank_queues){0};
}

/* A write with immediate data uses up a receive, but none of its memory. */
bool rank_queues_post_receive(const struct rank_queues *queues, size_t index, struct fault *fault)
{
    struct ibv_recv_wr request = {.wr_id = index}, *refused;
    int error = ibv_post_recv(queues->qps[index], &request, &refused);
    return !error || fault_call(fault, "ibv_post_recv", error);
}

static int ack_timeout_exponent(const struct request *request)
{
    return request->ack_timeout_exponent > 0 ? (int)request->ack_timeout_exponent
                                             : ACK_TIMEOUT_EXPONENT;
}

int64_t rank_queues_ack_timeout_ns(const struct request *request)
{
    return INT64_C(4096) << ack_timeout_exponent(request);
}

static uint32_t flow_label(const struct rank_peer *peer, const struct request_list *asked,
                           uint32_t pair)
{
    if (peer->flow_label)
        return (peer->flow_label + pair) & REQUEST_MAX_FLOW_LABEL;
    return asked->count ? (uint32_t)asked->items[pair % asked->count] : 0;
}

bool rank_queues_connect(struct rank_queues *queues, uint32_t index, const struct rank_peer *peer,
                         const struct open_port *path, const struct request *request,
                         struct fault *fault)
{
    /* The same at both ends, and unlike that of an earlier queue pair with the same number. */
    uint64_t seed =
        queues->address.buffer + queues->address.key + peer->address.buffer + peer->address.key;
    for (uint32_t pair = 0; pair < queues->qps_per_peer; pair++) {
        size_t own = (size_t)index * queues->qps_per_peer + pair;
        struct qp_settings settings = {.psn = (uint32_t)number_random(&seed),
                                       .ack_timeout_exponent = ack_timeout_exponent(request),
                                       .retry_count = RETRY_COUNT,
                                       .outstanding_reads = 1,
                                       .flow_label = flow_label(peer, &request->flow_label, pair)};
        if (!qp_init(queues->qps[own], path, IBV_ACCESS_REMOTE_WRITE, fault))
            return false;
        for (uint32_t i = 0; i < receive_depth(queues); i++)
            if (!rank_queues_post_receive(queues, own, fault))
                return false;
        if (!qp_connect(queues->qps[own], path, peer->address.qpns[pair], &settings, fault))
            return false;
    }
    return true;
}
