/* What the two ends of a round trip share, over RDMA and over TCP. */
#pragma once

#include <stdatomic.h>

#include "engine/lane.h"

/* Prebuilds each connection's one message, and clears the byte that is watched. */
void trip_build(struct lane *lane);

/* Gets an active end's pinger and histogram ready for a run. */
void trip_arm_pinger(struct lane *lane);

static inline void trip_record(struct lane *lane, struct conn *conn, uint64_t ticks)
{
    conn->counts.received++;
    if (__builtin_expect(lane->window.state == WINDOW_OPEN, true)) {
        conn->round_trips += ticks;
        histogram_add(lane->histogram, ticks);
        if (lane->sample_count < lane->sample_room)
            lane->samples[lane->sample_count++] = ticks;
    }
}

/* Connections take turns, one round trip at a time. */
static inline struct conn *trip_next(const struct lane *lane, struct conn *conn)
{
    return ++conn == lane->conns + lane->conn_count ? lane->conns : conn;
}

/* The last byte of a plain write, which tells that it has landed. */
static inline _Atomic uint8_t *trip_marker(const struct lane *lane, const struct conn *conn,
                                           unsigned slot)
{
    return (_Atomic uint8_t *)(lane_payload(lane, conn, slot) + lane->run.size - 1);
}

/* Where a message's payload is, once `wc` has announced it. */
static inline const char *trip_inbox(const struct lane *lane, const struct conn *conn,
                                     const struct ibv_wc *wc)
{
    bool in_receive = wc && !lane->plan->verb->remote_access;
    return lane_payload(lane, in_receive ? lane_conn_of(lane, wc) : conn, SLOT_INBOX);
}
