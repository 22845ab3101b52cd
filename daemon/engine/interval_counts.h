/* Live progress: workers publish it about once a millisecond, off the data path, and any thread
 * may sample it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "engine/plan.h"

struct interval_counts;

/* A lane's measured window so far. */
struct interval_reading {
    uint64_t messages;
    int64_t window_ns;
    double round_trips_ns; /* their sum */
};

/* What a flow's lanes did between two samples. */
struct interval {
    uint64_t messages;
    double messages_per_s; /* each lane's from completion to completion, added up */
    double round_trips_ns;
    bool measuring; /* some lane's window is open */
};

struct interval_counts *interval_counts_new(unsigned threads);
void interval_counts_free(struct interval_counts *live_counts);

/* Between runs. */
void interval_counts_reset(struct interval_counts *live_counts);

void interval_counts_publish(struct interval_counts *live_counts, enum end end, unsigned worker,
                             struct interval_reading reading, bool measuring);
struct interval interval_counts_sample(struct interval_counts *live_counts, enum end end);
