#include "engine/trip.h"

#include <string.h>

#include "engine/work.h"

void trip_build(struct lane *lane)
{
    const struct plan *plan = lane->plan;
    unsigned slot = plan->verb->fetches ? SLOT_INBOX : SLOT_OUTBOX;
    for (unsigned i = 0; i < lane->conn_count; i++) {
        struct conn *conn = &lane->conns[i];
        struct ibv_send_wr *wr = work_build(lane, conn, 0);
        work_set_addresses(lane, conn, wr, lane_slot(lane, conn, slot), slot,
                           lane_slot(lane, conn, SLOT_INBOX), SLOT_INBOX);
        wr->send_flags |= IBV_SEND_SIGNALED;
        if (plan_is_lossy(plan) && plan->verb->needs_receive)
            wr->opcode = plan->verb->numbered_opcode; /* so that a late reply is known as late */
        if (plan_watches_memory(plan)) {
            *trip_marker(lane, conn, SLOT_INBOX) = 0;
            conn->number = 0;
        }
    }
}

void trip_arm_pinger(struct lane *lane)
{
    struct round_trips *pinger = &lane->pinger;
    memset(pinger, 0, sizeof *pinger);
    pinger->conn = lane->conns;
    pinger->left = lane->run.iterations ? lane->run.iterations * lane->conn_count : UINT64_MAX;
    pinger->ns_per_tick = ticks_ns_per_tick(&lane->ticks);
    pinger->slice = (uint64_t)((double)LANE_SLICE_NS / pinger->ns_per_tick);
    histogram_clear(lane->histogram);
    lane->sample_count = 0;
    lane->sample_room = (size_t)lane->plan->kept_samples * lane->conn_count;
}
