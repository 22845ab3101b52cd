/* Notices that this daemon did not run for a while: it was stopped, swapped out or starved, or its
 * machine was paused. What went wrong meanwhile is then no fault of the peer or the fabric. Main
 * thread only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PULSE_HINT "Look for a stopped process, swapping, CPU starvation or a paused machine."

struct event;
struct event_base;

struct pulse {
    struct event *timer;
    int64_t beat_ns;
    int64_t pause_ns; /* the length of the last pause */
    int64_t woke_ns;  /* and its end */
};

/* False when out of memory. Call pulse_stop either way. */
bool pulse_start(struct pulse *pulse, struct event_base *base);
void pulse_stop(struct pulse *pulse);

/* How long the last pause was, if it ended after `since_ns`; else 0. */
int64_t pulse_pause_ns(struct pulse *pulse, int64_t since_ns);
