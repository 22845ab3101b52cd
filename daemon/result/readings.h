/* What one side has measured, before the two are put together. The lists are their holder's. */
#pragma once

#include "engine/report.h"
#include "host/counters.h"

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
    int64_t other_runs; /* those of them that measured */
    char pfc[320];      /* how its packets miss the port's lossless priorities; else empty */
};
