/* A lane is one worker's share of one end of a flow: its connections, its queues and its window,
 * which is the span of time that is measured. A step function drives it: source or sink for
 * bandwidth, ping or echo for round trips. Once a worker runs, only its thread touches its
 * lanes. */
#pragma once

#include <errno.h>
#include <sys/queue.h>

#include "engine/buffers.h"
#include "engine/histogram.h"
#include "engine/peak.h"
#include "engine/ticks.h"

#define LANE_POLL_BATCH 64
#define LANE_SLICE_NS NS_PER_MS
#define LANE_OVERDUE_PINGS 64

/* On UC and UD the immediate is the number of messages posted so far, this one included. */
#define LANE_NUMBER_MASK UINT32_C(0x7fffffff)
#define LANE_WANTS_CREDIT UINT32_C(0x80000000)

/* What the peer must know of one end of a flow. Whoever holds the struct owns the arrays. */
struct flow_address {
    uint64_t base;
    uint32_t *rkeys;
    size_t rkey_count;
    uint32_t *qpns;
    size_t qpn_count;
};

struct queue {
    struct ibv_cq *cq;
    bool armed;
};

/* As many of a lane's queue pairs as fit the device's largest CQ. */
struct shard {
    struct queue sends;
    struct queue receives;
    struct ibv_srq *srq;
};

struct counts {
    uint64_t posted;
    uint64_t completed;
    uint64_t received;
};

static inline void counts_add(struct counts *sum, const struct counts *part)
{
    sum->posted += part->posted;
    sum->completed += part->completed;
    sum->received += part->received;
}

/* A queue pair or a socket. Its counts run on from one size to the next. */
struct conn {
    union {
        struct ibv_qp *qp;
        struct ibv_qp_ex *qp_ex; /* which begins with it, unless the lane uses ibv_post_send */
    };
    struct ibv_send_wr *wrs;    /* prebuilt: one round of a source, else one message */
    struct mlx5_sender *sender; /* its own; NULL unless it posts directly */
    struct counts counts;
    uint64_t credited; /* messages that the sink has made room for again */
    uint64_t goal;     /* `posted` ends here */
    bool listed;       /* in the lane's `due` */
    STAILQ_ENTRY(conn) link;

    unsigned index; /* in the flow */
    size_t region;  /* its offset in the buffers */
    struct ibv_sge *sges;
    struct ibv_ah *ah; /* these two are where its datagrams go; NULL on a connection */
    uint32_t remote_qpn;
    struct shard *shard;
    struct counts at_arm;
    uint64_t at_open;       /* its progress when the window opened */
    uint64_t at_close;      /* and when it closed */
    uint64_t round_trips;   /* in the window, added up, in ticks */
    uint64_t credited_then; /* at the last look for lost credits */
    bool ask_again;         /* one message may go without credit, to ask for credit again */
    unsigned owed;          /* credits or replies that the send queue had no room for */
    uint32_t number;        /* what they carry; for a watched write, the last marker seen */

    bool *done_early; /* by slot, where plan_reorders; else NULL */

    int socket;
    size_t sent_bytes; /* of the message in hand */
    size_t received_bytes;
};

enum window_state {
    WINDOW_AHEAD,
    WINDOW_OPEN,
    WINDOW_CLOSED,
};

struct window {
    enum window_state state;
    int64_t open_after_ns;
    int64_t opened_ns;
    int64_t look_after_ns; /* from `opened_ns`: when it may close, or the peak wants a mark */
    int64_t last_ns;
    uint64_t base;
    uint64_t messages;
};

/* The time for which the source of an open-ended run got nothing through, in its window. */
struct standstill {
    int64_t total_ns;
    int64_t seen_ns; /* these two are the lane's `progress_ns` and `progress` at the last look */
    uint64_t seen;
};

/* How a source posts now. A round is a prebuilt run of requests whose last is signalled. */
struct batching {
    unsigned depth;
    unsigned batch;
    unsigned signal_every;
    unsigned round;
    unsigned credit_window;
    double bytes_per_s; /* the best that this lane has seen */
    int64_t sampled_ns;
    uint64_t sampled_progress;
    int64_t looked_for_loss_ns;
};

struct round_trips {
    struct conn *conn; /* whose turn it is */
    bool waiting;
    uint64_t left;
    uint64_t sent_at; /* ticks */
    uint64_t pause_at;
    uint64_t slice; /* LANE_SLICE_NS, in ticks */
    double ns_per_tick;
    struct overdue_ping {
        const struct conn *conn;
        uint32_t number;
        uint64_t sent_at;
    } overdue[LANE_OVERDUE_PINGS];
    unsigned next_overdue;
};

struct lane;

struct lane_ops {
    /* Optional: gets ready for `lane->run`. */
    void (*arm)(struct lane *lane);
    /* Never blocks. True when something happened, and then it has called lane_note_time. */
    bool (*step)(struct lane *lane);
    /* Optional: timeouts and tuning, about once a slice. */
    void (*tick)(struct lane *lane);
    /* Of an active end: it has nothing more to post, and nothing in flight. */
    bool (*drained)(const struct lane *lane);
};

struct lane {
    const struct lane_ops *ops; /* NULL for an end that the NIC serves alone */
    /* Posts a list of `count` with one doorbell. Returns 0 or an errno value. */
    int (*post)(const struct lane *lane, struct conn *conn, struct ibv_send_wr *list,
                unsigned count);
    struct conn *conns;
    unsigned conn_count;
    struct shard *shards;
    unsigned shard_count;
    STAILQ_HEAD(, conn) due; /* those that may have something to post */
    struct counts counts;    /* of this run */
    uint64_t progress;       /* of this run: the messages that the window counts */
    struct window window;
    bool posting;
    unsigned spins; /* polls that a round trip may wait before the worker looks elsewhere */
    int64_t now_ns;
    int64_t progress_ns;
    struct fault *fault; /* the worker's */

    const struct plan *plan;
    enum end end;
    struct run run;
    const struct buffers *buffers;
    const struct flow_address *remote;
    struct ibv_ah *const *ahs; /* UD: one for each flow label */
    struct conn **by_qpn;      /* where completions do not name them: `conns` in a hash table */
    unsigned by_qpn_mask;
    enum posting posts_by; /* never `auto`, but on TCP */
    unsigned send_depth;
    unsigned inline_bytes;
    int epoll_fd; /* TCP */

    double pace_ns; /* for each message; 0 without a rate limit or a gap */
    double next_post_ns;
    unsigned paced_messages; /* already counted in `next_post_ns`, but not yet posted */
    struct standstill standstill;
    struct batching batching;
    struct round_trips pinger;
    struct ticks ticks;
    struct histogram *histogram;
    uint64_t *samples; /* in ticks, if they are kept */
    size_t sample_count;
    size_t sample_room;   /* in this run */
    struct peak_log peak; /* of a source */
};

static inline bool lane_is_source(const struct lane *lane)
{
    return lane->end == END_ACTIVE && plan_streams(lane->plan);
}

/* A work request's id holds its connection, and a count (sends) or a slot (receives). */
static inline uint64_t lane_wr_id(const struct lane *lane, const struct conn *conn, uint32_t value)
{
    return (uint64_t)(conn - lane->conns) * sizeof *conn << 32 | value;
}

static inline struct conn *lane_conn_of(const struct lane *lane, const struct ibv_wc *wc)
{
    return (struct conn *)((char *)lane->conns + (wc->wr_id >> 32));
}

static inline void lane_make_due(struct lane *lane, struct conn *conn)
{
    if (!conn->listed) {
        conn->listed = true;
        STAILQ_INSERT_TAIL(&lane->due, conn, link);
    }
}

static inline struct conn *lane_take_due(struct lane *lane)
{
    struct conn *conn = STAILQ_FIRST(&lane->due);
    if (conn) {
        STAILQ_REMOVE_HEAD(&lane->due, link);
        conn->listed = false;
    }
    return conn;
}

/* The offset in the buffers of a slot's payload. */
static inline size_t lane_slot(const struct lane *lane, const struct conn *conn, unsigned slot)
{
    return conn->region + slot * lane->buffers->slot_bytes + lane->buffers->headroom;
}

static inline char *lane_payload(const struct lane *lane, const struct conn *conn, unsigned slot)
{
    return lane->buffers->base + lane_slot(lane, conn, slot);
}

/* The messages of the next burst under a rate limit, when the next round has `round`. */
unsigned lane_next_burst(const struct lane *lane, unsigned round);

/* How many of `messages` the rate limit lets be posted now. A burst's time on the wire is charged
 * before it is posted, or a short run would exceed the limit by its first. */
static inline unsigned lane_pace_allows(struct lane *lane, unsigned messages)
{
    if (!lane->paced_messages) {
        lane->paced_messages = lane_next_burst(lane, messages);
        lane->next_post_ns += lane->pace_ns * lane->paced_messages;
    }
    if (lane->next_post_ns > (double)lane->now_ns)
        return 0;
    unsigned allowed = messages < lane->paced_messages ? messages : lane->paced_messages;
    lane->paced_messages -= allowed;
    return allowed;
}

/* The four step functions, each specialised for a plan, and their counterparts for TCP. */
const struct lane_ops *source_ops(const struct plan *plan);
const struct lane_ops *sink_ops(const struct plan *plan);
const struct lane_ops *ping_ops(const struct plan *plan);
const struct lane_ops *echo_ops(const struct plan *plan);
const struct lane_ops *tcp_step_ops(const struct plan *plan, enum end end);

/* Called by the worker. */
void lane_arm(struct lane *lane, const struct run *run);
void lane_start(struct lane *lane);
void lane_stop(struct lane *lane);
void lane_tick(struct lane *lane, int64_t now_ns);
bool lane_is_drained(const struct lane *lane);

void lane_move_window(struct lane *lane);

/* Call it straight after draining the queues, and before posting: a window's edges are the moments
 * when completions were seen, and the peak goes by `counts.posted` at those moments. */
static inline void lane_note_time(struct lane *lane, uint64_t new_messages)
{
    struct window *window = &lane->window;
    lane->now_ns = clock_now_ns();
    if (!new_messages)
        return;
    lane->progress += new_messages;
    lane->progress_ns = lane->now_ns;
    if (window->state == WINDOW_OPEN) {
        window->messages = lane->progress - window->base;
        window->last_ns = lane->now_ns;
        if (lane->now_ns - window->opened_ns < window->look_after_ns)
            return;
    }
    lane_move_window(lane);
}

/* A connection's part of the window's messages. */
uint64_t lane_measured_on(const struct lane *lane, const struct conn *conn);

/* Whether nothing has happened for so long that whatever is still awaited was lost. */
bool lane_gave_up(const struct lane *lane);
