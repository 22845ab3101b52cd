/* A thread that drives up to two lanes from an event loop of its own, which watches its completion
 * channel, its timer and the engine's orders. */
#pragma once

#include "engine/delays.h"
#include "engine/interval_counts.h"
#include "engine/lane.h"
#include "engine/progress.h"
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

struct worker *worker_new(const struct worker_setup *setup, struct fault *fault);

/* Only to an idle worker. */
void worker_order(struct worker *worker, const struct order *order);

enum worker_state worker_state(const struct worker *worker);

/* What its active lane had posted when its last order was done. */
uint64_t worker_posted(const struct worker *worker);

/* At any time. */
void worker_add_progress(const struct worker *worker, struct progress *sum);

/* Once it has failed, or was halted. */
const struct fault *worker_fault(const struct worker *worker);

/* Ends and joins the thread, whatever it was doing. Its lanes can then be read. */
void worker_halt(struct worker *worker);

/* After worker_halt. */
int64_t worker_cpu_ns(const struct worker *worker);

/* After ORDER_SETTLE or worker_halt: it hardly ever had to wait, so it was the bottleneck. */
bool worker_was_cpu_bound(const struct worker *worker);

/* In the last run. After ORDER_SETTLE or worker_halt. */
const struct delays *worker_delays(const struct worker *worker);

void worker_free(struct worker *worker);
