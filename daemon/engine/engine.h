/* One host's half of a test's traffic. One thread calls these, in this order: new, connect, then
 * arm, start, stop and settle for each run, then halt and free. Each blocks until every worker has
 * done it, one has failed, or the interrupt is raised. After a failure only halt and free remain.
 */
#pragma once

#include "base/interrupt.h"
#include "engine/interval_counts.h"
#include "engine/report.h"

struct engine;

struct engine_address {
    struct flow_address ends[2]; /* by enum end; empty for one that the host lacks */
    int port;                    /* where the connection manager or TCP listens */
};

/* Copies `plan`; the rest must outlive the engine. `live_counts` may be NULL. */
struct engine *engine_new(const struct plan *plan, const struct open_port *nic,
                          struct interval_counts *live_counts, const struct interrupt *interrupt,
                          struct fault *fault);
void engine_free(struct engine *engine);

const struct plan *engine_plan(const struct engine *engine);

/* Its arrays are lent. */
struct engine_address engine_address(const struct engine *engine);

struct gpu_use engine_gpu_use(const struct engine *engine);

/* While any call after engine_connect waits, `check` runs every `period_ns` and can fail it. */
struct engine_observer {
    bool (*check)(void *arg, struct fault *fault);
    void *arg;
    int64_t period_ns;
};

bool engine_connect(struct engine *engine, const struct engine_address *remote,
                    struct engine_observer observer, struct fault *fault);

/* At any time after engine_arm. */
struct progress engine_progress(const struct engine *engine);

/* Both hosts must be armed before either starts. */
bool engine_arm(struct engine *engine, const struct run *run, struct fault *fault);

/* Returns when the windows here have closed, or in an open-ended run have opened. A timed run goes
 * on sending until engine_stop. */
bool engine_start(struct engine *engine, struct fault *fault);
bool engine_stop(struct engine *engine, struct fault *fault);

/* Between engine_start and the next call: returns only with a fault, or at the interrupt. */
void engine_watch(struct engine *engine, struct fault *fault);

/* Does not block. False when a worker has failed. */
bool engine_check(const struct engine *engine, struct fault *fault);

/* What a worker's active end posted. Valid once it has stopped, or has run out of iterations. */
uint64_t engine_posted(const struct engine *engine, unsigned worker);

/* Waits until the peer's messages have arrived or count as lost. `expected` holds engine_posted of
 * each of the peer's workers. Where the plan counts no arrivals, it needs no engine_stop before it.
 */
bool engine_settle(struct engine *engine, const uint64_t *expected, struct fault *fault);

/* Ends the workers, and returns their CPU time. If one had a fault that was not yet reported, it
 * goes into `fault`. */
int64_t engine_halt(struct engine *engine, struct fault *fault);

/* After engine_settle or engine_halt, into a zeroed `report`. False when out of memory. */
bool engine_report(struct engine *engine, struct run_report *report);
