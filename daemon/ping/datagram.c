#include "ping/datagram.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/number.h"
#include "rdma/memlock.h"
#include "rdma/memory.h"
#include "rdma/qp.h"
#include "rdma/release.h"

#define RECEIVES 64
/* Fewer than the routes, so the route that is replaced has no send in flight. */
#define SENDS 16
#define LARGEST_MTU 4096
/* It spins as long as a ping test does, so that the two give the same latency. A ping runs beside
 * real work, so after a few spins in vain it only tries now and then. */
#define SPIN_NS (50 * NS_PER_US)
#define MOST_VAIN_SPINS 3
#define WAITS_BETWEEN_TRIES 32

/* All datagrams share the padding, so that little memory stays locked. */
struct datagram_buffers {
    char received[RECEIVES][QP_GRH_BYTES + DATAGRAM_HEAD_BYTES];
    char sent[SENDS][DATAGRAM_HEAD_BYTES];
    char received_padding[LARGEST_MTU];
    char sent_padding[LARGEST_MTU];
};

struct known_route {
    struct datagram_route route;
    struct ibv_ah *ah; /* NULL while the number is free */
    uint64_t used;     /* the number of its last send */
    int64_t made_ns;
};

struct datagram_qp {
    const struct open_port *nic;
    struct ibv_pd *pd;
    struct memory *memory;
    struct datagram_buffers *buffers;
    struct ibv_mr *mr;
    struct ibv_comp_channel *channel;
    struct ibv_cq *send_cq;
    struct ibv_cq *receive_cq;
    struct ibv_qp *qp;
    uint32_t inline_bytes;
    uint64_t posted; /* sends */
    uint64_t completed;
    bool armed;
    unsigned slow_waits; /* since a spin last paid */
    struct known_route routes[DATAGRAM_ROUTES];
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
    struct memory_request request = {
        .bytes = sizeof *qp->buffers, .numa_node = -1, .nic_pci = "", .pinned_limit = INT64_MAX};
    if (!(qp->pd = ibv_alloc_pd(qp->nic->context)))
        fault_call(fault, "ibv_alloc_pd", errno);
    if (!qp->pd || !(qp->memory = memory_new(&request, fault)))
        return false;
    qp->buffers = (struct datagram_buffers *)memory_address(qp->memory);
    qp->mr = memory_register(qp->memory, qp->pd, 0, request.bytes, IBV_ACCESS_LOCAL_WRITE, fault);
    return qp->mr;
}

static bool create_queues(struct datagram_qp *qp, struct fault *fault)
{
    struct ibv_context *context = qp->nic->context;
    if (!(qp->channel = open_port_new_channel(qp->nic, fault)))
        return false;
    if (!(qp->send_cq = ibv_create_cq(context, SENDS, NULL, NULL, 0)) ||
        !(qp->receive_cq = ibv_create_cq(context, RECEIVES, NULL, qp->channel, 0)))
        return memlock_fail_call(fault, "ibv_create_cq", errno);
    struct ibv_qp_init_attr attr = {
        .send_cq = qp->send_cq,
        .recv_cq = qp->receive_cq,
        .cap = {.max_send_wr = SENDS,
                .max_recv_wr = RECEIVES,
                .max_send_sge = 2,
                .max_recv_sge = 2,
                .max_inline_data = DATAGRAM_HEAD_BYTES},
        .qp_type = IBV_QPT_UD,
    };
    if (!(qp->qp = qp_create(qp->nic, qp->pd, &attr, true, fault)) ||
        !qp_init(qp->qp, qp->nic, 0, fault))
        return false;
    qp->inline_bytes = attr.cap.max_inline_data;
    for (uint64_t slot = 0; slot < RECEIVES; slot++) {
        int error = post_receive(qp, slot);
        if (error)
            return fault_call(fault, "ibv_post_recv", error);
    }
    return qp_connect(qp->qp, qp->nic, 0, &(struct qp_settings){0}, fault);
}

struct datagram_qp *datagram_qp_new(const struct open_port *nic, struct fault *fault)
{
    struct datagram_qp *qp = calloc(1, sizeof *qp);
    if (!qp) {
        fault_call(fault, "calloc", ENOMEM);
        return NULL;
    }
    qp->nic = nic;
    if (create_buffers(qp, fault) && create_queues(qp, fault))
        return qp;
    datagram_qp_free(qp);
    return NULL;
}

void datagram_qp_free(struct datagram_qp *qp)
{
    if (!qp)
        return;
    if (qp->qp)
        RELEASE(ibv_destroy_qp, qp->qp);
    for (int i = 0; i < DATAGRAM_ROUTES; i++)
        if (qp->routes[i].ah)
            RELEASE(ibv_destroy_ah, qp->routes[i].ah);
    if (qp->send_cq)
        RELEASE(ibv_destroy_cq, qp->send_cq);
    if (qp->receive_cq)
        RELEASE(ibv_destroy_cq, qp->receive_cq);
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

static struct ibv_ah *create_address(const struct datagram_qp *qp,
                                     const struct datagram_route *route)
{
    struct open_port nic = *qp->nic;
    struct fault fault = {0};
    nic.remote = (struct path_end){
        .gid = route->gid, .lid = route->lid, .grh_required = route->grh_required};
    nic.traffic_class = route->traffic_class;
    nic.service_level = route->service_level;
    return qp_create_address(qp->pd, &nic, route->flow_label, &fault);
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
    struct ibv_ah *ah = create_address(qp, route);
    if (!ah)
        return -1;
    if (oldest->ah)
        RELEASE(ibv_destroy_ah, oldest->ah);
    *oldest = (struct known_route){*route, ah, oldest->used, clock_now_ns()};
    return (int)(oldest - qp->routes);
}

/* A send that failed also fails the queue pair, which the next receive or timeout shows. */
static void reap_sends(struct datagram_qp *qp)
{
    struct ibv_wc completions[SENDS];
    qp->completed += (uint64_t)number_max(ibv_poll_cq(qp->send_cq, SENDS, completions), 0);
}

bool datagram_send(struct datagram_qp *qp, int route, const void *head, uint32_t bytes)
{
    if (qp->posted - qp->completed >= SENDS / 2)
        reap_sends(qp);
    if (qp->posted - qp->completed == SENDS)
        return false;
    char *slot = memcpy(qp->buffers->sent[qp->posted % SENDS], head, DATAGRAM_HEAD_BYTES);
    uint32_t padding = bytes > DATAGRAM_HEAD_BYTES ? bytes - DATAGRAM_HEAD_BYTES : 0;
    struct ibv_sge parts[] = {part(qp, slot, bytes - padding),
                              part(qp, qp->buffers->sent_padding, padding)};
    struct known_route *known = &qp->routes[route];
    struct ibv_send_wr request = {.sg_list = parts,
                                  .num_sge = padding ? 2 : 1,
                                  .opcode = IBV_WR_SEND,
                                  .send_flags = IBV_SEND_SIGNALED |
                                                (bytes <= qp->inline_bytes ? IBV_SEND_INLINE : 0),
                                  .wr.ud = {known->ah, known->route.qpn, QP_UD_KEY}};
    struct ibv_send_wr *refused;
    if (ibv_post_send(qp->qp, &request, &refused) != 0)
        return false;
    known->used = ++qp->posted;
    return true;
}

/* Arms the queue, which must then be polled again, or else sleeps until its event. */
static bool arm_or_sleep(struct datagram_qp *qp, const struct interrupt *interrupt,
                         int64_t deadline_ns)
{
    struct fault fault = {0};
    struct ibv_cq *cq;
    void *context;
    if (!qp->armed)
        return qp->armed = ibv_req_notify_cq(qp->receive_cq, 0) == 0;
    if (interrupt_wait(interrupt, qp->channel->fd, POLLIN, deadline_ns, &fault) != WAIT_READY)
        return false;
    if (ibv_get_cq_event(qp->channel, &cq, &context) != 0)
        return errno == EAGAIN;
    ibv_ack_cq_events(cq, 1);
    qp->armed = false;
    return true;
}

int datagram_receive(struct datagram_qp *qp, void *head, const struct interrupt *interrupt,
                     int64_t deadline_ns)
{
    bool spins = qp->slow_waits < MOST_VAIN_SPINS || qp->slow_waits % WAITS_BETWEEN_TRIES == 0;
    int64_t spin_end_ns = clock_now_ns() + SPIN_NS;
    struct ibv_wc wc;
    int count;
    while ((count = ibv_poll_cq(qp->receive_cq, 1, &wc)) == 0)
        if (!(spins = spins && clock_now_ns() < spin_end_ns) &&
            !arm_or_sleep(qp, interrupt, deadline_ns))
            return -1;
    qp->slow_waits = spins ? 0 : qp->slow_waits + 1;
    if (count < 0 || wc.status != IBV_WC_SUCCESS || interrupt->raised)
        return -1;
    memcpy(head, qp->buffers->received[wc.wr_id] + QP_GRH_BYTES, DATAGRAM_HEAD_BYTES);
    return post_receive(qp, wc.wr_id) == 0 ? (int)wc.byte_len - QP_GRH_BYTES : -1;
}
