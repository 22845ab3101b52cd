/* What a port's own counters say about a test. Calls block. */
#pragma once

#include "host/port_counters.h"
#include "result/readings.h"

struct counter_window_reading {
    int64_t begun_ns;
    struct counters counters;
};

/* Zero it. */
struct counter_window {
    bool started;
    int64_t started_ns;
    struct counted_port port;
    struct counter_window_reading opening;
    struct counter_window_reading closing;
};

/* Takes the opening readings, or takes them again. */
void counter_window_start(struct counter_window *counting, const struct open_port *nic);

/* Takes the closing readings, and fills in `changes` since counter_window_start. Sets port_down in
 * `fault` when the interface lost its link meanwhile. */
void counter_window_finish(struct counter_window *counting, const struct open_port *nic,
                           struct side_readings *readings, struct fault *fault);

/* Fills in `pfc`. */
void counter_window_note_pfc(const struct counter_window *counting, const struct open_port *nic,
                             struct side_readings *readings);

void counter_window_discard(struct counter_window *counting);
