#include "base/timer.h"

#include <event2/event.h>

static void on_event(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    const struct timer *timer = arg;
    timer->fire(timer->arg);
}

void timer_init(struct timer *timer, struct event_base *base, void (*fire)(void *arg), void *arg)
{
    *timer = (struct timer){.fire = fire, .arg = arg};
    event_assign(&timer->event, base, -1, 0, on_event, timer);
}

void timer_init_periodic(struct timer *timer, struct event_base *base, void (*fire)(void *arg),
                         void *arg)
{
    *timer = (struct timer){.fire = fire, .arg = arg};
    event_assign(&timer->event, base, -1, EV_PERSIST, on_event, timer);
}

void timer_start(struct timer *timer, int64_t span_ns)
{
    struct timeval span = clock_timeval(span_ns);
    event_add(&timer->event, &span);
}

void timer_trigger(struct timer *timer)
{
    event_active(&timer->event, 0, 0);
}

void timer_stop(struct timer *timer)
{
    if (timer->fire)
        event_del(&timer->event);
}

bool timer_is_started(const struct timer *timer)
{
    return evtimer_pending(&timer->event, NULL);
}
