/* What a port's own counters say about a test. Calls block. */
#pragma once

#include <jansson.h>

#include "host/port_counters.h"
#include "rdma/open_port.h"

struct meter_reading {
    int64_t begun_ns;
    struct counters counters;
};

/* Zero it. */
struct meter {
    bool started;
    int64_t started_ns;
    struct counted_port port;
    struct meter_reading opening;
    struct meter_reading closing;
};

/* Takes the opening readings, or takes them again. */
void meter_start(struct meter *meter, const struct link *link);

/* Takes the closing readings, and returns {counters, saturated} since meter_start: a new reference.
 * Sets port_down in `fault` when the interface lost its link meanwhile. */
json_t *meter_finish(struct meter *meter, const struct link *link, struct fault *fault);

/* Adds `pfc` to `result`, in words, when the link's packets miss the port's lossless priorities. */
void meter_note_pfc(const struct meter *meter, const struct link *link, json_t *result);

void meter_discard(struct meter *meter);
