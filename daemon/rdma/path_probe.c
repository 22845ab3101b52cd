#include "rdma/path_probe.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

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
    /* The buffer ends with a place for each label's first write, and then that write's source. */
    MARK_OFFSET = BUFFER_BYTES - SMALL_BYTES,
    ARRIVALS_OFFSET = MARK_OFFSET - PATH_PROBE_MAX_LABELS * SMALL_BYTES,
};

/* A train (writes posted together) that takes this long beyond the round trip gives the rate well
 * enough. */
#define LONG_ENOUGH_NS (4 * NS_PER_MS)
#define ACK_TIMEOUT_NS (INT64_C(4096) << ACK_TIMEOUT_EXPONENT)
/* Once one label has passed, the others have time to be sent six times. */
#define STRAGGLERS_NS (ACK_TIMEOUT_NS * 11 / 2)

struct path_probe {
    const struct open_port *nic;
    struct ibv_pd *pd;
    struct memory *memory;
    struct ibv_mr *mr;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct probed_labels labels;
    struct ibv_qp *qps[PATH_PROBE_MAX_LABELS];
    int completions[PATH_PROBE_MAX_LABELS]; /* that have not been awaited */
    uint64_t failed;                        /* the labels whose queue pairs have given up */
    size_t measured;                        /* the label whose sizes and rate are found */
    struct path_probe_address remote;
    int64_t patience_ns;
    const struct interrupt *interrupt;
};

static bool create_buffer(struct path_probe *probe, struct fault *fault)
{
    struct memory_request request = {
        .bytes = BUFFER_BYTES, .numa_node = -1, .pinned_limit = INT64_MAX};
    probe->pd = ibv_alloc_pd(probe->nic->context);
    if (!probe->pd) {
        fault_call(fault, "ibv_alloc_pd", errno);
        return false;
    }
    probe->memory = memory_new(&request, fault);
    if (!probe->memory)
        return false;
    memset((char *)memory_address(probe->memory) + MARK_OFFSET, 1, SMALL_BYTES);
    probe->mr = memory_register(probe->memory, probe->pd, 0, BUFFER_BYTES,
                                IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, fault);
    return probe->mr;
}

static bool create_queues(struct path_probe *probe, uint32_t *qpns, struct fault *fault)
{
    probe->channel = open_port_new_channel(probe->nic, fault);
    if (!probe->channel)
        return false;
    probe->cq = ibv_create_cq(probe->nic->context, QUEUE_DEPTH + (int)probe->labels.count, NULL,
                              probe->channel, 0);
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
    for (size_t i = 0; i < probe->labels.count; i++) {
        probe->qps[i] = qp_create(probe->nic, probe->pd, &attr, false, fault);
        if (!probe->qps[i] || !qp_init(probe->qps[i], probe->nic, IBV_ACCESS_REMOTE_WRITE, fault))
            return false;
        qpns[i] = probe->qps[i]->qp_num;
    }
    return true;
}

struct path_probe *path_probe_new(const struct open_port *nic, const struct probed_labels *labels,
                                  struct path_probe_address *address, struct fault *fault)
{
    struct path_probe *probe = calloc(1, sizeof *probe);
    if (!probe) {
        fault_call(fault, "calloc", ENOMEM);
        return NULL;
    }
    probe->nic = nic;
    probe->labels = *labels;
    if (!create_buffer(probe, fault) || !create_queues(probe, address->qpns, fault)) {
        path_probe_free(probe);
        return NULL;
    }
    address->rkey = probe->mr->rkey;
    address->base = (uintptr_t)memory_address(probe->memory);
    return probe;
}

void path_probe_free(struct path_probe *probe)
{
    if (!probe)
        return;
    for (size_t i = 0; i < probe->labels.count && probe->qps[i]; i++)
        RELEASE(ibv_destroy_qp, probe->qps[i]);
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
                        struct fault *fault)
{
    struct qp_settings settings = {
        .psn = remote->rkey ^ probe->mr->rkey,
        .ack_timeout_exponent = ACK_TIMEOUT_EXPONENT,
        .retry_count = RETRY_COUNT,
        .outstanding_reads = 1,
    };
    probe->remote = *remote;
    for (size_t i = 0; i < probe->labels.count; i++) {
        settings.flow_label = probe->labels.items[i];
        if (!qp_connect(probe->qps[i], probe->nic, remote->qpns[i], &settings, fault))
            return false;
    }
    return true;
}

static struct ibv_sge first_bytes(const struct path_probe *probe, int bytes)
{
    return (struct ibv_sge){(uintptr_t)memory_address(probe->memory), (uint32_t)bytes,
                            probe->mr->lkey};
}

/* One write for each piece, to `offset` at the far end. The last is signalled, or else `each`. */
static bool post_writes(struct path_probe *probe, size_t label, size_t offset,
                        struct ibv_sge *pieces, int count, bool each, struct fault *fault)
{
    struct ibv_send_wr writes[QUEUE_DEPTH];
    for (int i = 0; i < count; i++) {
        bool last = i == count - 1;
        writes[i] = (struct ibv_send_wr){
            .wr_id = label,
            .next = last ? NULL : &writes[i + 1],
            .sg_list = &pieces[i],
            .num_sge = 1,
            .opcode = IBV_WR_RDMA_WRITE,
            .send_flags = last || each ? IBV_SEND_SIGNALED : 0,
            .wr.rdma = {probe->remote.base + offset, probe->remote.rkey},
        };
    }
    struct ibv_send_wr *bad;
    int error = ibv_post_send(probe->qps[label], writes, &bad);
    return !error || fault_call(fault, "ibv_post_send", error);
}

static bool await_event(struct path_probe *probe, int64_t deadline_ns, struct fault *fault)
{
    enum wait_result result =
        interrupt_wait(probe->interrupt, probe->channel->fd, POLLIN, deadline_ns, fault);
    struct ibv_cq *cq;
    void *context;
    if (result != WAIT_INTERRUPTED && ibv_get_cq_event(probe->channel, &cq, &context) == 0)
        ibv_ack_cq_events(cq, 1);
    return result == WAIT_READY;
}

/* What follows a queue pair's giving up is flushed. */
static void take_completion(struct path_probe *probe, const struct ibv_wc *wc, struct fault *fault)
{
    size_t label = wc->wr_id % PATH_PROBE_MAX_LABELS;
    if (wc->status == IBV_WC_SUCCESS)
        probe->completions[label]++;
    else if (wc->status == IBV_WC_RETRY_EXC_ERR || probe->failed >> label & 1)
        probe->failed |= UINT64_C(1) << label;
    else
        qp_fail_completion(wc, fault);
}

/* Waits for a completion on any of `labels`, and returns that label. -1 after a fault, and when no
 * acknowledgement came. */
static int await_any(struct path_probe *probe, uint64_t labels, int64_t deadline_ns,
                     struct fault *fault)
{
    for (bool late = false; fault->code == FAULT_NONE;) {
        for (size_t i = 0; i < probe->labels.count; i++)
            if (labels >> i & 1 && probe->completions[i] > 0) {
                probe->completions[i]--;
                return (int)i;
            }
        if (!(labels & ~probe->failed))
            break;
        struct ibv_wc wc;
        int error = ibv_req_notify_cq(probe->cq, 0);
        int count = error ? 0 : ibv_poll_cq(probe->cq, 1, &wc);
        if (error || count < 0)
            fault_call(fault, error ? "ibv_req_notify_cq" : "ibv_poll_cq", error ? error : EIO);
        else if (count > 0)
            take_completion(probe, &wc, fault);
        else if (late)
            break;
        else
            late = !await_event(probe, deadline_ns, fault);
    }
    return -1;
}

static bool await_completion(struct path_probe *probe, size_t label, int64_t deadline_ns,
                             struct fault *fault)
{
    return await_any(probe, UINT64_C(1) << label, deadline_ns, fault) >= 0;
}

/* Returns those of `labels` that had a completion in time. */
static uint64_t await_each(struct path_probe *probe, uint64_t labels, int64_t deadline_ns,
                           struct fault *fault)
{
    uint64_t done = 0;
    for (int label; (label = await_any(probe, labels & ~done, deadline_ns, fault)) >= 0;)
        done |= UINT64_C(1) << label;
    return done;
}

/* How long the writes took, or 0 when they did not complete. */
static int64_t time_writes(struct path_probe *probe, int bytes, int count, struct fault *fault)
{
    struct ibv_sge pieces[QUEUE_DEPTH];
    for (int i = 0; i < count; i++)
        pieces[i] = first_bytes(probe, bytes);
    int64_t start_ns = clock_now_ns();
    if (!post_writes(probe, probe->measured, 0, pieces, count, false, fault) ||
        !await_completion(probe, probe->measured, start_ns + probe->patience_ns, fault))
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
        if (count && !post_writes(probe, probe->measured, 0, pieces, count, true, fault))
            return;
        if (!await_completion(probe, probe->measured, clock_now_ns() + probe->patience_ns, fault))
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

/* Sends a small write on every label at once. Each lands in a place of its own, so that the far end
 * can tell a lost write from a lost acknowledgement. */
static uint64_t try_labels(struct path_probe *probe, uint64_t *resent, struct fault *fault)
{
    struct ibv_sge mark = first_bytes(probe, SMALL_BYTES);
    mark.addr += MARK_OFFSET;
    for (size_t i = 0; i < probe->labels.count; i++)
        if (!post_writes(probe, i, ARRIVALS_OFFSET + i * SMALL_BYTES, &mark, 1, true, fault))
            return 0;
    uint64_t all = probed_labels_all(&probe->labels);
    int64_t start_ns = clock_now_ns();
    int first = await_any(probe, all, start_ns + probe->patience_ns, fault);
    if (first < 0)
        return 0;
    int64_t span_ns =
        number_min(2 * (clock_now_ns() - start_ns) + STRAGGLERS_NS, probe->patience_ns);
    uint64_t done = UINT64_C(1) << first;
    done |=
        await_each(probe, all & ~done,
                   number_min(clock_now_ns() + ACK_TIMEOUT_NS * 3 / 4, start_ns + span_ns), fault);
    *resent = await_each(probe, all & ~done, start_ns + span_ns, fault);
    return done | *resent;
}

static uint64_t read_arrivals(const struct path_probe *probe)
{
    const char *places = (char *)memory_address(probe->memory) + ARRIVALS_OFFSET;
    uint64_t arrived = 0;
    for (size_t i = 0; i < probe->labels.count; i++)
        arrived |= (uint64_t)(__atomic_load_n(&places[i * SMALL_BYTES], __ATOMIC_RELAXED) != 0)
                   << i;
    return arrived;
}

/* One label tries every size, while the others that passed try a full packet. */
static void try_sizes(struct path_probe *probe, bool together, struct path_probe_result *result,
                      struct fault *fault)
{
    probe->measured = (size_t)__builtin_ctzll(result->acknowledged);
    uint64_t measured = UINT64_C(1) << probe->measured;
    uint64_t others = result->acknowledged & ~measured;
    struct ibv_sge packet = first_bytes(probe, probe->nic->mtu);
    int64_t deadline_ns = clock_now_ns() + probe->patience_ns;
    for (size_t i = 0; i < probe->labels.count; i++)
        if (others >> i & 1 && !post_writes(probe, i, 0, &packet, 1, true, fault))
            return;
    /* They would lengthen the round trips that are timed. */
    uint64_t prompt = await_each(
        probe, others, number_min(clock_now_ns() + ACK_TIMEOUT_NS * 3 / 4, deadline_ns), fault);
    find_largest_packet(probe, together, result, fault);
    uint64_t late = await_each(probe, others & ~prompt, deadline_ns, fault);
    result->resent |= late;
    result->too_narrow =
        (others & ~(prompt | late)) | (result->largest_packet < probe->nic->mtu ? measured : 0);
}

bool path_probe_run(struct path_probe *probe, bool measure_rate, int64_t patience_ns,
                    const struct interrupt *interrupt, struct path_probe_result *result,
                    struct fault *fault)
{
    *result = (struct path_probe_result){0};
    probe->patience_ns = patience_ns;
    probe->interrupt = interrupt;
    if (probe->labels.count == 1) {
        find_largest_packet(probe, !measure_rate, result, fault);
        result->acknowledged = result->largest_packet > 0;
    } else {
        result->acknowledged = try_labels(probe, &result->resent, fault);
        result->received = read_arrivals(probe);
        if (result->acknowledged)
            try_sizes(probe, !measure_rate, result, fault);
    }
    if (measure_rate && result->largest_packet == probe->nic->mtu && !result->too_narrow &&
        result->acknowledged == probed_labels_all(&probe->labels))
        estimate_rate(probe, result, fault);
    return fault->code == FAULT_NONE;
}

bool path_probe_met_random_loss(const struct path_probe_result *one,
                                const struct path_probe_result *other)
{
    /* A label's writes and acknowledgements take the same two ways, so all of them pass or none. */
    uint64_t both = one->acknowledged & other->acknowledged;
    uint64_t any = one->acknowledged | other->acknowledged | (one->received & other->received);
    uint64_t unsteady = (any & ~both) | one->resent | other->resent;
    uint64_t steady = both & ~(unsteady | one->too_narrow | other->too_narrow);
    return __builtin_popcountll(unsteady) > __builtin_popcountll(steady);
}
