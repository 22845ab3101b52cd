#include "rdma/path_probe.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/number.h"
#include "rdma/memlock.h"
#include "rdma/memory.h"
#include "rdma/qp.h"
#include "rdma/release.h"

enum {
    BUFFER_BYTES = 16384, /* small, so that a low memlock limit is reported for the test itself */
    QUEUE_DEPTH = 64,
    SMALL_BYTES = 8,
    SMALLEST_MTU = 256,
    ACK_TIMEOUT_EXPONENT = 16, /* 268 ms: long enough for a slow link, and a loss costs little */
    RETRY_COUNT = 7,
};

/* A train (writes posted together) that takes this long beyond the round trip gives the rate well
 * enough. */
#define LONG_ENOUGH_NS (4 * NS_PER_MS)
#define ACK_TIMEOUT_NS (INT64_C(4096) << ACK_TIMEOUT_EXPONENT)

struct path_probe {
    const struct open_port *nic;
    struct ibv_pd *pd;
    struct memory *memory;
    struct ibv_mr *mr;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct path_probe_address remote;
    int64_t patience_ns;
    const struct interrupt *interrupt;
};

static bool create_buffer(struct path_probe *probe, struct fault *fault)
{
    struct memory_request request = {
        .bytes = BUFFER_BYTES, .numa_node = -1, .nic_pci = "", .pinned_limit = INT64_MAX};
    probe->pd = ibv_alloc_pd(probe->nic->context);
    if (!probe->pd) {
        fault_call(fault, "ibv_alloc_pd", errno);
        return false;
    }
    probe->memory = memory_new(&request, fault);
    if (!probe->memory)
        return false;
    probe->mr = memory_register(probe->memory, probe->pd, 0, BUFFER_BYTES,
                                IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, fault);
    return probe->mr;
}

static bool create_queues(struct path_probe *probe, struct fault *fault)
{
    probe->channel = open_port_new_channel(probe->nic, fault);
    if (!probe->channel)
        return false;
    probe->cq = ibv_create_cq(probe->nic->context, QUEUE_DEPTH + 1, NULL, probe->channel, 0);
    if (!probe->cq) {
        memlock_fail_call(fault, "ibv_create_cq", errno);
        return false;
    }
    struct ibv_qp_init_attr attr = {
        .send_cq = probe->cq,
        .recv_cq = probe->cq,
        .cap = {.max_send_wr = QUEUE_DEPTH, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC,
    };
    probe->qp = qp_create(probe->nic, probe->pd, &attr, false, fault);
    return probe->qp && qp_init(probe->qp, probe->nic, IBV_ACCESS_REMOTE_WRITE, fault);
}

struct path_probe *path_probe_new(const struct open_port *nic, struct path_probe_address *address,
                                  struct fault *fault)
{
    struct path_probe *probe = calloc(1, sizeof *probe);
    if (!probe) {
        fault_call(fault, "calloc", ENOMEM);
        return NULL;
    }
    probe->nic = nic;
    if (!create_buffer(probe, fault) || !create_queues(probe, fault)) {
        path_probe_free(probe);
        return NULL;
    }
    *address = (struct path_probe_address){probe->qp->qp_num, probe->mr->rkey,
                                           (uintptr_t)memory_address(probe->memory)};
    return probe;
}

void path_probe_free(struct path_probe *probe)
{
    if (!probe)
        return;
    if (probe->qp)
        RELEASE(ibv_destroy_qp, probe->qp);
    if (probe->cq)
        RELEASE(ibv_destroy_cq, probe->cq);
    if (probe->channel)
        RELEASE(ibv_destroy_comp_channel, probe->channel);
    if (probe->mr)
        RELEASE(ibv_dereg_mr, probe->mr);
    if (probe->memory)
        memory_free(probe->memory);
    if (probe->pd)
        RELEASE(ibv_dealloc_pd, probe->pd);
    free(probe);
}

bool path_probe_connect(struct path_probe *probe, const struct path_probe_address *remote,
                        uint32_t flow_label, struct fault *fault)
{
    struct qp_settings settings = {
        .psn = remote->rkey ^ probe->mr->rkey,
        .ack_timeout_exponent = ACK_TIMEOUT_EXPONENT,
        .retry_count = RETRY_COUNT,
        .outstanding_reads = 1,
        .flow_label = flow_label,
    };
    probe->remote = *remote;
    return qp_connect(probe->qp, probe->nic, remote->qpn, &settings, fault);
}

static struct ibv_sge first_bytes(const struct path_probe *probe, int bytes)
{
    return (struct ibv_sge){(uintptr_t)memory_address(probe->memory), (uint32_t)bytes,
                            probe->mr->lkey};
}

/* One write for each piece. The last is signalled, or else `each`. */
static bool post_writes(struct path_probe *probe, struct ibv_sge *pieces, int count, bool each,
                        struct fault *fault)
{
    struct ibv_send_wr writes[QUEUE_DEPTH];
    for (int i = 0; i < count; i++) {
        bool last = i == count - 1;
        writes[i] = (struct ibv_send_wr){
            .next = last ? NULL : &writes[i + 1],
            .sg_list = &pieces[i],
            .num_sge = 1,
            .opcode = IBV_WR_RDMA_WRITE,
            .send_flags = last || each ? IBV_SEND_SIGNALED : 0,
            .wr.rdma = {probe->remote.base, probe->remote.rkey},
        };
    }
    struct ibv_send_wr *bad;
    int error = ibv_post_send(probe->qp, writes, &bad);
    return !error || fault_call(fault, "ibv_post_send", error);
}

/* False without a fault when no acknowledgement came. */
static bool await_completion(struct path_probe *probe, int64_t deadline_ns, struct fault *fault)
{
    for (bool late = false;;) {
        struct ibv_wc wc;
        int error = ibv_req_notify_cq(probe->cq, 0);
        if (error)
            return fault_call(fault, "ibv_req_notify_cq", error);
        int count = ibv_poll_cq(probe->cq, 1, &wc);
        if (count < 0)
            return fault_call(fault, "ibv_poll_cq", EIO);
        if (count > 0)
            return wc.status == IBV_WC_SUCCESS ||
                   (wc.status != IBV_WC_RETRY_EXC_ERR && qp_fail_completion(&wc, fault));
        if (late)
            return false;
        enum wait_result result =
            interrupt_wait(probe->interrupt, probe->channel->fd, POLLIN, deadline_ns, fault);
        if (result == WAIT_INTERRUPTED)
            return false;
        late = result == WAIT_TIMEOUT;
        struct ibv_cq *cq;
        void *context;
        if (ibv_get_cq_event(probe->channel, &cq, &context) == 0)
            ibv_ack_cq_events(cq, 1);
    }
}

/* How long the writes took, or 0 when they did not complete. */
static int64_t time_writes(struct path_probe *probe, int bytes, int count, struct fault *fault)
{
    struct ibv_sge pieces[QUEUE_DEPTH];
    for (int i = 0; i < count; i++)
        pieces[i] = first_bytes(probe, bytes);
    int64_t start_ns = clock_now_ns();
    if (!post_writes(probe, pieces, count, false, fault) ||
        !await_completion(probe, start_ns + probe->patience_ns, fault))
        return 0;
    return number_max(clock_now_ns() - start_ns, 1);
}

static int next_size(int bytes)
{
    return bytes < SMALLEST_MTU ? SMALLEST_MTU : 2 * bytes;
}

/* A write no longer than the MTU is one packet, so one queue pair can try every size. The first
 * write may wait for ARP, so the round trip is the fastest of them all. Where that need not be
 * exact, the later sizes go `together`, and complete in order as far as they pass. */
static void find_largest_packet(struct path_probe *probe, bool together,
                                struct path_probe_result *result, struct fault *fault)
{
    int64_t fastest_ns = INT64_MAX;
    int unposted = SMALL_BYTES;
    int64_t posted_ns = 0;
    for (int bytes = SMALL_BYTES; bytes <= probe->nic->mtu; bytes = next_size(bytes)) {
        int last = together && bytes > SMALL_BYTES ? probe->nic->mtu : bytes;
        struct ibv_sge pieces[QUEUE_DEPTH];
        int count = 0;
        for (; unposted <= last; unposted = next_size(unposted))
            pieces[count++] = first_bytes(probe, unposted);
        posted_ns = count ? clock_now_ns() : posted_ns;
        if (count && !post_writes(probe, pieces, count, true, fault))
            return;
        if (!await_completion(probe, clock_now_ns() + probe->patience_ns, fault))
            return;
        fastest_ns = number_clamp(clock_now_ns() - posted_ns, 1, fastest_ns);
        result->round_trip_ns = fastest_ns;
        result->largest_packet = bytes;
    }
}

/* Lengthens the train until it outlasts a shaper's burst, then times three and takes the better of
 * the last two: the first may still get some of the burst, and one late wake-up makes a link look
 * slow. A train that outlasts the ACK timeout may include a retransmission, so a shorter one is
 * tried instead. With no long train, the best rate seen is used. */
static void estimate_rate(struct path_probe *probe, struct path_probe_result *result,
                          struct fault *fault)
{
    int long_trains = 0;
    int doubtful_trains = 0;
    double sustained = 0;
    for (int count = 1; count <= QUEUE_DEPTH && long_trains < 3 && doubtful_trains < 4;) {
        int64_t took_ns = time_writes(probe, BUFFER_BYTES, count, fault);
        if (!took_ns)
            return;
        int64_t sending_ns = number_max(took_ns - result->round_trip_ns, took_ns / 4 + 1);
        double rate = (double)count * BUFFER_BYTES / clock_seconds(sending_ns);
        result->bytes_per_s = fmax(result->bytes_per_s, rate);
        if (took_ns <= 2 * result->round_trip_ns + LONG_ENOUGH_NS) {
            count *= 4;
            long_trains = 0;
        } else if (took_ns < ACK_TIMEOUT_NS) {
            sustained = ++long_trains <= 2 ? rate : fmax(sustained, rate);
        } else {
            doubtful_trains++;
            count = (int)number_max(count / 4, 1);
        }
    }
    if (long_trains)
        result->bytes_per_s = sustained;
}

bool path_probe_run(struct path_probe *probe, bool measure_rate, int64_t patience_ns,
                    const struct interrupt *interrupt, struct path_probe_result *result,
                    struct fault *fault)
{
    *result = (struct path_probe_result){0};
    probe->patience_ns = patience_ns;
    probe->interrupt = interrupt;
    find_largest_packet(probe, !measure_rate, result, fault);
    if (measure_rate && result->largest_packet == probe->nic->mtu)
        estimate_rate(probe, result, fault);
    return fault->code == FAULT_NONE;
}
