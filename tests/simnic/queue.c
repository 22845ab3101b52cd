/* The switch's queue towards a RoCE port, and the senders' answer to its marks. A chunk joins the
 * queue when its sender books it, and the sender goes on while the port's rate drains it. What
 * happens to the chunk follows from the depth that it meets. */
#include "nic.h"

enum {
    SLOWEST_SHARE = 64, /* a queue pair keeps at least 1/64 of the port's rate */
    RECOVERY_STEPS = 64 /* and each chunk without a mark gives it back this fraction */
};

static unsigned priority_of(uint8_t traffic_class)
{
    return traffic_class >> 5;
}

static uint64_t drain_ns(const struct port *to, uint64_t bytes)
{
    return bytes * 8 * NS_PER_S / to->receive.bits_per_s;
}

bool queue_is_on(const struct wire *wire)
{
    return wire->to && wire->to != wire->from && wire->to->queue.buffer_bytes &&
           wire->to->receive.bits_per_s;
}

/* The receiver answers a marked chunk with one notification. True when that slows the sender. */
static bool notify(const struct wire *wire, uint32_t packets)
{
    counters_add(wire->to, ECN_MARKED, packets);
    counters_add(wire->to, CNP_SENT, 1);
    if (wire->to->queue.drops_cnps)
        return false;
    counters_add(wire->from, wire->from->ignores_cnps ? CNP_IGNORED : CNP_HANDLED, 1);
    return !wire->from->ignores_cnps;
}

/* Halves at a notification and recovers in steps, roughly as DCQCN does. */
static void adjust_rate(struct requester *requester, uint64_t full_rate, bool notified)
{
    uint64_t rate = requester->bits_per_s ? requester->bits_per_s : full_rate;
    requester->bits_per_s = notified ? MAX(rate / 2, full_rate / SLOWEST_SHARE)
                                     : MIN(rate + full_rate / RECOVERY_STEPS, full_rate);
}

/* A pause stops every link on the way to the queue, for whoever else uses it too. */
static void pause_lanes(const struct wire *wire, uint64_t until_ns)
{
    for (unsigned i = 0; i < wire->lane_count; i++) {
        struct lane *lane = wire->lanes[i];
        uint64_t free_at = lane->free_at_ns;
        while (lane != &wire->to->receive && free_at < until_ns &&
               !atomic_compare_exchange_weak(&lane->free_at_ns, &free_at, until_ns))
            ;
    }
}

uint64_t queue_admit(struct qp *qp, const struct wire *wire, uint32_t mtu, uint64_t ready_ns)
{
    struct port *to = wire->to;
    const struct queue *queue = &to->queue;
    struct requester *requester = &qp->requester;
    uint32_t bytes = requester->chunk;
    unsigned priority = queue->clears_dscp ? 0 : priority_of(wire->traffic_class);
    bool lossless = queue->lossless_priorities >> priority & 1;
    counters_add(wire->from, SENT_ON_PRIORITY + priority_of(wire->traffic_class), bytes);
    counters_add(to, RECEIVED_ON_PRIORITY + priority, bytes);

    /* Booked from `ready_ns` and measured now, so that a late process makes no queue by itself. */
    uint64_t now = nic_now();
    uint64_t empty_ns = wire_book_lane(&to->receive, bytes, MIN(ready_ns, now));
    bool marked = queue->ecn_bytes && empty_ns > now + drain_ns(to, queue->ecn_bytes);
    adjust_rate(requester, to->receive.bits_per_s,
                marked && notify(wire, wire_packets(bytes, mtu)));
    uint64_t paced_ns = ready_ns + bytes * 8 * NS_PER_S / requester->bits_per_s;

    /* A chunk that finds no room goes when there is some: after a pause, or as a resend. */
    uint64_t room_ns = empty_ns - drain_ns(to, queue->buffer_bytes);
    if (room_ns <= now)
        return paced_ns;
    if (lossless) {
        counters_add(wire->from, PAUSED_ON_PRIORITY + priority, 1);
        pause_lanes(wire, room_ns);
    } else if (qp->ibv.qp_type == IBV_QPT_RC) {
        counters_add(qp->port, PACKET_SEQ_ERR, 1);
        counters_add(qp->route.to, OUT_OF_SEQUENCE, 1);
    } else {
        requester->lost = true;
    }
    return MAX(paced_ns, room_ns);
}
