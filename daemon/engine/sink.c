/* The passive end of a bandwidth test whose messages consume receives: counts them, reposts, and
 * returns credits as empty sends, so that the source never overruns it. */
#include <arpa/inet.h>

#include "engine/reorder.h"
#include "engine/verify.h"
#include "engine/work.h"

static void arm(struct lane *lane)
{
    for (unsigned i = 0; i < lane->conn_count; i++) {
        struct ibv_send_wr *credit = work_build(lane, &lane->conns[i], 0);
        credit->opcode = plan_is_lossy(lane->plan) ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
        credit->send_flags = IBV_SEND_SIGNALED;
        credit->num_sge = 0;
    }
}

/* Of a verified message. */
static uint64_t number_of(const struct lane *lane, const struct conn *conn, const struct ibv_wc *wc)
{
    uint64_t next = conn->counts.received;
    uint32_t told = (ntohl(wc->imm_data) - 1) & LANE_NUMBER_MASK;
    if (conn->done_early)
        return next + ((told - next) & LANE_NUMBER_MASK);
    return plan_is_lossy(lane->plan) ? told : next;
}

static bool check(struct lane *lane, const struct conn *conn, const struct ibv_wc *wc,
                  uint64_t message)
{
    const char *payload =
        lane->plan->verb->remote_access
            ? lane_payload(lane, conn, (unsigned)message & (lane->buffers->slots - 1))
            : lane_payload(lane, lane_conn_of(lane, wc), (uint32_t)wc->wr_id);
    return verify_check(lane, conn, payload, message);
}

static void owe_credit(struct lane *lane, struct conn *conn, const struct ibv_wc *wc)
{
    if (!plan_is_lossy(lane->plan)) {
        unsigned step = plan_credit_step(lane->plan);
        if (conn->counts.received - conn->credited < step)
            return;
        for (; conn->counts.received - conn->credited >= step; conn->credited += step)
            conn->owed++;
    } else {
        if (!(wc->wc_flags & IBV_WC_WITH_IMM) || !(ntohl(wc->imm_data) & LANE_WANTS_CREDIT))
            return;
        conn->number = wc->imm_data;
        conn->owed = 1;
    }
    lane_make_due(lane, conn);
}

/* On UC and UD, a message of an earlier size may come after it was given up. */
static bool is_from_earlier_run(const struct lane *lane, const struct ibv_wc *wc)
{
    uint32_t header = plan_transport(lane->plan)->header_bytes;
    return plan_is_lossy(lane->plan) && wc->opcode == IBV_WC_RECV &&
           wc->byte_len != header + lane->run.size;
}

static uint64_t receive(struct lane *lane, const struct queue *queue)
{
    struct ibv_wc wcs[LANE_POLL_BATCH];
    uint64_t total = 0;
    int count;
    do {
        count = work_poll(lane, queue, wcs, LANE_POLL_BATCH);
        for (const struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
            if (is_from_earlier_run(lane, wc))
                continue;
            struct conn *conn = work_receiver_of(lane, wc);
            unsigned counted = 1;
            if (lane->plan->verify) {
                uint64_t message = number_of(lane, conn, wc);
                if (!check(lane, conn, wc, message))
                    return 0;
                if (conn->done_early)
                    counted = reorder_take(lane, conn, conn->counts.received, message);
            }
            conn->counts.received += counted;
            total += counted;
            owe_credit(lane, conn, wc);
        }
    } while (count && work_repost(lane, wcs, count) && count == LANE_POLL_BATCH);
    return total;
}

static void return_credits(struct lane *lane, struct conn *conn)
{
    conn->wrs->imm_data = conn->number;
    for (; conn->owed && work_has_room(lane, conn); conn->owed--) {
        if (!work_post(lane, conn, conn->wrs, 1))
            return;
        conn->counts.posted++;
    }
}

static bool step(struct lane *lane)
{
    uint64_t received = 0;
    for (unsigned i = 0; i < lane->shard_count; i++)
        received += receive(lane, &lane->shards[i].receives);
    lane->counts.received += received;
    bool progress = work_reap_singles(lane) || received;
    if (progress)
        lane_note_time(lane, received);
    /* After a fault the receives are not posted again, so a credit would cause an RNR NAK. */
    for (struct conn *conn; lane->fault->code == FAULT_NONE && (conn = lane_take_due(lane));)
        return_credits(lane, conn);
    return progress;
}

const struct lane_ops *sink_ops(const struct plan *plan)
{
    static const struct lane_ops ops = {.arm = arm, .step = step};
    return plan_uses_receives(plan) ? &ops : NULL;
}
