#include "collective/messenger.h"

#include <arpa/inet.h>
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/number.h"
#include "rdma/qp.h"

enum {
    KIND_SHIFT = 29,
    POLL_BATCH = 32,
    CACHE_LINE = 64,
    /* A window or a step is cut into so many writes, so that the next rank can pass on the first
     * while the others are under way. */
    CHUNKS = 8,
    SMALLEST_CHUNK = 4096,
    UNCUT_BYTES = 32 * 1024, /* cutting a smaller step costs more than it gains */
    FIRST_WINDOW = 64 * 1024,
    SMALLEST_WINDOW = 4 * SMALLEST_CHUNK,
};

#define SPIN_NS (50 * NS_PER_US)
#define SLICE_NS NS_PER_MS
#define BACKSTOP_NS (50 * NS_PER_MS)
#define REVIEW_NS (100 * NS_PER_MS)
#define SHORTEST_STALL_NS (5 * NS_PER_S)
/* Every peer hears from a rank this often, so one that only waits is not taken for dead. */
#define ALIVE_NS NS_PER_S
/* A round trip within a cluster. A link that takes longer is held to be busy for the rest. */
#define USUAL_ROUND_TRIP_NS (20 * NS_PER_US)

/* A request in a send queue. */
struct messenger_slot {
    int64_t posted_ns;
    uint32_t bytes;
    bool is_data;
};

struct messenger *messenger_new(const struct rank_queues *queues, const struct request *request,
                                const struct interrupt *interrupt)
{
    struct messenger *messenger = calloc(1, sizeof *messenger);
    if (!messenger)
        return NULL;
    messenger->queues = queues;
    messenger->interrupt = interrupt;
    messenger->link_count = collective_peer_count(queues->group);
    messenger->links = calloc(messenger->link_count, sizeof *messenger->links);
    messenger->pairs = calloc(queues->address.qpn_count, sizeof *messenger->pairs);
    messenger->slots = calloc(queues->address.qpn_count * queues->depth, sizeof *messenger->slots);
    if (!messenger->links || !messenger->pairs || !messenger->slots) {
        messenger_free(messenger);
        return NULL;
    }
    for (uint32_t peer = 0; peer < messenger->link_count; peer++)
        messenger->links[peer] =
            (struct messenger_link){.window = FIRST_WINDOW, .quickest_ns = PLAN_HORIZON_NS};
    messenger->spin_ns = request->sides[ROLE_LOCAL].completion == COMPLETION_EVENT ? 0 : SPIN_NS;
    messenger->stall_ns =
        request->stall_timeout_s > 0
            ? clock_ns(request->stall_timeout_s)
            : number_max(SHORTEST_STALL_NS, 4 * rank_queues_ack_timeout_ns(request));
    return messenger;
}

void messenger_free(struct messenger *messenger)
{
    if (!messenger)
        return;
    free(messenger->links);
    free(messenger->pairs);
    free(messenger->slots);
    free(messenger);
}

void messenger_fail_link(struct messenger *messenger, uint32_t peer, const struct fault *cause)
{
    struct fault *fault = &messenger->fault;
    bool better = fault->code == FAULT_NONE || (fault->secondary && !cause->secondary);
    for (uint32_t i = 0; better && !messenger->probing && i < messenger->link_count; i++)
        messenger->links[i].failed = false;
    messenger->links[peer].failed |= better || messenger->probing;
    if (!better)
        return;
    *fault = *cause;
    text_format(fault->detail, sizeof fault->detail, "on the link to %s: %s",
                messenger->links[peer].name, cause->detail);
}

/* ---- Sending ---- */

static struct messenger_slot *slot_of(const struct messenger *messenger, size_t pair,
                                      uint64_t number)
{
    uint32_t depth = messenger->queues->depth;
    return &messenger->slots[pair * depth + number % depth];
}

/* Small writes go to different places, since a NIC slows down on one cache line. */
static uint64_t place_of(const struct messenger *messenger, uint32_t bytes)
{
    uint64_t step = roundup(MAX(bytes, 1), CACHE_LINE);
    uint64_t number = messenger->counts[COUNT_POSTED].messages + messenger->queues->group.rank;
    return number % (RANK_CHUNK_BYTES / step) * step;
}

void messenger_post(struct messenger *messenger, size_t pair, enum message_kind kind,
                    uint32_t value, uint32_t bytes)
{
    const struct rank_queues *queues = messenger->queues;
    struct messenger_link *link = &messenger->links[pair / queues->qps_per_peer];
    uint64_t place = place_of(messenger, bytes);
    struct ibv_sge data = {queues->address.buffer - RANK_CHUNK_BYTES + place, bytes,
                           queues->mr->lkey};
    struct ibv_send_wr *refused,
        request = {
            .wr_id = pair,
            .sg_list = &data,
            .num_sge = bytes > 0,
            .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
            .send_flags =
                IBV_SEND_SIGNALED | (bytes && bytes <= queues->inline_bytes ? IBV_SEND_INLINE : 0),
            .imm_data = htonl((uint32_t)kind << KIND_SHIFT | value),
            .wr.rdma = {link->buffer + place, link->key},
        };
    int error = ibv_post_send(queues->qps[pair], &request, &refused);
    if (error)
        fault_call(&messenger->fault, "ibv_post_send", error);
    messenger->pairs[pair].credits -= kind != MESSAGE_CREDIT;
    *slot_of(messenger, pair, messenger->pairs[pair].posted++) =
        (struct messenger_slot){messenger->now_ns, bytes, kind == MESSAGE_DATA};
    if (link->pending++ == 0)
        link->acknowledged_ns = messenger->now_ns;
    link->posted_ns = messenger->now_ns;
    messenger->counts[COUNT_POSTED].messages++;
    messenger->counts[COUNT_POSTED].bytes += bytes;
}

static bool has_room(const struct messenger *messenger, size_t pair)
{
    const struct messenger_pair *state = &messenger->pairs[pair];
    return state->posted - state->completed < messenger->queues->depth &&
           messenger->fault.code == FAULT_NONE;
}

static bool can_post(const struct messenger *messenger, size_t pair)
{
    return has_room(messenger, pair) && messenger->pairs[pair].credits > 0;
}

static void return_credits(struct messenger *messenger, size_t pair)
{
    uint32_t owed = messenger->pairs[pair].owed;
    if (owed * RANK_CREDIT_RETURNS < messenger->queues->address.credits ||
        !has_room(messenger, pair))
        return;
    messenger->pairs[pair].owed = 0;
    messenger_post(messenger, pair, MESSAGE_CREDIT, owed, 0);
}

/* No write spans two steps. */
static uint32_t next_chunk(const struct messenger *messenger, const struct messenger_link *link)
{
    int64_t share = (int64_t)messenger->share;
    if (share <= UNCUT_BYTES)
        return (uint32_t)share;
    int64_t bytes = number_min(link->window / CHUNKS, number_max(share / CHUNKS, UNCUT_BYTES));
    bytes = number_clamp(bytes - bytes % SMALLEST_CHUNK, SMALLEST_CHUNK, RANK_CHUNK_BYTES);
    return (uint32_t)number_min(bytes, share - (int64_t)(link->sent % messenger->share));
}

/* Posts all that the link may. Its queue pairs take turns. */
static void feed(struct messenger *messenger, uint32_t peer)
{
    const struct rank_queues *queues = messenger->queues;
    struct messenger_link *link = &messenger->links[peer];
    size_t first = (size_t)peer * queues->qps_per_peer;
    if (link->signal && can_post(messenger, first)) {
        messenger_post(messenger, first, link->signal >> KIND_SHIFT,
                       link->signal & MESSENGER_MOST_VALUE, 0);
        link->signal = 0;
    }
    while (link->sent < messenger->allowed && collective_sends_to(queues->group, peer) &&
           link->unacknowledged < link->window && can_post(messenger, first + link->next_pair)) {
        uint32_t bytes = next_chunk(messenger, link);
        if (link->sent + bytes > messenger->allowed)
            return;
        messenger_post(messenger, first + link->next_pair, MESSAGE_DATA, bytes, bytes);
        link->next_pair = (link->next_pair + 1) % queues->qps_per_peer;
        link->sent += bytes;
        link->unacknowledged += bytes;
    }
}

void messenger_signal(struct messenger *messenger, uint32_t peer, enum message_kind kind,
                      uint32_t value)
{
    messenger->links[peer].signal = (uint32_t)kind << KIND_SHIFT | value;
    feed(messenger, peer);
}

void messenger_allow(struct messenger *messenger, uint64_t bytes)
{
    if (bytes == messenger->allowed)
        return;
    messenger->allowed = bytes;
    for (uint32_t peer = 0; peer < messenger->link_count; peer++)
        feed(messenger, peer);
}

/* ---- Completions ---- */

static void add_busy(struct busy_time *busy, int64_t since_ns, int64_t now_ns)
{
    busy->total_ns += number_max(now_ns - number_max(since_ns, busy->until_ns), 0);
    busy->until_ns = now_ns;
}

/* A link's rate is not known beforehand, so a window that is in use doubles with each round trip,
 * until it holds as much traffic as a test's does. */
static void fit_window(struct messenger_link *link, uint32_t bytes, int64_t took_ns)
{
    if (took_ns > link->quickest_ns + PLAN_HORIZON_NS)
        link->window = number_max(link->window - bytes / 2, SMALLEST_WINDOW);
    else if (link->window <= 2 * link->unacknowledged)
        link->window += bytes;
}

static void take_acknowledgement(struct messenger *messenger, size_t pair, uint32_t peer)
{
    struct messenger_link *link = &messenger->links[peer];
    struct messenger_slot slot = *slot_of(messenger, pair, messenger->pairs[pair].completed++);
    int64_t now_ns = messenger->now_ns;
    link->pending--;
    link->acknowledged_ns = now_ns;
    link->quickest_ns = number_min(link->quickest_ns, now_ns - slot.posted_ns);
    messenger->counts[COUNT_ACKNOWLEDGED].messages++;
    messenger->counts[COUNT_ACKNOWLEDGED].bytes += slot.bytes;
    if (!slot.is_data)
        return;
    /* On a fast link the round trip outlasts a write, and would make one that idles look full. */
    int64_t since_ns = slot.posted_ns;
    if (messenger->share > UNCUT_BYTES)
        since_ns += number_min(link->quickest_ns, USUAL_ROUND_TRIP_NS);
    add_busy(&link->busy, since_ns, now_ns);
    add_busy(&messenger->busy, since_ns, now_ns);
    fit_window(link, slot.bytes, now_ns - slot.posted_ns);
    link->unacknowledged -= slot.bytes;
    messenger->data_bytes += slot.bytes;
}

static void take_arrival(struct messenger *messenger, size_t pair, uint32_t peer, uint32_t message)
{
    enum message_kind kind = message >> KIND_SHIFT;
    uint32_t value = message & MESSENGER_MOST_VALUE;
    rank_queues_post_receive(messenger->queues, pair, &messenger->fault);
    messenger->links[peer].heard_ns = messenger->now_ns;
    messenger->counts[COUNT_ARRIVED].messages++;
    if (kind == MESSAGE_CREDIT) {
        messenger->pairs[pair].credits += value;
        return;
    }
    messenger->pairs[pair].owed++;
    if (kind == MESSAGE_DATA || kind == MESSAGE_ALIVE)
        messenger->counts[COUNT_ARRIVED].bytes += value;
    if (kind == MESSAGE_DATA)
        messenger->links[peer].received += value;
    messenger->arrivals += kind == MESSAGE_ARRIVED;
    if (kind == MESSAGE_RELEASE) {
        messenger->released = true;
        messenger->release_value = value;
    }
}

static void take_error(struct messenger *messenger, uint32_t peer, const struct ibv_wc *wc)
{
    struct fault cause = {0};
    qp_fail_completion(wc, &cause);
    messenger_fail_link(messenger, peer, &cause);
}

static int poll_queue(struct messenger *messenger, struct ibv_cq *cq)
{
    struct ibv_wc wcs[POLL_BATCH];
    int count = ibv_poll_cq(cq, POLL_BATCH, wcs);
    if (count < 0)
        fault_call(&messenger->fault, "ibv_poll_cq", EIO);
    if (count > 0)
        messenger->now_ns = clock_now_ns();
    for (int i = 0; i < count; i++) {
        size_t pair = wcs[i].wr_id;
        uint32_t peer = (uint32_t)(pair / messenger->queues->qps_per_peer);
        if (wcs[i].status != IBV_WC_SUCCESS) {
            take_error(messenger, peer, &wcs[i]);
            continue;
        }
        if (cq == messenger->queues->sends)
            take_acknowledgement(messenger, pair, peer);
        else
            take_arrival(messenger, pair, peer, ntohl(wcs[i].imm_data));
        return_credits(messenger, pair);
        feed(messenger, peer);
    }
    return MAX(count, 0);
}

/* ---- Waiting ---- */

void messenger_resume(struct messenger *messenger)
{
    int64_t now_ns = messenger->now_ns = messenger->reviewed_ns = clock_now_ns();
    for (uint32_t peer = 0; peer < messenger->link_count; peer++)
        messenger->links[peer].heard_ns = messenger->links[peer].acknowledged_ns = now_ns;
}

static void review_link(struct messenger *messenger, uint32_t peer)
{
    const struct messenger_link *link = &messenger->links[peer];
    size_t first = (size_t)peer * messenger->queues->qps_per_peer;
    int64_t unanswered_ns = link->pending ? messenger->now_ns - link->acknowledged_ns : 0;
    int64_t silent_ns = messenger->probing ? 0 : messenger->now_ns - link->heard_ns;
    if (unanswered_ns > messenger->stall_ns || silent_ns > messenger->stall_ns + 3 * ALIVE_NS) {
        struct fault cause = {.side = FAULT_SIDE_PATH};
        bool silent = unanswered_ns <= messenger->stall_ns;
        fault_set(&cause, FAULT_STALLED, "nothing %s for %.1f s",
                  silent ? "came back" : "was acknowledged",
                  clock_seconds(silent ? silent_ns : unanswered_ns));
        cause.secondary = silent;
        messenger_fail_link(messenger, peer, &cause);
    } else if (!messenger->probing && messenger->now_ns - link->posted_ns >= ALIVE_NS &&
               can_post(messenger, first)) {
        messenger_post(messenger, first, MESSAGE_ALIVE, 0, 0);
    }
}

static void review(struct messenger *messenger)
{
    int64_t since_ns = messenger->now_ns - messenger->reviewed_ns;
    if (since_ns < REVIEW_NS)
        return;
    if (since_ns > ALIVE_NS) /* its own pause is no fault of its peers */
        messenger_resume(messenger);
    messenger->reviewed_ns = messenger->now_ns;
    for (uint32_t peer = 0; peer < messenger->link_count; peer++)
        if (!messenger->links[peer].failed)
            review_link(messenger, peer);
}

/* The time goes last, so that whoever reads it first finds counts that are no older. */
static void show_counts(struct messenger *messenger, int64_t polled_ns)
{
    for (int i = 0; i < COUNTS; i++) {
        messenger->shown.messages[i] = messenger->counts[i].messages;
        messenger->shown.bytes[i] = messenger->counts[i].bytes;
    }
    messenger->shown.polled_ns = polled_ns;
}

/* The first call only arms, so that the caller polls once more before the second sleeps. */
static void doze(struct messenger *messenger)
{
    const struct rank_queues *queues = messenger->queues;
    if (!messenger->armed) {
        int error = ibv_req_notify_cq(queues->sends, 0);
        if (error || (error = ibv_req_notify_cq(queues->receives, 0)))
            fault_call(&messenger->fault, "ibv_req_notify_cq", error);
        messenger->armed = true;
        return;
    }
    if (interrupt_wait(messenger->interrupt, queues->channel->fd, POLLIN,
                       messenger->now_ns + BACKSTOP_NS, &messenger->fault) != WAIT_READY)
        return;
    struct ibv_cq *cq;
    void *context;
    while (ibv_get_cq_event(queues->channel, &cq, &context) == 0)
        ibv_ack_cq_events(cq, 1);
    messenger->armed = false;
}

static bool has_ended(const struct messenger *messenger)
{
    enum fault_code code = messenger->fault.code;
    bool of_link = messenger->fault.side == FAULT_SIDE_PATH || messenger->fault.secondary;
    return code != FAULT_NONE && !(messenger->probing && of_link);
}

bool messenger_wait(struct messenger *messenger,
                    bool (*is_done)(struct messenger *messenger, void *arg), void *arg)
{
    const struct rank_queues *queues = messenger->queues;
    int64_t moved_ns = messenger->now_ns;
    int64_t polled_ns = messenger->shown.polled_ns;
    bool done = is_done(messenger, arg);
    while (!done && !has_ended(messenger) && !messenger->interrupt->raised) {
        int64_t before_ns = messenger->now_ns;
        int arrived = poll_queue(messenger, queues->receives);
        polled_ns = arrived < POLL_BATCH ? before_ns : polled_ns;
        if (arrived > 0) /* what came is passed on before anything else */
            done = is_done(messenger, arg);
        bool moved = poll_queue(messenger, queues->sends) > 0 || arrived > 0;
        if (moved)
            moved_ns = messenger->now_ns;
        else
            messenger->now_ns = clock_now_ns();
        if (polled_ns - messenger->shown.polled_ns >= SLICE_NS)
            show_counts(messenger, polled_ns);
        review(messenger);
        done = done || is_done(messenger, arg);
        if (!done && !moved && queues->channel &&
            messenger->now_ns - moved_ns >= messenger->spin_ns)
            doze(messenger);
    }
    /* Flushed receives may be polled before the send that failed. */
    while (messenger->fault.secondary && poll_queue(messenger, queues->sends) > 0)
        continue;
    show_counts(messenger, polled_ns);
    return (done || interrupt_check(messenger->interrupt, &messenger->fault)) &&
           messenger->fault.code == FAULT_NONE;
}

struct volume messenger_volume(const struct messenger *messenger, int mtu, uint64_t largest_share,
                               int64_t *polled_ns)
{
    const struct rank_queues *queues = messenger->queues;
    double costs[COUNTS][2], chunk[2], unacknowledged[2];
    *polled_ns = messenger->shown.polled_ns;
    for (int i = 0; i < COUNTS; i++)
        volume_of_writes((double)messenger->shown.messages[i], (double)messenger->shown.bytes[i],
                         mtu, costs[i]);
    volume_of_writes(1, fmax(fmin((double)largest_share, RANK_CHUNK_BYTES), mtu), mtu, chunk);
    volume_of_writes(1, VOLUME_UNACKNOWLEDGED_BYTES, mtu, unacknowledged);
    double pairs = (double)queues->address.qpn_count;
    struct volume volume;
    for (int way = 0; way < 2; way++) {
        double arrived = costs[COUNT_ARRIVED][!way];
        double so_far = costs[COUNT_POSTED][way] + arrived;
        double credited = (queues->address.credits + 1) * chunk[!way];
        /* Each queue pair may have taken part of one more write, and the port counts packets that
         * still wait for the queue pair. */
        volume.most[way] = so_far + pairs * fmin(chunk[!way] + unacknowledged[!way], credited);
        volume.least[way] = costs[COUNT_ACKNOWLEDGED][way] + arrived;
        volume.posted[way] = so_far + pairs * credited;
        volume.resend[way] = queues->depth * (chunk[0] + chunk[1]);
    }
    return volume;
}
