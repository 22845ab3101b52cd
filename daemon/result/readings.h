/* What one side has measured, before the two are put together. The lists are their holder's. */
#pragma once

#include "engine/engine.h"
#include "host/counters.h"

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
};

struct end_report {
    struct lane_report *lanes;
    size_t lane_count; /* 0 when the host lacks this end */
    struct label_report labels[PLAN_MAX_FLOW_LABELS];
    double worst_second; /* in messages */
    struct latency_report latency;
};

/* One run of a side's engine; zeroed when it has none to tell of. */
struct run_report {
    struct end_report ends[2]; /* by enum end */
    struct delays delays;
    int64_t throttled_ns;
};

/* Others' traffic on a port. */
struct port_load {
    double bits_per_s; /* over a whole test, NaN when there may have been some */
    char unseen[192];  /* why there may be more, which cannot be seen; else empty */
};

/* A side's port and daemon over the whole test. */
struct side_readings {
    double cpu_s;
    int64_t pause_ns;
    bool counted; /* it had opened its port; else the rest is zero */
    struct counters changes;
    struct port_load load;
    int64_t other_tests;
    char pfc[320]; /* how its packets miss the port's lossless priorities; else empty */
};
