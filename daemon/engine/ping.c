/* The active end of a latency test or a ping: one round trip at a time. One clock reading ends a
 * sample and begins the next, and a sample is recorded while the next is in flight. */
#include <arpa/inet.h>

#include "engine/trip.h"
#include "engine/verify.h"
#include "engine/work.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* How the arrival of a reply is detected. This is a compile-time constant on the fast paths, as is
 * `apart`: each ping begins afresh, so that filling, checking and gaps stay outside the samples. */
enum reply {
    REPLY_COMPLETION, /* read and the atomics */
    REPLY_RECEIVE,
    REPLY_MARKER,
};

ALWAYS_INLINE bool send_ping(struct lane *lane, struct conn *conn, const enum reply reply)
{
    uint64_t number = ++conn->counts.posted;
    if (reply == REPLY_RECEIVE) {
        conn->number = htonl((uint32_t)number);
        conn->wrs->imm_data = conn->number;
    } else if (reply == REPLY_MARKER) {
        conn->number = 0x80 | (number & 0x7f); /* never the 0 that a run starts with */
        atomic_store_explicit(trip_marker(lane, conn, SLOT_OUTBOX), (uint8_t)conn->number,
                              memory_order_relaxed);
    }
    return work_post(lane, conn, conn->wrs, 1);
}

/* A reply that was given up still counts, with the time that it really took. */
static uint64_t take_late_reply(struct lane *lane, const struct ibv_wc *wc)
{
    struct conn *conn = work_receiver_of(lane, wc);
    for (unsigned i = 0; i < LANE_OVERDUE_PINGS; i++) {
        struct overdue_ping *ping = &lane->pinger.overdue[i];
        if (ping->conn == conn && ping->number == wc->imm_data) {
            ping->conn = NULL;
            trip_record(lane, conn, ticks_now(&lane->ticks) - ping->sent_at);
            return 1;
        }
    }
    return 0;
}

static bool is_awaited(const struct lane *lane, const struct conn *conn, const struct ibv_wc *wc)
{
    return !plan_is_lossy(lane->plan) ||
           (work_receiver_of(lane, wc) == conn && wc->imm_data == conn->number);
}

ALWAYS_INLINE bool await_reply(struct lane *lane, struct conn *conn, struct ibv_wc *wc,
                               uint64_t *replies, const enum reply reply)
{
    unsigned spins = lane->spins;
    do {
        if (reply == REPLY_COMPLETION) {
            if (work_poll(lane, &conn->shard->sends, wc, 1))
                return true;
        } else if (reply == REPLY_MARKER) {
            if (atomic_load_explicit(trip_marker(lane, conn, SLOT_INBOX), memory_order_acquire) ==
                conn->number)
                return true;
        } else {
            while (work_poll(lane, &conn->shard->receives, wc, 1)) {
                if (is_awaited(lane, conn, wc))
                    return true;
                *replies += take_late_reply(lane, wc);
                work_repost(lane, wc, 1);
            }
        }
    } while (--spins);
    return false;
}

ALWAYS_INLINE bool begin(struct lane *lane, const enum reply reply, const bool apart)
{
    struct round_trips *pinger = &lane->pinger;
    struct conn *conn = pinger->conn;
    if (!lane->posting || !pinger->left || !work_has_room(lane, conn) ||
        (apart && (double)lane->now_ns < lane->next_post_ns))
        return false;
    if (apart && lane->plan->verify)
        verify_prepare(lane, conn, conn->wrs, reply == REPLY_COMPLETION ? SLOT_INBOX : SLOT_OUTBOX,
                       conn->counts.posted);
    pinger->waiting = true;
    pinger->left--;
    lane->counts.posted++;
    pinger->sent_at = ticks_now(&lane->ticks);
    pinger->pause_at = apart ? 0 : pinger->sent_at + pinger->slice;
    return send_ping(lane, conn, reply);
}

/* Returns the number of replies. It pauses for the event loop between samples, not inside one. */
ALWAYS_INLINE uint64_t exchange(struct lane *lane, const enum reply reply, const bool apart)
{
    struct round_trips *pinger = &lane->pinger;
    struct conn *conn = pinger->conn;
    uint64_t sent_at = pinger->sent_at;
    uint64_t left = lane->posting ? pinger->left : 0;
    uint64_t left_before = left;
    uint64_t replies = 0;
    struct ibv_wc wc;
    while (await_reply(lane, conn, &wc, &replies, reply)) {
        uint64_t now = ticks_now(&lane->ticks);
        struct conn *next = trip_next(lane, conn);
        if (reply == REPLY_COMPLETION)
            conn->counts.completed++;
        bool again = now < pinger->pause_at && left &&
                     (reply == REPLY_COMPLETION || work_has_room(lane, next)) &&
                     send_ping(lane, next, reply);
        trip_record(lane, conn, now - sent_at);
        replies++;
        if (apart && lane->plan->verify)
            verify_check(lane, conn, trip_inbox(lane, conn, reply == REPLY_RECEIVE ? &wc : NULL),
                         conn->counts.posted - 1);
        if (reply == REPLY_RECEIVE)
            work_repost(lane, &wc, 1);
        if (reply != REPLY_COMPLETION)
            work_reap_singles(lane);
        conn = next;
        sent_at = now;
        if (!again) {
            pinger->waiting = false;
            break;
        }
        left--;
    }
    pinger->conn = conn;
    pinger->sent_at = sent_at;
    pinger->left -= left_before - left;
    lane->counts.posted += left_before - left;
    return replies;
}

static uint64_t take_late_replies(struct lane *lane)
{
    uint64_t replies = 0;
    struct ibv_wc wc;
    for (unsigned i = 0; i < lane->shard_count; i++) {
        while (work_poll(lane, &lane->shards[i].receives, &wc, 1)) {
            replies += take_late_reply(lane, &wc);
            work_repost(lane, &wc, 1);
        }
    }
    return replies;
}

ALWAYS_INLINE bool step(struct lane *lane, const enum reply reply, const bool apart)
{
    uint64_t replies = 0;
    if (lane->pinger.waiting || begin(lane, reply, apart))
        replies = exchange(lane, reply, apart);
    else if (reply == REPLY_RECEIVE)
        replies = take_late_replies(lane);
    lane->counts.received += replies;
    if (reply == REPLY_COMPLETION)
        lane->counts.completed += replies;
    bool progress = (reply != REPLY_COMPLETION && work_reap_singles(lane)) || replies;
    if (progress)
        lane_note_time(lane, replies);
    if (apart && replies)
        lane->next_post_ns = (double)lane->now_ns + lane->pace_ns;
    return progress;
}

static enum reply reply_of(const struct plan *plan)
{
    if (plan->verb->fetches)
        return REPLY_COMPLETION;
    return plan->verb->needs_receive ? REPLY_RECEIVE : REPLY_MARKER;
}

static bool step_completion(struct lane *lane)
{
    return step(lane, REPLY_COMPLETION, false);
}

static bool step_receive(struct lane *lane)
{
    return step(lane, REPLY_RECEIVE, false);
}

static bool step_marker(struct lane *lane)
{
    return step(lane, REPLY_MARKER, false);
}

static bool step_apart(struct lane *lane)
{
    return step(lane, reply_of(lane->plan), true);
}

static double waited_ns(const struct lane *lane)
{
    return (double)(ticks_now(&lane->ticks) - lane->pinger.sent_at) * lane->pinger.ns_per_tick;
}

/* Moves on from a ping that seems lost. */
static void tick(struct lane *lane)
{
    struct round_trips *pinger = &lane->pinger;
    /* A late reply to a plain write could not be recognised afterwards, so it gets a longer
     * timeout. */
    int64_t patience_ns = lane->plan->loss_timeout_ns * (plan_watches_memory(lane->plan) ? 3 : 1);
    if (!plan_is_lossy(lane->plan) || !pinger->waiting || waited_ns(lane) < (double)patience_ns)
        return;
    pinger->overdue[pinger->next_overdue++ % LANE_OVERDUE_PINGS] =
        (struct overdue_ping){pinger->conn, pinger->conn->number, pinger->sent_at};
    pinger->waiting = false;
    pinger->conn = trip_next(lane, pinger->conn);
}

static void arm(struct lane *lane)
{
    trip_build(lane);
    trip_arm_pinger(lane);
}

static bool drained(const struct lane *lane)
{
    const struct counts *counts = &lane->counts;
    if (lane->pinger.waiting || (lane->posting && lane->pinger.left) ||
        counts->completed != counts->posted)
        return false;
    return counts->received == counts->posted ||
           waited_ns(lane) > 3 * (double)lane->plan->loss_timeout_ns;
}

const struct lane_ops *ping_ops(const struct plan *plan)
{
    static const struct lane_ops apart = {arm, step_apart, tick, drained};
    static const struct lane_ops fast[] = {
        [REPLY_COMPLETION] = {arm, step_completion, tick, drained},
        [REPLY_RECEIVE] = {arm, step_receive, tick, drained},
        [REPLY_MARKER] = {arm, step_marker, tick, drained},
    };
    return plan->verify || plan->gap_ns ? &apart : &fast[reply_of(plan)];
}
