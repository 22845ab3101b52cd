/* One host's half of a test's traffic. One thread calls these, in this order: new, connect, then
 * arm, start, stop and settle for each run, then halt and free. Each blocks until every worker has
 * done it, one has failed, or the interrupt is raised. After a failure only halt and free remain.
 */
#pragma once

#include "base/interrupt.h"
#include "engine/delays.h"
#include "engine/interval_counts.h"
#include "engine/lane.h"
#include "engine/progress.h"

struct engine;

struct engine_address {
    struct flow_address ends[2]; /* by enum end; empty for one that the host lacks */
    int port;                    /* where the connection manager or TCP listens */
};

/* What one lane did in the last run. */
struct lane_report {
    struct counts counts;
    uint64_t messages; /* in its window */
    int64_t opened_ns; /* 0 when that never opened */
    int64_t closed_ns;
    int64_t lead_ns; /* from the end of the warm-up to the completion that opened the window */
    unsigned depth;  /* these four are an active end's effective settings */
    unsigned batch;
    unsigned signal_every;
    unsigned inline_bytes;
    bool cpu_bound;
    struct label_report {
        struct counts counts;
        uint64_t messages;
        double round_trips_ns; /* their sum */
    } labels[PLAN_MAX_FLOW_LABELS];
};

/* Copies `plan`; the rest must outlive the engine. `live_counts` may be NULL. */
struct engine *engine_new(const struct plan *plan, const struct open_port *nic,
                          struct interval_counts *live_counts, const struct interrupt *interrupt,
                          struct fault *fault);
void engine_free(struct engine *engine);

const struct plan *engine_plan(const struct engine *engine);

/* Its arrays are lent. */
struct engine_address engine_address(const struct engine *engine);

/* NULL unless the memory is a GPU's. */
const char *engine_gpu_name(const struct engine *engine);

bool engine_connect(struct engine *engine, const struct engine_address *remote,
                    struct fault *fault);

/* While any of the calls below waits, `check` runs every `period_ns` and can fail it. */
struct engine_observer {
    bool (*check)(void *arg, struct fault *fault);
    void *arg;
    int64_t period_ns;
};

void engine_observe(struct engine *engine, struct engine_observer observer);

/* At any time after engine_arm. */
struct progress engine_progress(const struct engine *engine);

/* Both hosts must be armed before either starts. */
bool engine_arm(struct engine *engine, const struct run *run, struct fault *fault);

/* Returns when the windows here have closed. A timed run goes on sending until engine_stop. */
bool engine_start(struct engine *engine, struct fault *fault);
bool engine_stop(struct engine *engine, struct fault *fault);

/* Between engine_start and the next call: returns only with a fault, or at the interrupt. */
void engine_watch(struct engine *engine, struct fault *fault);

/* What a worker's active end posted. Valid once it has stopped, or has run out of iterations. */
uint64_t engine_posted(const struct engine *engine, unsigned worker);

/* Waits until the peer's messages have arrived or count as lost. `expected` holds engine_posted of
 * each of the peer's workers. */
bool engine_settle(struct engine *engine, const uint64_t *expected, struct fault *fault);

/* Ends the workers. If one had a fault that was not yet reported, it goes into `fault`. */
void engine_halt(struct engine *engine, struct fault *fault);

/* The rest is valid after engine_settle or engine_halt. */
void engine_report(const struct engine *engine, enum end end, unsigned worker,
                   struct lane_report *report);

/* In messages a second; NaN where there is none. */
double engine_worst_second(struct engine *engine, enum end end);

/* The worst of its workers'. */
struct delays engine_delays(const struct engine *engine);

/* For how long a CPU quota has stopped the daemon since engine_arm. Blocks. */
int64_t engine_throttled_ns(const struct engine *engine);

/* Adds the active end's round trips, which are in ticks, to `into`. Returns nanoseconds per
 * tick. */
double engine_merge_round_trips(const struct engine *engine, struct histogram *into);

/* The workers' CPU time; only after engine_halt. */
int64_t engine_cpu_ns(const struct engine *engine);
