/* The passive end of a round trip: answers each ping at once, and tidies up afterwards. */
#include "engine/trip.h"
#include "engine/verify.h"
#include "engine/work.h"

static void answer(struct lane *lane, struct conn *conn)
{
    conn->owed = !work_has_room(lane, conn);
    if (conn->owed)
        return;
    if (plan_watches_memory(lane->plan))
        atomic_store_explicit(trip_marker(lane, conn, SLOT_OUTBOX), (uint8_t)conn->number,
                              memory_order_relaxed);
    else
        conn->wrs->imm_data = conn->number;
    conn->counts.posted++;
    work_post(lane, conn, conn->wrs, 1);
}

/* `wc` is NULL for a watched write. */
static void take_ping(struct lane *lane, struct conn *conn, uint32_t number,
                      const struct ibv_wc *wc)
{
    uint64_t message = conn->counts.received++;
    if (lane->plan->verify) {
        if (!verify_check(lane, conn, trip_inbox(lane, conn, wc), message))
            return;
        verify_prepare(lane, conn, conn->wrs, SLOT_OUTBOX, message);
    }
    conn->number = number;
    answer(lane, conn);
}

static uint64_t take_received(struct lane *lane)
{
    uint64_t pings = 0;
    struct ibv_wc wc;
    for (unsigned i = 0; i < lane->shard_count; i++) {
        if (work_poll(lane, &lane->shards[i].receives, &wc, 1)) {
            take_ping(lane, work_receiver_of(lane, &wc), wc.imm_data, &wc);
            work_repost(lane, &wc, 1);
            pings++;
        }
    }
    return pings;
}

static uint64_t take_watched(struct lane *lane)
{
    uint64_t pings = 0;
    for (struct conn *conn = lane->conns; conn < lane->conns + lane->conn_count; conn++) {
        uint8_t marker =
            atomic_load_explicit(trip_marker(lane, conn, SLOT_INBOX), memory_order_acquire);
        if (marker != conn->number) {
            take_ping(lane, conn, marker, NULL);
            pings++;
        }
    }
    return pings;
}

static bool step(struct lane *lane)
{
    bool watches = plan_watches_memory(lane->plan);
    uint64_t pings = 0;
    for (unsigned spins = lane->spins; spins && !pings; spins--)
        pings = watches ? take_watched(lane) : take_received(lane);
    lane->counts.received += pings;
    bool progress = work_reap_singles(lane) || pings;
    for (struct conn *conn; (conn = lane_take_due(lane));)
        answer(lane, conn);
    if (progress)
        lane_note_time(lane, pings);
    return progress;
}

const struct lane_ops *echo_ops(const struct plan *plan)
{
    static const struct lane_ops ops = {.arm = trip_build, .step = step};
    return plan->verb->fetches ? NULL : &ops;
}
