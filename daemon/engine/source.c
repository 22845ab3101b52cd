/* The active end of a bandwidth test: keeps `depth` messages in flight on every queue pair. */
#include <arpa/inet.h>

#include "base/number.h"
#include "engine/batching.h"
#include "engine/reorder.h"
#include "engine/verify.h"
#include "engine/work.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* `plain` in this file is a compile-time constant: every round is posted just as it was built. */

static bool check_fetched(struct lane *lane, const struct conn *conn, uint32_t count)
{
    for (uint64_t message = conn->counts.completed; count; message++, count--) {
        unsigned slot = (unsigned)message & (lane->buffers->slots - 1);
        if (!verify_check(lane, conn, lane_payload(lane, conn, slot), message))
            return false;
    }
    return true;
}

ALWAYS_INLINE uint64_t reap_sends(struct lane *lane, const struct queue *queue, const bool plain)
{
    struct ibv_wc wcs[LANE_POLL_BATCH];
    uint64_t total = 0;
    int count;
    do {
        count = ibv_poll_cq(queue->cq, LANE_POLL_BATCH, wcs);
        if (count < 0)
            return work_fail_call(lane, "ibv_poll_cq", EIO);
        for (struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
            if (__builtin_expect(wc->status != IBV_WC_SUCCESS, false))
                return work_fail_completion(lane, wc);
            if (lane->posts_by == POSTING_DIRECT)
                wc->wr_id = mlx5_sender_complete((*work_entry_of(lane, wc->qp_num))->sender);
            struct conn *conn = lane_conn_of(lane, wc);
            uint32_t covered = (uint32_t)wc->wr_id;
            if (!plain && conn->done_early)
                covered = reorder_take(lane, conn, conn->counts.completed, (uint32_t)wc->wr_id);
            if (!plain && lane->plan->verify && lane->plan->verb->fetches &&
                !check_fetched(lane, conn, covered))
                return 0;
            conn->counts.completed += covered;
            total += covered;
            lane_make_due(lane, conn);
        }
    } while (count == LANE_POLL_BATCH);
    return total;
}

/* On RC and SRD each credit is worth a fixed step. Elsewhere it names the message that asked for
 * it, so a later one makes up for any that were lost. */
static uint64_t credit_worth(const struct lane *lane, const struct conn *conn,
                             const struct ibv_wc *wc)
{
    if (!plan_is_lossy(lane->plan))
        return plan_credit_step(lane->plan);
    uint64_t worth = (ntohl(wc->imm_data) - (uint32_t)conn->credited) & LANE_NUMBER_MASK;
    return conn->credited + worth <= conn->counts.posted ? worth : 0;
}

static uint64_t reap_credits(struct lane *lane, const struct queue *queue)
{
    struct ibv_wc wcs[LANE_POLL_BATCH];
    uint64_t total = 0;
    int count;
    do {
        count = work_poll(lane, queue, wcs, LANE_POLL_BATCH);
        for (int i = 0; i < count; i++) {
            struct conn *conn = lane_conn_of(lane, &wcs[i]);
            uint64_t worth = credit_worth(lane, conn, &wcs[i]);
            conn->credited += worth;
            total += worth;
            lane_make_due(lane, conn);
        }
    } while (count && work_repost(lane, wcs, count) && count == LANE_POLL_BATCH);
    return total;
}

/* Gives each message a slot of its own, and under `verify` its own payload. */
static void assign_slots(const struct lane *lane, struct conn *conn, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        uint64_t message = conn->counts.posted + i;
        unsigned slot = (unsigned)message & (lane->buffers->slots - 1);
        size_t offset = lane_slot(lane, conn, slot);
        work_set_addresses(lane, conn, &conn->wrs[i], offset, slot, offset, slot);
        if (lane->plan->verify) {
            verify_prepare(lane, conn, &conn->wrs[i], slot, message);
            conn->wrs[i].imm_data = htonl((uint32_t)(message + 1) & LANE_NUMBER_MASK);
        }
        if (conn->done_early) /* each is signalled, so its id need hold no count */
            conn->wrs[i].wr_id = lane_wr_id(lane, conn, slot);
    }
}

ALWAYS_INLINE bool ring_doorbells(struct lane *lane, struct conn *conn, unsigned count)
{
    unsigned batch = lane->batching.batch;
    struct ibv_send_wr *wr = conn->wrs;
    for (; count > batch; count -= batch, wr += batch)
        if (!work_post(lane, conn, wr, batch))
            return false;
    return work_post(lane, conn, wr, count);
}

/* Posts the first `count` of a round. The last is always signalled, so whatever is waited for
 * completes. Devices copy a request as it is posted, so it can be put back at once. */
static bool post_adjusted(struct lane *lane, struct conn *conn, unsigned count)
{
    const struct plan *plan = lane->plan;
    if (plan->verify || plan->mr_per_buffer)
        assign_slots(lane, conn, count);
    struct ibv_send_wr *last = &conn->wrs[count - 1];
    struct ibv_send_wr built = *last;
    last->next = NULL;
    last->send_flags |= IBV_SEND_SIGNALED;
    if (plan_receiver_measures(plan)) {
        last->opcode = plan->verb->numbered_opcode;
        last->imm_data = htonl((uint32_t)(conn->counts.posted + count) | LANE_WANTS_CREDIT);
    }
    posting_note_change(conn);
    bool posted = ring_doorbells(lane, conn, count);
    posting_note_change(conn);
    *last = built;
    return posted;
}

/* How many messages the send queue and the sink's receives have room for. */
ALWAYS_INLINE int64_t room_of(const struct lane *lane, const struct conn *conn, const bool credits)
{
    const struct batching *batching = &lane->batching;
    int64_t room = (int64_t)(conn->counts.completed + batching->depth - conn->counts.posted);
    if (!credits)
        return room;
    int64_t unconfirmed = (int64_t)(conn->counts.posted - conn->credited);
    /* A round that is longer than the fitted depth is still posted when nothing is in flight. */
    int64_t window = number_max(batching->credit_window, batching->round);
    return number_min(room, window - unconfirmed);
}

ALWAYS_INLINE void refill_plain(struct lane *lane, struct conn *conn, const bool credits)
{
    uint64_t round = lane->batching.round;
    uint64_t room = (uint64_t)room_of(lane, conn, credits);
    uint64_t left = conn->goal - conn->counts.posted;
    uint64_t allowed = room < left ? room : left;
    uint64_t unused = allowed;
    for (; unused >= round; unused -= round)
        if (!ring_doorbells(lane, conn, (unsigned)round))
            return;
    if (left <= room && unused && post_adjusted(lane, conn, (unsigned)unused))
        unused = 0;
    conn->counts.posted += allowed - unused;
    lane->counts.posted += allowed - unused;
}

/* The size of the round that a connection can post now, or 0. */
static unsigned next_round(const struct lane *lane, const struct conn *conn)
{
    uint64_t left = conn->goal - conn->counts.posted;
    unsigned count = left < lane->batching.round ? (unsigned)left : lane->batching.round;
    if (room_of(lane, conn, plan_uses_receives(lane->plan)) >= count)
        return count;
    return left && conn->ask_again && room_of(lane, conn, false) > 0;
}

/* One round for each connection in turn, so that a rate limit is shared fairly. */
static void refill_in_turn(struct lane *lane)
{
    for (struct conn *conn; (conn = STAILQ_FIRST(&lane->due));) {
        unsigned count = next_round(lane, conn);
        if (count && lane->pace_ns > 0 && !(count = lane_pace_allows(lane, count)))
            return;
        lane_take_due(lane);
        if (!count)
            continue;
        if (!post_adjusted(lane, conn, count))
            return;
        conn->ask_again = false;
        conn->counts.posted += count;
        lane->counts.posted += count;
        lane_make_due(lane, conn);
    }
}

ALWAYS_INLINE bool step(struct lane *lane, const bool plain, const bool credits)
{
    uint64_t completed = 0;
    uint64_t credited = 0;
    const struct shard *shard = lane->shards;
    do {
        completed += reap_sends(lane, &shard->sends, plain);
        if (credits)
            credited += reap_credits(lane, &shard->receives);
    } while (++shard < lane->shards + lane->shard_count);
    lane->counts.completed += completed;

    bool progress = completed || credited;
    if (progress)
        lane_note_time(lane, !plain && plan_receiver_measures(lane->plan) ? credited : completed);
    if (!lane->posting || lane->fault->code != FAULT_NONE)
        return progress;
    if (plain)
        for (struct conn *conn; (conn = lane_take_due(lane));)
            refill_plain(lane, conn, credits);
    else
        refill_in_turn(lane);
    return progress;
}

static bool step_plain(struct lane *lane)
{
    return step(lane, true, false);
}

static bool step_with_credits(struct lane *lane)
{
    return step(lane, true, true);
}

static bool step_general(struct lane *lane)
{
    return step(lane, false, plan_uses_receives(lane->plan));
}

static void retry_lost_credits(struct lane *lane)
{
    if (lane->now_ns - lane->batching.looked_for_loss_ns < lane->plan->loss_timeout_ns)
        return;
    lane->batching.looked_for_loss_ns = lane->now_ns;
    for (unsigned i = 0; i < lane->conn_count; i++) {
        struct conn *conn = &lane->conns[i];
        conn->ask_again = conn->credited == conn->credited_then;
        conn->credited_then = conn->credited;
        lane_make_due(lane, conn);
    }
}

static void tick(struct lane *lane)
{
    if (!lane->posting)
        return;
    batching_follow(lane);
    if (plan_receiver_measures(lane->plan))
        retry_lost_credits(lane);
}

static void arm(struct lane *lane)
{
    /* Whatever the last run left unconfirmed was lost. */
    for (unsigned i = 0; plan_is_lossy(lane->plan) && i < lane->conn_count; i++)
        lane->conns[i].credited = lane->conns[i].counts.posted;
    batching_arm(lane);
}

static bool drained(const struct lane *lane)
{
    bool all_posted =
        !lane->posting ||
        (lane->run.iterations && lane->counts.posted == lane->run.iterations * lane->conn_count);
    return all_posted && lane->counts.completed == lane->counts.posted &&
           (lane->progress >= lane->counts.posted || lane_gave_up(lane));
}

const struct lane_ops *source_ops(const struct plan *plan)
{
    static const struct lane_ops plain = {arm, step_plain, tick, drained};
    static const struct lane_ops with_credits = {arm, step_with_credits, tick, drained};
    static const struct lane_ops general = {arm, step_general, tick, drained};
    if (plan->verify || plan->mr_per_buffer || plan->rate_limit_bytes_per_s > 0 ||
        plan_receiver_measures(plan))
        return &general;
    return plan_uses_receives(plan) ? &with_credits : &plain;
}
