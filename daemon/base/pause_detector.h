/* Notices that this daemon did not run for a while: it was stopped, swapped out or starved, or its
 * machine was paused. What went wrong meanwhile is then no fault of the peer or the fabric. Main
 * thread only. */
#pragma once

#include "base/timer.h"

#define PAUSE_HINT "Look for a stopped process, swapping, CPU starvation or a paused machine."

struct pause_detector {
    struct timer timer;
    int64_t beat_ns;
    int64_t pause_ns; /* the length of the last pause */
    int64_t woke_ns;  /* and its end */
};

/* Stop its `timer` to end it. */
void pause_detector_start(struct pause_detector *pauses, struct event_base *base);

/* How long the last pause was, if it ended after `since_ns`; else 0. */
int64_t pause_detector_longest_ns(struct pause_detector *pauses, int64_t since_ns);
