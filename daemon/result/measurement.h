/* What a test measured, as the rules read it. Plain data; what was not measured is NaN. */
#pragma once

#include <math.h>

#include "base/fault.h"
#include "engine/delays.h"
#include "request/request.h"

struct latency_figures {
    double samples;
    double per_round_trip; /* 2 where each time is half a round trip */
    double min_ns;
    double p50_ns;
    double p90_ns;
    double p99_ns;
};

static inline const char *latency_definition(const struct latency_figures *latency)
{
    return latency->per_round_trip > 1 ? "half_round_trip" : "round_trip";
}

/* What the sender settled on. */
struct flow_settings {
    bool known;
    unsigned depth;
    unsigned batch;
    unsigned signal_every;
    unsigned inline_bytes;
    enum posting posting;
};

struct flow_figures {
    double bits_per_s; /* these two are of a bandwidth test only */
    double worst_second_bits_per_s;
    double window_s;
    double lead_s;
    double messages; /* in the window */
    double posted;
    double lost;
    double round;           /* the messages that complete in one go on a queue pair */
    double in_flight_bytes; /* over all its queue pairs */
    struct flow_settings settings;
    double standstill_s; /* of a load: for how long it carried nothing */
    struct latency_figures latency;
    struct latency_figures idle_latency;    /* before the load began */
    float label_messages[REQUEST_MAX_LIST]; /* for each of the label's queue pairs */
    uint64_t failed_labels; /* a bit for each that was slow or lossy while others were not */
};

#define FLOW_UNMEASURED                                                                            \
    ((struct flow_figures){.bits_per_s = NAN,                                                      \
                           .worst_second_bits_per_s = NAN,                                         \
                           .lead_s = NAN,                                                          \
                           .messages = NAN,                                                        \
                           .lost = NAN,                                                            \
                           .latency = {.p50_ns = NAN, .p99_ns = NAN},                              \
                           .idle_latency = {.p50_ns = NAN, .p99_ns = NAN}})

/* What kept one host's workers from running. */
struct host_figures {
    bool cpu_bound;
    struct delays delays;
    int64_t throttled_ns;
};

/* One size. */
struct run_figures {
    int64_t size;
    struct flow_figures flows[2]; /* by enum direction */
    struct host_figures hosts[2]; /* by enum role */
};

struct measurement {
    const struct request *request; /* with the settings that were in force */
    const struct request *asked;   /* before they were fitted to the link */
    enum fault_code fault;
    struct run_figures *runs;
    size_t run_count;
    double link_bits_per_s;       /* the slower port's */
    double usable_bits_per_s;     /* the part of it that this test can count on; may be 0 */
    double round_trip_ns;         /* as the probe found it */
    double foreign_bits_per_s[2]; /* by enum role: others' traffic on its port; 0 when unknown */
    bool load_unknown[2];         /* and whether there may have been more, which cannot be seen */
    bool shared_port[2];          /* whether it let other tests measure on its port, and some did */
};
