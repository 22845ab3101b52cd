/* A libevent timer that lies inside its owner, so that making one cannot fail. It must not be
 * moved once it is initialised, and is stopped before it is freed. Its loop's thread only. */
#pragma once

#include <event2/event_struct.h>
#include <stdbool.h>

#include "base/clock.h"

struct timer {
    struct event event;
    void (*fire)(void *arg); /* may free the timer, after timer_stop */
    void *arg;
};

void timer_init(struct timer *timer, struct event_base *base, void (*fire)(void *arg), void *arg);

/* Once started, this one fires every `span_ns` until it is stopped. */
void timer_init_periodic(struct timer *timer, struct event_base *base, void (*fire)(void *arg),
                         void *arg);

/* Replaces an earlier start. With a span of 0 or less it fires in the loop's next turn. */
void timer_start(struct timer *timer, int64_t span_ns);

/* Fires in this turn of the loop, once the caller has returned to it. */
void timer_trigger(struct timer *timer);

/* Also takes a zeroed timer. */
void timer_stop(struct timer *timer);

/* From timer_start until it fires. */
bool timer_is_started(const struct timer *timer);
