#include "ping/datagram.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "rdma/memlock.h"
#include "rdma/memory.h"
#include "rdma/qp.h"
#include "rdma/release.h"

/* A second of the mesh's probes. One that only pings has a single datagram under way. */
#define RECEIVES 128
#define PINGING_DEPTH 8
/* Fewer than the routes, so the route that is replaced has no send in flight. */
#define SENDS 64
#define LARGEST_MTU 4096
/* It spins as long as a ping test does, so that the two give the same latency. A ping runs beside
 * real work, so after a few spins in vain it only tries now and then. */
#define SPIN_NS (50 * NS_PER_US)
#define MOST_VAIN_SPINS 3
#define WAITS_BETWEEN_TRIES 32

/* All datagrams share the padding, so that little memory stays locked. */
struct datagram_buffers {
    char sent[SENDS][DATAGRAM_HEAD_BYTES];
    char received_padding[LARGEST_MTU];
    char sent_padding[LARGEST_MTU];
    char received[][QP_GRH_BYTES + DATAGRAM_HEAD_BYTES];
};

struct known_route {
    struct datagram_route route;
    struct ibv_ah *ah; /* NULL while the number is free */
    uint64_t used;     /* the number of its last send */
    int64_t made_ns;
};

struct completion_queue {
    struct ibv_cq *cq;
    struct ibv_cq_ex *stamped; /* the same queue, if the NIC stamps its completions */
};

struct datagram_qp {
    const struct open_port *nic;
    struct ibv_pd *pd;
    struct memory *memory;
    struct datagram_buffers *buffers;
    struct ibv_mr *mr;
    struct ibv_comp_channel *channel;
    struct completion_queue sends;
    struct completion_queue receives;
    struct ibv_qp *qp;
    struct ibv_qp *further[DATAGRAM_SENDERS - 1]; /* senders; they share its queues and buffers */
    uint32_t inline_bytes;
    uint32_t send_depth;
    uint32_t receive_depth;
    uint64_t posted; /* sends */
    uint64_t completed;
    uint64_t completed_early; /* a bit for each send from there on, since senders keep no order */
    bool failed;
    bool armed;
    unsigned backlog;    /* receives since the queue was last empty */
    unsigned slow_waits; /* since a spin last paid */
    struct known_route routes[DATAGRAM_ROUTES];

    uint64_t clock_khz; /* 0 without stamps */
    uint64_t clock_mask;
    uint64_t arrival_ticks;
    uint64_t departure_ticks[SENDS]; /* by the send's number */
};

static struct ibv_sge part(const struct datagram_qp *qp, const char *start, size_t bytes)
{
    return (struct ibv_sge){(uintptr_t)start, (uint32_t)bytes, qp->mr->lkey};
}

static int post_receive(struct datagram_qp *qp, uint64_t slot)
{
    struct ibv_sge parts[] = {part(qp, qp->buffers->received[slot], sizeof *qp->buffers->received),
                              part(qp, qp->buffers->received_padding, LARGEST_MTU)};
    struct ibv_recv_wr request = {.wr_id = slot, .sg_list = parts, .num_sge = 2};
    struct ibv_recv_wr *refused;
    return ibv_post_recv(qp->qp, &request, &refused);
}

static bool create_buffers(struct datagram_qp *qp, struct fault *fault)
{
    struct memory_request request = {.bytes = sizeof *qp->buffers +
                                              qp->receive_depth * sizeof *qp->buffers->received,
                                     .numa_node = -1,
                                     .pinned_limit = INT64_MAX};
    if (!(qp->pd = ibv_alloc_pd(qp->nic->context)))
        fault_call(fault, "ibv_alloc_pd", errno);
    if (!qp->pd || !(qp->memory = memory_new(&request, fault)))
        return false;
    qp->buffers = (struct datagram_buffers *)memory_address(qp->memory);
    qp->mr = memory_register(qp->memory, qp->pd, 0, request.bytes, IBV_ACCESS_LOCAL_WRITE, fault);
    return qp->mr;
}

static void read_clock(struct datagram_qp *qp)
{
    struct ibv_device_attr_ex device;
    if (ibv_query_device_ex(qp->nic->context, NULL, &device) != 0 ||
        !device.completion_timestamp_mask)
        return;
    qp->clock_khz = device.hca_core_clock;
    qp->clock_mask = device.completion_timestamp_mask;
}

/* A driver may have a clock and still refuse stamps, as on a virtual function. */
static bool create_cq(struct datagram_qp *qp, struct completion_queue *queue, uint32_t depth,
                      struct ibv_comp_channel *channel)
{
    struct ibv_cq_init_attr_ex attr = {.cqe = depth,
                                       .channel = channel,
                                       .wc_flags = IBV_WC_EX_WITH_BYTE_LEN |
                                                   IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
    if (qp->clock_khz && !(queue->stamped = ibv_create_cq_ex(qp->nic->context, &attr)))
        qp->clock_khz = 0;
    queue->cq = queue->stamped ? ibv_cq_ex_to_cq(queue->stamped)
                               : ibv_create_cq(qp->nic->context, (int)depth, NULL, channel, 0);
    return queue->cq;
}

/* As ibv_poll_cq, for one completion. */
static int poll_one(struct completion_queue *queue, struct ibv_wc *wc, uint64_t *ticks)
{
    struct ibv_cq_ex *cq = queue->stamped;
    if (!cq)
        return ibv_poll_cq(queue->cq, 1, wc);
    int error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0});
    if (error)
        return error == ENOENT ? 0 : -1;
    *wc = (struct ibv_wc){.wr_id = cq->wr_id, .status = cq->status};
    if (wc->status == IBV_WC_SUCCESS) {
        wc->byte_len = ibv_wc_read_byte_len(cq);
        *ticks = ibv_wc_read_completion_ts(cq);
    }
    ibv_end_poll(cq);
    return 1;
}

/* Leaves it in the INIT state. `*made` is the caller's to destroy either way. */
static bool create_qp(const struct datagram_qp *qp, struct ibv_qp **made, uint32_t receives,
                      uint32_t *inline_bytes, struct fault *fault)
{
    struct ibv_qp_init_attr attr = {
        .send_cq = qp->sends.cq,
        .recv_cq = qp->receives.cq,
        .cap = {.max_send_wr = qp->send_depth,
                .max_recv_wr = receives,
                .max_send_sge = 2,
                .max_recv_sge = 2,
                .max_inline_data = DATAGRAM_HEAD_BYTES},
        .qp_type = IBV_QPT_UD,
    };
    *made = qp_create(qp->nic, qp->pd, &attr, true, fault);
    *inline_bytes = attr.cap.max_inline_data;
    return *made && qp_init(*made, qp->nic, 0, fault);
}

static bool create_queues(struct datagram_qp *qp, struct fault *fault)
{
    if (!(qp->channel = open_port_new_channel(qp->nic, fault)))
        return false;
    if (!create_cq(qp, &qp->sends, qp->send_depth, NULL) ||
        !create_cq(qp, &qp->receives, qp->receive_depth, qp->channel))
        return memlock_fail_call(fault, "ibv_create_cq", errno);
    if (!create_qp(qp, &qp->qp, qp->receive_depth, &qp->inline_bytes, fault))
        return false;
    for (uint64_t slot = 0; slot < qp->receive_depth; slot++) {
        int error = post_receive(qp, slot);
        if (error)
            return fault_call(fault, "ibv_post_recv", error);
    }
    return qp_connect(qp->qp, qp->nic, 0, &(struct qp_settings){0}, fault);
}

struct datagram_qp *datagram_qp_new(const struct open_port *nic, enum datagram_use use,
                                    struct fault *fault)
{
    struct datagram_qp *qp = calloc(1, sizeof *qp);
    if (!qp) {
        fault_call(fault, "calloc", ENOMEM);
        return NULL;
    }
    qp->nic = nic;
    qp->send_depth = use == DATAGRAM_PINGING ? PINGING_DEPTH : SENDS;
    qp->receive_depth = use == DATAGRAM_PINGING ? PINGING_DEPTH : RECEIVES;
    if (use == DATAGRAM_MESH)
        read_clock(qp);
    if (create_buffers(qp, fault) && create_queues(qp, fault))
        return qp;
    datagram_qp_free(qp);
    return NULL;
}

static void destroy_qp(struct ibv_qp **qp)
{
    if (*qp)
        RELEASE(ibv_destroy_qp, *qp);
    *qp = NULL;
}

void datagram_qp_stop(struct datagram_qp *qp)
{
    destroy_qp(&qp->qp);
    for (size_t i = 0; i < ARRAY_LENGTH(qp->further); i++)
        destroy_qp(&qp->further[i]);
}

void datagram_qp_free(struct datagram_qp *qp)
{
    if (!qp)
        return;
    datagram_qp_stop(qp);
    for (int i = 0; i < DATAGRAM_ROUTES; i++)
        if (qp->routes[i].ah)
            RELEASE(ibv_destroy_ah, qp->routes[i].ah);
    if (qp->sends.cq)
        RELEASE(ibv_destroy_cq, qp->sends.cq);
    if (qp->receives.cq)
        RELEASE(ibv_destroy_cq, qp->receives.cq);
    if (qp->channel)
        RELEASE(ibv_destroy_comp_channel, qp->channel);
    if (qp->mr)
        RELEASE(ibv_dereg_mr, qp->mr);
    if (qp->memory)
        memory_free(qp->memory);
    if (qp->pd)
        RELEASE(ibv_dealloc_pd, qp->pd);
    free(qp);
}

uint32_t datagram_qp_number(const struct datagram_qp *qp)
{
    return qp->qp->qp_num;
}

uint32_t datagram_open_sender(struct datagram_qp *qp, unsigned sender)
{
    struct ibv_qp **made = sender ? &qp->further[sender - 1] : &qp->qp;
    struct fault fault = {0};
    uint32_t inline_bytes;
    if (!*made &&
        !(create_qp(qp, made, 1, &inline_bytes, &fault) && inline_bytes >= qp->inline_bytes &&
          qp_connect(*made, qp->nic, 0, &(struct qp_settings){0}, &fault)))
        destroy_qp(made);
    return *made ? (*made)->qp_num : 0;
}

struct ibv_ah *datagram_create_address(const struct datagram_qp *qp,
                                       const struct datagram_route *route, struct fault *fault)
{
    struct open_port nic = *qp->nic;
    nic.remote = (struct path_end){
        .gid = route->gid, .lid = route->lid, .grh_required = route->grh_required};
    nic.traffic_class = route->traffic_class;
    nic.service_level = route->service_level;
    return qp_create_address(qp->pd, &nic, route->flow_label, fault);
}

int datagram_find_route(struct datagram_qp *qp, const struct datagram_route *route,
                        int64_t oldest_ns)
{
    struct known_route *oldest = qp->routes;
    for (struct known_route *known = qp->routes; known < qp->routes + DATAGRAM_ROUTES; known++) {
        if (known->ah && known->made_ns >= oldest_ns &&
            memcmp(&known->route, route, sizeof *route) == 0)
            return (int)(known - qp->routes);
        if (known->used < oldest->used)
            oldest = known;
    }
    struct ibv_ah *ah = datagram_create_address(qp, route, &(struct fault){0});
    if (!ah)
        return -1;
    if (oldest->ah)
        RELEASE(ibv_destroy_ah, oldest->ah);
    *oldest = (struct known_route){*route, ah, oldest->used, clock_now_ns()};
    return (int)(oldest - qp->routes);
}

uint64_t datagram_posted(const struct datagram_qp *qp)
{
    return qp->posted;
}

uint64_t datagram_completed(struct datagram_qp *qp)
{
    struct ibv_wc wc;
    uint64_t ticks = 0;
    int count;
    while (!qp->failed && qp->completed < qp->posted &&
           (count = poll_one(&qp->sends, &wc, &ticks))) {
        if ((qp->failed = count < 0 || wc.status != IBV_WC_SUCCESS))
            break;
        qp->departure_ticks[wc.wr_id % SENDS] = ticks;
        qp->completed_early |= UINT64_C(1) << (wc.wr_id - qp->completed) % SENDS;
        for (; qp->completed_early & 1; qp->completed_early >>= 1)
            qp->completed++;
    }
    return qp->completed;
}

bool datagram_has_room(const struct datagram_qp *qp, size_t count)
{
    return qp->posted + count - qp->completed <= qp->send_depth;
}

bool datagram_send_list(struct datagram_qp *qp, unsigned sender, struct ibv_ah *ah, uint32_t qpn,
                        const struct datagram *list, size_t count)
{
    struct ibv_sge parts[DATAGRAM_MAX_LIST][2];
    struct ibv_send_wr requests[DATAGRAM_MAX_LIST];
    struct ibv_send_wr *refused;
    if (!datagram_has_room(qp, count + qp->send_depth / 2))
        datagram_completed(qp);
    if (!datagram_has_room(qp, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        uint32_t bytes = list[i].bytes;
        uint32_t padding = bytes > DATAGRAM_HEAD_BYTES ? bytes - DATAGRAM_HEAD_BYTES : 0;
        char *slot = qp->buffers->sent[(qp->posted + i) % SENDS];
        parts[i][0] = part(qp, memcpy(slot, list[i].head, DATAGRAM_HEAD_BYTES), bytes - padding);
        parts[i][1] = part(qp, qp->buffers->sent_padding, padding);
        requests[i] = (struct ibv_send_wr){
            .wr_id = qp->posted + i,
            .next = i + 1 < count ? &requests[i + 1] : NULL,
            .sg_list = parts[i],
            .num_sge = padding ? 2 : 1,
            .opcode = IBV_WR_SEND,
            .send_flags = IBV_SEND_SIGNALED | (bytes <= qp->inline_bytes ? IBV_SEND_INLINE : 0),
            .wr.ud = {ah, qpn, QP_UD_KEY}};
    }
    qp->failed = qp->failed ||
                 ibv_post_send(sender ? qp->further[sender - 1] : qp->qp, requests, &refused) != 0;
    qp->posted += qp->failed ? 0 : count;
    return !qp->failed;
}

bool datagram_send(struct datagram_qp *qp, int route, const void *head, uint32_t bytes)
{
    struct known_route *known = &qp->routes[route];
    if (!datagram_send_list(qp, 0, known->ah, known->route.qpn, &(struct datagram){head, bytes}, 1))
        return false;
    known->used = qp->posted;
    return true;
}

/* Arms the queue, which must then be polled again, or else sleeps until its event. Returns 0, or
 * what datagram_receive should. */
static int arm_or_sleep(struct datagram_qp *qp, const struct interrupt *interrupt,
                        int64_t deadline_ns)
{
    struct fault fault = {0};
    struct ibv_cq *cq;
    void *context;
    if (!qp->armed) {
        qp->armed = ibv_req_notify_cq(qp->receives.cq, 0) == 0;
        return qp->armed ? 0 : DATAGRAM_FAILED;
    }
    enum wait_result woke = interrupt_wait(interrupt, qp->channel->fd, POLLIN, deadline_ns, &fault);
    if (woke != WAIT_READY)
        return woke == WAIT_TIMEOUT ? DATAGRAM_TIMEOUT : DATAGRAM_FAILED;
    if (ibv_get_cq_event(qp->channel, &cq, &context) != 0)
        return errno == EAGAIN ? 0 : DATAGRAM_FAILED;
    ibv_ack_cq_events(cq, 1);
    qp->armed = false;
    return 0;
}

int datagram_receive(struct datagram_qp *qp, void *head, const struct interrupt *interrupt,
                     int64_t deadline_ns, bool may_spin)
{
    bool spins =
        may_spin && (qp->slow_waits < MOST_VAIN_SPINS || qp->slow_waits % WAITS_BETWEEN_TRIES == 0);
    int64_t spin_end_ns = spins ? clock_now_ns() + SPIN_NS : 0;
    struct ibv_wc wc;
    int count = -1;
    while (!qp->failed && (count = poll_one(&qp->receives, &wc, &qp->arrival_ticks)) == 0) {
        qp->backlog = 0;
        spins = spins && clock_now_ns() < spin_end_ns;
        int ended = spins ? 0 : arm_or_sleep(qp, interrupt, deadline_ns);
        if (ended)
            return ended;
    }
    if (may_spin)
        qp->slow_waits = spins ? 0 : qp->slow_waits + 1;
    qp->backlog++;
    qp->failed = count <= 0 || wc.status != IBV_WC_SUCCESS;
    if (qp->failed || interrupt->raised)
        return DATAGRAM_FAILED;
    memcpy(head, qp->buffers->received[wc.wr_id] + QP_GRH_BYTES, DATAGRAM_HEAD_BYTES);
    qp->failed = post_receive(qp, wc.wr_id) != 0;
    return qp->failed ? DATAGRAM_FAILED : (int)wc.byte_len - QP_GRH_BYTES;
}

bool datagram_has_failed(const struct datagram_qp *qp)
{
    return qp->failed;
}

bool datagram_is_backlogged(const struct datagram_qp *qp)
{
    return qp->backlog >= RECEIVES * 3 / 4;
}

bool datagram_is_stamped(const struct datagram_qp *qp)
{
    return qp->clock_khz != 0;
}

uint64_t datagram_arrival_ticks(const struct datagram_qp *qp)
{
    return qp->arrival_ticks;
}

bool datagram_departure_ticks(const struct datagram_qp *qp, uint64_t send, uint64_t *ticks)
{
    *ticks = qp->departure_ticks[send % SENDS];
    return qp->clock_khz && send < qp->completed && qp->completed - send <= SENDS;
}

int64_t datagram_ns_between(const struct datagram_qp *qp, uint64_t from_ticks, uint64_t to_ticks)
{
    double ns = (double)((to_ticks - from_ticks) & qp->clock_mask) * 1e6 / (double)qp->clock_khz;
    return ns < (double)INT32_MAX ? (int64_t)ns : INT32_MAX;
}
