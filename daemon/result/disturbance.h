/* What held a figure back other than the fabric, and by how much it can have. A disturbance excuses
 * a miss only if it is large enough to account for it, so a broken link on a busy host still fails.
 */
#pragma once

#include "result/measurement.h"

enum disturbance_cause {
    DISTURBANCE_NONE,
    DISTURBANCE_FOREIGN_TRAFFIC,
    DISTURBANCE_CPU_BOUND,
    DISTURBANCE_CPU_BUSY,
    DISTURBANCE_CPU_THROTTLED,
    DISTURBANCE_DAEMON_PAUSED,
    DISTURBANCE_LONG_ROUND_TRIP,
    DISTURBANCE_LOAD_UNKNOWN,
    DISTURBANCE_COUNT,
};

struct disturbance {
    enum disturbance_cause cause;
    enum fault_side side;
    /* From 0 to 1. Undisturbed, a rate might have been as high as the figure over (1 - ratio), and
     * a time as low as the figure times it. */
    double ratio;
};

/* NULL for DISTURBANCE_NONE. */
const char *disturbance_name(enum disturbance_cause cause);

/* In words, to follow "because". */
const char *disturbance_phrase(enum disturbance_cause cause);

/* Of the direction's bandwidth, or else of its median latency. */
struct disturbance disturbance_of_flow(const struct measurement *measurement,
                                       const struct run_figures *run, enum direction direction);

/* Of a median latency, where only the hosts' waits for a CPU are known. */
struct disturbance disturbance_of_waits(const struct latency_figures *latency,
                                        const int64_t waited_ns[2]);

/* Each gives what accounts for that miss, or DISTURBANCE_NONE. */
struct disturbance disturbance_behind_rate(const struct measurement *measurement,
                                           const struct run_figures *run, enum direction direction,
                                           double share_of_limit);
struct disturbance disturbance_behind_worst_second(const struct measurement *measurement,
                                                   const struct run_figures *run,
                                                   enum direction direction, double share_of_limit);
struct disturbance disturbance_behind_p99(const struct measurement *measurement,
                                          const struct run_figures *run, enum direction direction,
                                          double limit_ns);
struct disturbance disturbance_behind_loss(const struct run_figures *run, enum direction direction,
                                           bool round_trips);
