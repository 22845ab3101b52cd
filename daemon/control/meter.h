/* What a port's own counters say about a test, and about other people's traffic. Calls block. */
#pragma once

#include <jansson.h>

#include "base/interrupt.h"
#include "rdma/counters.h"
#include "rdma/link.h"

struct meter_reading {
    struct counters counters;
    bool has_traffic;
    struct traffic traffic;
};

struct meter {
    bool started;
    int64_t started_ns;
    struct meter_reading opening;
};

/* Takes the opening readings, or takes them again. */
void meter_start(struct meter *meter, const struct link *link);

/* {counters, saturated, wire_bytes, elapsed_s} since meter_start. A new reference. */
json_t *meter_finish(struct meter *meter, const struct link *link);

void meter_discard(struct meter *meter);

/* The bits per second that the port carries now, in its busier direction; -1 when it cannot tell.
 * When it `was_busy`, a moment's lull does not count. */
double meter_load(const struct link *link, bool was_busy, const struct interrupt *interrupt,
                  struct fault *fault);
