/* A thread that drives up to two lanes from an event loop of its own, which watches its completion
 * channel, its timer and the engine's orders. */
#pragma once

#include "engine/interval_counts.h"
#include "engine/report.h"
#include "engine/worst_second.h"

struct worker;

enum order_kind {
    ORDER_ARM,    /* done when passive lanes are ready for `run` */
    ORDER_START,  /* done when the windows have closed; with iterations, when all have completed */
    ORDER_STOP,   /* done when nothing is in flight */
    ORDER_SETTLE, /* done when `expected` messages have arrived, or are lost */
};

struct order {
    enum order_kind kind;
    struct run run;
    uint64_t expected;
};

/* All lent, for the worker's life. */
struct worker_setup {
    const struct plan *plan;
    unsigned index;
    struct lane *lanes[2];               /* by enum end; either may be NULL */
    struct ibv_comp_channel *channel;    /* NULL for TCP */
    struct interval_counts *live_counts; /* may be NULL */
    struct worst_second *worst_seconds;  /* by enum end */
    int report_fd; /* an eventfd, written when an order is done or has failed */
};

enum worker_state {
    WORKER_IDLE,
    WORKER_BUSY,
    WORKER_FAILED,
};

/* The worker writes these. Each says when another thread may read it. */
struct worker_results {
    _Atomic enum worker_state state;
    _Atomic uint64_t posted;  /* by its active lane, when its last order was done */
    struct fault fault;       /* once it has failed, or was halted */
    struct delay_meter meter; /* of the last run; these two after ORDER_SETTLE or worker_halt */
    bool cpu_bound;           /* it hardly ever had to wait, so it was the bottleneck */
    int64_t cpu_ns;           /* after worker_halt */
};

struct worker *worker_new(const struct worker_setup *setup, struct fault *fault);

/* Only to an idle worker. */
void worker_order(struct worker *worker, const struct order *order);

const struct worker_results *worker_results(const struct worker *worker);

/* At any time. */
void worker_add_progress(const struct worker *worker, struct progress *sum);

/* Ends and joins the thread, whatever it was doing. Its lanes can then be read. */
void worker_halt(struct worker *worker);

void worker_free(struct worker *worker);
