/* The four steps over TCP. Sockets are edge-triggered: one stays due until it would block. */
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "engine/trip.h"

/* The bytes moved, or 0 when the socket would block or has failed. */
static size_t settle_io(struct lane *lane, ssize_t result)
{
    char buffer[128];
    if (lane->fault->code == FAULT_NONE && (result == 0 || (result < 0 && errno != EAGAIN))) {
        fault_set(lane->fault, FAULT_COMPLETION_ERROR, "the TCP connection broke: %s",
                  strerror_r(result ? errno : ECONNRESET, buffer, sizeof buffer));
        lane->fault->secondary = true;
    }
    return result > 0 ? (size_t)result : 0;
}

static size_t send_some(struct lane *lane, struct conn *conn, size_t bytes)
{
    return settle_io(lane, send(conn->socket, lane_payload(lane, conn, 0), bytes, MSG_NOSIGNAL));
}

static size_t receive_some(struct lane *lane, struct conn *conn, size_t bytes)
{
    return settle_io(lane, recv(conn->socket, lane_payload(lane, conn, 0), bytes, 0));
}

/* Sends more of the message in hand. False when nothing moved. */
static bool push(struct lane *lane, struct conn *conn)
{
    size_t sent = send_some(lane, conn, lane->run.size - conn->sent_bytes);
    conn->sent_bytes += sent;
    if (conn->sent_bytes == lane->run.size) {
        conn->sent_bytes = 0;
        conn->owed--;
        conn->counts.completed++;
        lane->counts.completed++;
    }
    return sent;
}

/* Receives up to `bytes`, and counts the messages that they complete. False when nothing moved. */
static bool pull(struct lane *lane, struct conn *conn, size_t bytes, uint64_t *messages)
{
    size_t received = receive_some(lane, conn, bytes);
    conn->received_bytes += received;
    *messages = conn->received_bytes / lane->run.size;
    conn->received_bytes %= lane->run.size;
    lane->counts.received += *messages;
    return received;
}

static void begin_message(struct lane *lane, struct conn *conn)
{
    conn->owed++;
    conn->counts.posted++;
    lane->counts.posted++;
}

/* Each of these serves one socket once, and says whether it is worth serving again. */

static bool serve_source(struct lane *lane, struct conn *conn, uint64_t *progress)
{
    if (!conn->owed && lane->posting && conn->counts.posted < conn->goal) {
        if (lane->pace_ns > 0 && !lane_pace_allows(lane, 1)) {
            lane_make_due(lane, conn);
            return false;
        }
        begin_message(lane, conn);
    }
    if (conn->owed)
        return push(lane, conn);
    if (lane->run.iterations && receive_some(lane, conn, 1))
        *progress += lane->run.iterations;
    return false;
}

/* One byte goes back when a counted run has arrived whole, to close the source's window. */
static bool serve_sink(struct lane *lane, struct conn *conn, uint64_t *progress)
{
    uint64_t messages;
    bool moved = pull(lane, conn, lane->buffers->slot_bytes, &messages);
    conn->counts.received += messages;
    *progress += messages;
    if (messages && conn->counts.received - conn->at_arm.received == lane->run.iterations)
        send_some(lane, conn, 1);
    return moved;
}

static bool serve_ping(struct lane *lane, struct conn *conn, uint64_t *progress)
{
    struct round_trips *pinger = &lane->pinger;
    if (conn != pinger->conn || (!pinger->waiting && (!lane->posting || !pinger->left)))
        return false;
    if (!pinger->waiting) {
        pinger->waiting = true;
        pinger->left--;
        begin_message(lane, conn);
        pinger->sent_at = ticks_now(&lane->ticks);
    }
    if (conn->owed)
        return push(lane, conn);
    uint64_t replies;
    bool moved = pull(lane, conn, lane->run.size - conn->received_bytes, &replies);
    if (replies) {
        trip_record(lane, conn, ticks_now(&lane->ticks) - pinger->sent_at);
        ++*progress;
        pinger->waiting = false;
        pinger->conn = trip_next(lane, conn);
        lane_make_due(lane, pinger->conn);
    }
    return moved;
}

static bool serve_echo(struct lane *lane, struct conn *conn, uint64_t *progress)
{
    uint64_t pings = 0;
    bool moved = !conn->owed && pull(lane, conn, lane->run.size - conn->received_bytes, &pings);
    conn->counts.received += pings;
    conn->owed += (unsigned)pings;
    *progress += pings;
    return (conn->owed && push(lane, conn)) || moved;
}

static inline bool step(struct lane *lane, bool (*serve)(struct lane *, struct conn *, uint64_t *))
{
    struct epoll_event events[LANE_POLL_BATCH];
    int count = epoll_wait(lane->epoll_fd, events, LANE_POLL_BATCH, 0);
    for (int i = 0; i < count; i++)
        lane_make_due(lane, events[i].data.ptr);

    uint64_t progress = 0;
    bool moved = false;
    for (unsigned turns = lane->conn_count; turns && !STAILQ_EMPTY(&lane->due); turns--) {
        struct conn *conn = lane_take_due(lane);
        if (serve(lane, conn, &progress)) {
            lane_make_due(lane, conn);
            moved = true;
        }
    }
    if (!moved && !progress)
        return false;
    lane_note_time(lane, progress);
    lane->progress_ns = lane->now_ns; /* part of a message is no stall */
    return true;
}

static bool step_source(struct lane *lane)
{
    return step(lane, serve_source);
}

static bool step_sink(struct lane *lane)
{
    return step(lane, serve_sink);
}

static bool step_ping(struct lane *lane)
{
    return step(lane, serve_ping);
}

static bool step_echo(struct lane *lane)
{
    return step(lane, serve_echo);
}

static bool source_drained(const struct lane *lane)
{
    if (lane->run.iterations)
        return lane->progress == lane->run.iterations * lane->conn_count;
    return !lane->posting && lane->counts.completed == lane->counts.posted;
}

static bool ping_drained(const struct lane *lane)
{
    return !lane->pinger.waiting && (!lane->posting || !lane->pinger.left);
}

const struct lane_ops *tcp_step_ops(const struct plan *plan, enum end end)
{
    static const struct lane_ops streams[] = {
        [END_ACTIVE] = {.step = step_source, .drained = source_drained},
        [END_PASSIVE] = {.step = step_sink},
    };
    static const struct lane_ops trips[] = {
        [END_ACTIVE] = {.arm = trip_arm_pinger, .step = step_ping, .drained = ping_drained},
        [END_PASSIVE] = {.step = step_echo},
    };
    return plan_streams(plan) ? &streams[end] : &trips[end];
}
