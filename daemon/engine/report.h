/* What one host's engine measured in a run. The lists are their holder's. */
#pragma once

#include "engine/delays.h"
#include "engine/lane.h"

/* How far the active end has got in a run. It bounds the test's own share of the port's
 * counters. */
struct progress {
    uint64_t posted;
    uint64_t completed;
    uint64_t confirmed; /* known to have arrived, or to be lost */
    unsigned depth;     /* of each queue pair */
    unsigned round;     /* the messages that complete in one go */
    int64_t polled_ns;  /* whatever had completed by then is in `completed` */
};

/* What one lane did in the last run. */
struct lane_report {
    struct counts counts;
    uint64_t messages; /* in its window */
    int64_t opened_ns; /* 0 when that never opened */
    int64_t closed_ns;
    int64_t lead_ns; /* from the end of the warm-up to the completion that opened the window */
    int64_t standstill_ns; /* of an open-ended run */
    unsigned depth;        /* these five are an active end's effective settings */
    unsigned batch;
    unsigned signal_every;
    unsigned inline_bytes;
    enum posting posting;
    bool cpu_bound;
};

struct label_report {
    struct counts counts;
    uint64_t messages;
    double round_trips_ns; /* their sum */
};

struct latency_bin {
    double from_ns;
    double to_ns;
    uint64_t count;
};

/* Of whole round trips for a verb that fetches, else of half ones. */
struct latency_report {
    uint64_t samples; /* 0 when there is none */
    double min_ns;
    double p50_ns;
    double p90_ns;
    double p99_ns;
    double p999_ns;
    double max_ns;
    double mean_ns;
    double stdev_ns;
    struct latency_bin *bins;
    size_t bin_count;
    uint64_t *kept_ns; /* every sample, if the plan keeps them */
    size_t kept_count;
};

struct end_report {
    struct lane_report *lanes;
    size_t lane_count; /* 0 when the host lacks this end */
    struct label_report labels[PLAN_MAX_FLOW_LABELS];
    double worst_second; /* in messages */
    double peak;         /* of a source, in messages a second */
    struct latency_report latency;
};

/* One run of a side's engine; zeroed when it has none to tell of. */
struct run_report {
    struct end_report ends[2]; /* by enum end */
    struct delays delays;
    int64_t throttled_ns;
};

/* Fills in a zeroed `report` from one end's lanes, which are at rest, but for its `worst_second`
 * and their `cpu_bound`. False when out of memory. */
bool report_lanes(const struct plan *plan, struct lane *const *lanes, struct end_report *report);
