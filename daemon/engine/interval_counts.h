/* Live progress: workers publish it about once a millisecond, off the data path, and any thread
 * may sample it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "engine/plan.h"

struct gauges;

/* A lane's measured window so far. */
struct gauge_reading {
    uint64_t messages;
    int64_t window_ns;
    double round_trips_ns; /* their sum */
};

/* What a flow's lanes did between two samples. */
struct gauge_interval {
    uint64_t messages;
    double messages_per_s; /* each lane's from completion to completion, added up */
    double round_trips_ns;
    bool measuring; /* some lane's window is open */
};

struct gauges *gauges_new(unsigned threads);
void gauges_free(struct gauges *gauges);

/* Between runs. */
void gauges_reset(struct gauges *gauges);

void gauges_publish(struct gauges *gauges, enum end end, unsigned worker,
                    struct gauge_reading reading, bool measuring);
struct gauge_interval gauges_sample(struct gauges *gauges, enum end end);
