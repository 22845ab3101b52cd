/* The sending half of a queue pair: pacing, faults of the wire, retries.
 * Links lose nothing, so a retry follows only from a known loss, never from a slow machine. */
#include "nic.h"

#define BATCH_NS 250000ULL /* the shortest sleep of a sender with more to send */
#define MAX_CATCH_UP_NS (250 * NS_PER_MS)
#define WIRE_NS 1000 /* between the two stamps of a packet that nothing delays */

enum {
    MAX_PACKET_BYTES = 4096,
    RNR_RETRY_FOR_EVER = 7,
    PACKETS_RESENT_PER_LOSS = 8
};

static struct qp_list sleepers = TAILQ_HEAD_INITIALIZER(sleepers); /* by wake_ns */
static struct qp_list datagram_senders = TAILQ_HEAD_INITIALIZER(datagram_senders);

static void stop_waiting(struct qp *qp)
{
    if (qp->requester.waiting_in)
        TAILQ_REMOVE(qp->requester.waiting_in, qp, requester.entry);
    qp->requester.waiting_in = NULL;
}

static void sleep_until(struct qp *qp, uint64_t wake_ns)
{
    stop_waiting(qp);
    struct qp *before = TAILQ_LAST(&sleepers, qp_list);
    while (before && before->requester.wake_ns > wake_ns)
        before = TAILQ_PREV(before, qp_list, requester.entry);
    if (before)
        TAILQ_INSERT_AFTER(&sleepers, before, qp, requester.entry);
    else
        TAILQ_INSERT_HEAD(&sleepers, qp, requester.entry);
    qp->requester.wake_ns = wake_ns;
    qp->requester.waiting_in = &sleepers;
}

uint64_t requester_next_timer(void)
{
    return TAILQ_EMPTY(&sleepers) ? UINT64_MAX : TAILQ_FIRST(&sleepers)->requester.wake_ns;
}

void requester_run_timers(void)
{
    for (uint64_t now = nic_now(); requester_next_timer() <= now;) {
        struct qp *qp = TAILQ_FIRST(&sleepers);
        stop_waiting(qp);
        requester_wake(qp);
    }
}

void requester_stop(struct qp *qp)
{
    stop_waiting(qp);
    if (qp->requester.link)
        qp->requester.link->users--;
    qp->requester = (struct requester){.epoch = qp->requester.epoch + 1};
}

static void finish(struct qp *qp, struct wqe *wqe, enum ibv_wc_status status)
{
    wqe->status = status;
    wqe->done = true;
    send_queue_retire(qp);
}

static bool held_back_by_reads(const struct qp *qp, const struct wqe *wqe)
{
    const struct requester *requester = &qp->requester;
    if (requester->offset || !requester->reads)
        return false;
    return wqe->flags & IBV_SEND_FENCE ||
           (opcode_fetches(wqe->opcode) && requester->reads >= qp->attr.max_rd_atomic);
}

void requester_wake(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    if (requester->waiting_in || qp->sq.next == qp->sq.posted)
        return;
    struct wqe *wqe = qp_wqe(qp, qp->sq.next);
    if (requester->out_of_retries || wqe->status != IBV_WC_SUCCESS) {
        enum ibv_wc_status silence = qp_is_srd(qp) ? IBV_WC_RESP_TIMEOUT_ERR : IBV_WC_RETRY_EXC_ERR;
        finish(qp, wqe, requester->out_of_retries ? silence : wqe->status);
        return;
    }
    if (held_back_by_reads(qp, wqe))
        return;
    bool connected = qp->ibv.qp_type != IBV_QPT_UD;
    if (connected &&
        (!requester->link || !link_leads_to(requester->link, wqe->route.to, wqe->remote_qpn))) {
        if (requester->link)
            requester->link->users--;
        requester->link = link_get(wqe->route.to, wqe->remote_qpn);
    }
    requester->waiting_in = connected ? &requester->link->senders : &datagram_senders;
    TAILQ_INSERT_TAIL(requester->waiting_in, qp, requester.entry);
}

static void await_ack_timeout(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    requester->booked = false;
    requester->out_of_retries = requester->retries++ >= qp->attr.retry_cnt;
    counters_add(qp->port, ACK_TIMEOUT_ERR, 1);
    requester->due_ns = nic_now() + (4096ULL << qp->attr.timeout);
    sleep_until(qp, qp->attr.timeout ? requester->due_ns : UINT64_MAX);
}

static uint32_t packet_limit(const struct qp *qp)
{
    return nic_mtu_bytes(qp_is_unconnected(qp) ? qp->port->mtu : qp->attr.path_mtu);
}

/* On RC a lost packet costs time and shows in the counters; elsewhere it costs the message. */
static uint64_t apply_loss(struct qp *qp, const struct wqe *wqe, const struct wire *wire)
{
    struct requester *requester = &qp->requester;
    uint32_t mtu = packet_limit(qp);
    uint64_t lost = wire_lose(wire, wire_packets(requester->chunk, mtu));
    if (!qp_is_reliable(qp)) {
        requester->lost |= lost != 0;
        return 0;
    }
    counters_add(qp->port, PACKET_SEQ_ERR, lost);
    counters_add(wqe->route.to, OUT_OF_SEQUENCE, lost);
    uint32_t resent = (uint32_t)lost * PACKETS_RESENT_PER_LOSS * MIN(requester->chunk, mtu);
    bool fetches = opcode_fetches(wqe->opcode);
    if (resent) {
        counters_sent(fetches ? wqe->route.to : qp->port, resent, mtu);
        counters_received(fetches ? qp->port : wqe->route.to, resent, mtu);
    }
    return resent;
}

/* Settles the next chunk's size, fate and time. False when the queue pair has to wait. */
static bool book(struct qp *qp, struct wqe *wqe)
{
    struct requester *requester = &qp->requester;
    bool fetches = opcode_fetches(wqe->opcode);
    struct wire out = wire_between(qp->port, wqe->route.to, &wqe->route);
    struct wire back = wire_between(wqe->route.to, qp->port, &wqe->route);
    const struct wire *data = fetches ? &back : &out;
    uint32_t mtu = packet_limit(qp);

    requester->chunk = MIN(wqe->length - requester->offset, wire_chunk_bytes(data, mtu));
    requester->lost = !wire_passes(data, MIN(requester->chunk, mtu));
    requester->ack_lost =
        qp_is_reliable(qp) && !requester->lost && !wire_passes(fetches ? &out : &back, 0);
    /* Between switches the two ways differ, and what has arrived tells which of them is dead. */
    if (requester->ack_lost && qp->port->leaf && wqe->opcode == IBV_WR_RDMA_WRITE &&
        wqe->length <= mtu)
        return true;
    if (qp_is_reliable(qp) && (requester->lost || requester->ack_lost)) {
        await_ack_timeout(qp);
        return false;
    }
    uint64_t now = nic_now();
    requester->delay_ns = wire_delay(&out) + (fetches ? wire_delay(&back) : 0);
    /* A datagram spends the delay in flight, and any other message in its queue. */
    uint64_t delay = qp->ibv.qp_type == IBV_QPT_UD ? 0 : requester->delay_ns;
    uint64_t ready = MAX(MAX(wqe->ready_ns + delay, requester->due_ns), now - MAX_CATCH_UP_NS);
    wqe->due_ns = wire_book(data, requester->chunk + apply_loss(qp, wqe, data), ready);
    if (queue_is_on(data)) {
        uint64_t admitted_ns = queue_admit(qp, data, mtu, ready);
        wqe->due_ns = MAX(wqe->due_ns, admitted_ns);
    }
    requester->due_ns = MAX(wqe->due_ns, ready);
    requester->booked = true;
    if (requester->due_ns <= now)
        return true;
    bool more = qp->sq.posted - qp->sq.next > 1;
    sleep_until(qp, MAX(requester->due_ns, more ? now + BATCH_NS : 0));
    return false;
}

static struct frame describe(const struct qp *qp, const struct wqe *wqe)
{
    const struct requester *requester = &qp->requester;
    struct frame frame = {
        .remote_address = wqe->remote_address,
        .compare_add = wqe->compare_add,
        .swap = wqe->swap,
        .arrives_ns = wqe->left_ns + requester->delay_ns + WIRE_NS,
        .payload = opcode_fetches(wqe->opcode) ? 0 : requester->chunk,
        .from_qpn = qp->ibv.qp_num,
        .to_qpn = wqe->remote_qpn,
        .psn = (qp->attr.sq_psn + qp->sq.next) & PSN_MASK,
        .index = qp->sq.next,
        .epoch = requester->epoch,
        .offset = requester->offset,
        .place =
            qp_is_srd(qp) ? wqe->length - requester->offset - requester->chunk : requester->offset,
        .chunk = requester->chunk,
        .length = wqe->length,
        .mtu = packet_limit(qp),
        .rkey = wqe->rkey,
        .immediate = wqe->immediate,
        .qkey = wqe->qkey,
        .reads = requester->reads,
        .from_lid = (uint16_t)fabric_lid(qp->port),
        .to_lid = wqe->route.to ? (uint16_t)fabric_lid(wqe->route.to) : 0,
        .pkey = (uint16_t)qp->port->pkeys[qp->attr.pkey_index],
        .transport = (uint8_t)qp->ibv.qp_type,
        .opcode = (uint8_t)wqe->opcode,
        .solicited = (wqe->flags & IBV_SEND_SOLICITED) != 0,
        .global = wqe->route.global,
        .ack_lost = requester->ack_lost,
    };
    memcpy(frame.source_gid, wqe->route.source_gid, sizeof(frame.source_gid));
    memcpy(frame.destination_gid, wqe->route.destination_gid, sizeof(frame.destination_gid));
    return frame;
}

static void corrupt(const struct wqe *wqe, const struct frame *frame, uint8_t *payload)
{
    if (wqe->corrupt_at > frame->place && wqe->corrupt_at - frame->place <= frame->payload)
        payload[wqe->corrupt_at - frame->place - 1] ^= 0xff;
}

static bool transmit(struct qp *qp, struct wqe *wqe, bool discard)
{
    struct link *link = qp->requester.link;
    uint8_t packet[MAX_PACKET_BYTES];
    wqe->left_ns = nic_now() - (link ? qp->requester.delay_ns : 0);
    struct frame frame = describe(qp, wqe);
    uint8_t *payload = link ? link_reserve(link, frame.payload) : packet;
    if (wqe->flags & IBV_SEND_INLINE)
        memcpy(payload, (const uint8_t *)wqe->sges + frame.place, frame.payload);
    else if (!memory_gather(qp->ibv.pd, wqe->sges, wqe->sge_count, frame.place, payload,
                            frame.payload))
        return false;
    corrupt(wqe, &frame, payload);
    counters_sent(qp->port, frame.payload, frame.mtu);
    if (discard)
        return true;
    if (!link) {
        datagram_send(&frame, packet, wqe->left_ns + qp->requester.delay_ns);
        return true;
    }
    if (qp_is_reliable(qp) && !frame.ack_lost)
        link->unanswered += sizeof(frame) + frame.chunk;
    link_commit(link, &frame);
    return true;
}

void requester_step(struct qp *qp, bool discard)
{
    struct requester *requester = &qp->requester;
    struct wqe *wqe = qp_wqe(qp, qp->sq.next);
    bool reliable = qp_is_reliable(qp);
    stop_waiting(qp);
    if (reliable && requester->link->fd < 0) {
        await_ack_timeout(qp);
        return;
    }
    if (reliable && discard) { /* the peer is frozen: look again later */
        sleep_until(qp, nic_now() + 100 * NS_PER_MS);
        return;
    }
    if (!requester->booked && !book(qp, wqe))
        return;
    requester->booked = false;
    if (requester->offset == 0 && opcode_fetches(wqe->opcode))
        requester->reads++;
    if (!transmit(qp, wqe, discard || requester->lost)) {
        finish(qp, wqe, IBV_WC_LOC_PROT_ERR);
        return;
    }
    if (requester->ack_lost) {
        await_ack_timeout(qp);
        return;
    }
    requester->offset += requester->chunk;
    if (requester->offset == wqe->length) {
        requester->offset = 0;
        qp->sq.next++;
        if (!reliable)
            finish(qp, wqe, IBV_WC_SUCCESS);
    }
    requester_wake(qp);
}

void requester_send_datagrams(void)
{
    while (!TAILQ_EMPTY(&datagram_senders))
        requester_step(TAILQ_FIRST(&datagram_senders), false);
}

/* Goes back to the oldest work request that has not been acknowledged. */
static void rewind_queue(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    qp->sq.next = qp->sq.completed;
    requester->epoch++;
    requester->offset = requester->reads = 0;
    requester->booked = requester->out_of_retries = false;
}

/* The specification's table: 10 us at 1, then alternately 3/2 and 4/3 of the one before. */
static uint64_t rnr_wait_ns(unsigned code)
{
    code = code ? code : 32;
    return code == 1 ? 10000 : (code % 2 ? 15000ULL : 10000ULL) << code / 2;
}

static void await_receive(struct qp *qp, struct wqe *wqe, unsigned timer_code)
{
    if (qp->attr.rnr_retry != RNR_RETRY_FOR_EVER &&
        qp->requester.rnr_retries++ >= qp->attr.rnr_retry) {
        finish(qp, wqe, IBV_WC_RNR_RETRY_EXC_ERR);
        return;
    }
    rewind_queue(qp);
    qp->requester.due_ns = nic_now() + MAX(rnr_wait_ns(timer_code), BATCH_NS);
    sleep_until(qp, qp->requester.due_ns);
}

static void take_success(struct qp *qp, struct wqe *wqe, const struct frame *answer,
                         uint8_t *payload)
{
    qp->requester.retries = qp->requester.rnr_retries = 0;
    if (opcode_fetches(wqe->opcode))
        counters_received(qp->port, answer->payload, answer->mtu);
    corrupt(wqe, answer, payload);
    if (!memory_scatter(qp->ibv.pd, wqe->sges, wqe->sge_count, answer->place, payload,
                        answer->payload)) {
        finish(qp, wqe, IBV_WC_LOC_PROT_ERR);
    } else if (answer->offset + answer->chunk == wqe->length) {
        qp->requester.reads -= opcode_fetches(wqe->opcode);
        finish(qp, wqe, IBV_WC_SUCCESS);
        requester_wake(qp);
    }
}

void requester_take_answer(struct link *link, const struct frame *answer, uint8_t *payload)
{
    link->unanswered -= sizeof(*answer) + answer->chunk;
    struct qp *qp = qp_find(answer->from_qpn);
    if (!qp || qp->requester.link != link || qp->requester.epoch != answer->epoch)
        return;
    struct wqe *wqe = qp_wqe(qp, answer->index);
    switch (answer->status) {
    case IBV_WC_SUCCESS:
        take_success(qp, wqe, answer, payload);
        break;
    case IBV_WC_RETRY_EXC_ERR:
        rewind_queue(qp);
        await_ack_timeout(qp);
        break;
    case IBV_WC_RNR_RETRY_EXC_ERR:
        await_receive(qp, wqe, answer->rnr_timer);
        break;
    default:
        finish(qp, wqe, answer->status);
    }
}

void requester_link_lost(struct qp *qp, void *link)
{
    if (qp->requester.link != link || !qp_is_reliable(qp) || qp->sq.completed == qp->sq.posted)
        return;
    rewind_queue(qp);
    await_ack_timeout(qp);
}
