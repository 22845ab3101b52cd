/* Counts over the last 30 seconds and the last 10 minutes, in slots. No I/O. */
#pragma once

#include "base/loss_count.h"

#define WINDOW_SLOTS 30
#define WINDOW_LONG_SLOT_S 20

enum span {
    SPAN_SHORT,
    SPAN_LONG,
};

/* Zeroed, it is empty. */
struct loss_window {
    struct loss_count slots[2][WINDOW_SLOTS]; /* by enum span, newest first */
    struct loss_count totals[2];
    int64_t now_s;
};

static inline int64_t window_slot_s(enum span span)
{
    return span == SPAN_LONG ? WINDOW_LONG_SLOT_S : 1;
}

static inline int64_t window_span_s(enum span span)
{
    return WINDOW_SLOTS * window_slot_s(span);
}

/* Moves the window on to `now_s`, and adds `count` to its newest slots. */
void loss_window_add(struct loss_window *window, int64_t now_s, struct loss_count count);

/* How many of the newest slots began after `then_s`. */
int loss_window_slots_after(const struct loss_window *window, enum span span, int64_t then_s);
