/* What the engine is asked to do, as plain data, and what follows from it. */
#pragma once

#include <stdint.h>

#include "base/clock.h"
#include "engine/verb.h"
#include "rdma/memory.h"
#include "rdma/placement.h"
#include "rdma/qp.h"

#define PLAN_MAX_FLOW_LABELS 64

/* The default depth holds about this much traffic: enough to cover a late wake-up, and little
 * enough that a slow link's queue does not outlast the ACK timeout. */
#define PLAN_HORIZON_NS (150 * NS_PER_MS)

/* Each direction of a test is a flow with queue pairs of its own and two ends. */
enum end {
    END_ACTIVE,  /* posts the verb: a source or a ping */
    END_PASSIVE, /* a sink or an echo */
};

/* The same on both hosts, but for the members from `ends` on. */
struct plan {
    enum kind kind;
    const struct verb *verb;
    enum transport transport;
    bool use_cm;
    bool srq;
    bool verify;
    bool mr_per_buffer;
    unsigned access; /* the flags for registering that were asked for */
    unsigned qps;    /* of one flow */
    unsigned threads;
    unsigned depth;    /* of each send queue */
    bool fit_depth;    /* use only as much of it as the link needs */
    unsigned rx_depth; /* of each receive queue */
    unsigned batch;    /* 0: choose */
    unsigned signal_every;
    enum posting posting; /* as asked */
    int inline_bytes;     /* -1: choose */
    uint32_t smallest_size;
    uint32_t largest_size;
    struct qp_settings settings; /* but for `flow_label` */
    unsigned flow_label_count;
    uint32_t flow_labels[PLAN_MAX_FLOW_LABELS];
    double rate_limit_bytes_per_s; /* 0: none */
    unsigned burst;                /* of a lane under that limit; 0: one round */
    int64_t gap_ns;                /* after each round trip */
    unsigned kept_samples;         /* for each queue pair */
    int64_t round_trip_ns;
    int64_t loss_timeout_ns; /* after which a credit or a ping counts as lost */
    int64_t stall_timeout_ns;
    uint64_t secret; /* random: seeds the payload, and admits callers to a listener */

    bool ends[2];       /* which this host has, by enum end */
    double bytes_per_s; /* what the probe saw for this host's active end */
    enum completion completion;
    int completion_vector; /* -1: choose */
    int numa_node;         /* of its buffers; -1: the NIC's */
    struct memory_spec memory;
    int64_t pinned_limit;
    struct placement placement;
    unsigned first_place;            /* of its workers in that, after those of another engine */
    struct reservation *reservation; /* the engine's, and set only in its own copy */
};

/* One measurement at one size. */
struct run {
    uint32_t size;
    uint64_t iterations; /* for each queue pair; 0 for a timed run */
    int64_t warmup_ns;   /* of a timed run */
    int64_t duration_ns;
    bool open_ended; /* it is timed, but its windows stay open until it is stopped */
};

static inline bool plan_streams(const struct plan *plan)
{
    return plan->kind == KIND_BANDWIDTH;
}

static inline const struct transport_traits *plan_transport(const struct plan *plan)
{
    return transport_of(plan->transport);
}

static inline bool plan_is_lossy(const struct plan *plan)
{
    return !plan_transport(plan)->reliable;
}

/* Whether messages consume receives. Verified streams of writes do, since they carry immediate data
 * to tell the receiver when to check. */
static inline bool plan_uses_receives(const struct plan *plan)
{
    return plan->verb->needs_receive ||
           (plan->verify && plan_streams(plan) && !plan->verb->fetches);
}

/* ibv_send_wr has no room for both a destination and a remote address. */
static inline bool plan_needs_wr_calls(const struct plan *plan)
{
    return plan_transport(plan)->datagram && plan->verb->remote_access;
}

/* Whether both ends must put messages back in order; see engine/reorder.h. */
static inline bool plan_reorders(const struct plan *plan)
{
    return plan->verify && plan_streams(plan) && !plan_transport(plan)->ordered;
}

/* A round trip of plain writes has no completion to wait for. */
static inline bool plan_watches_memory(const struct plan *plan)
{
    return !plan_streams(plan) && !plan->verb->needs_receive && !plan->verb->fetches;
}

/* Where a send completion proves nothing, the receiver gives the figure. */
static inline bool plan_receiver_measures(const struct plan *plan)
{
    return plan_streams(plan) &&
           (plan_transport(plan)->sockets || (plan_is_lossy(plan) && plan_uses_receives(plan)));
}

/* A stream of plain writes on UC is the one test that cannot tell what arrived. */
static inline bool plan_proves_delivery(const struct plan *plan)
{
    return !plan_streams(plan) || !plan_is_lossy(plan) || plan_uses_receives(plan);
}

/* Whether that end's lanes hold the figure. */
static inline bool plan_end_measures(const struct plan *plan, enum end end)
{
    return (end == END_PASSIVE) == plan_receiver_measures(plan);
}

/* Whether the passive end sees messages arrive. */
static inline bool plan_counts_arrivals(const struct plan *plan)
{
    return plan_uses_receives(plan) || plan_watches_memory(plan);
}

/* How many messages a sink on RC or SRD consumes for each credit that it returns. */
static inline unsigned plan_credit_step(const struct plan *plan)
{
    return (plan->rx_depth + 3) / 4;
}

/* The flow label of a flow's queue pair `index` is flow_labels[plan_label_of(plan, index)]. */
static inline unsigned plan_label_of(const struct plan *plan, unsigned index)
{
    return plan->flow_label_count ? index % plan->flow_label_count : 0;
}

/* The index of a worker's first queue pair; that of worker `threads` is `qps`. */
static inline unsigned plan_first_qp(const struct plan *plan, unsigned worker)
{
    return (unsigned)((uint64_t)worker * plan->qps / plan->threads);
}
