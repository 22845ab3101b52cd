#include "test/pause_detector.h"

#include <event2/event.h>

#include "base/clock.h"

#define BEAT_NS (500 * NS_PER_MS)
#define SHORTEST_PAUSE_NS (2 * NS_PER_S)

static void beat(struct pulse *pulse)
{
    int64_t now_ns = clock_now_ns();
    if (now_ns - pulse->beat_ns >= SHORTEST_PAUSE_NS) {
        pulse->pause_ns = now_ns - pulse->beat_ns;
        pulse->woke_ns = now_ns;
    }
    pulse->beat_ns = now_ns;
}

static void on_timer(evutil_socket_t fd, short what, void *pulse)
{
    (void)fd, (void)what;
    beat(pulse);
}

bool pulse_start(struct pulse *pulse, struct event_base *base)
{
    struct timeval span = clock_timeval(BEAT_NS);
    *pulse = (struct pulse){.timer = event_new(base, -1, EV_PERSIST, on_timer, pulse),
                            .beat_ns = clock_now_ns()};
    return pulse->timer && evtimer_add(pulse->timer, &span) == 0;
}

void pulse_stop(struct pulse *pulse)
{
    if (pulse->timer)
        event_free(pulse->timer);
    pulse->timer = NULL;
}

int64_t pulse_pause_ns(struct pulse *pulse, int64_t since_ns)
{
    beat(pulse); /* after a pause, the caller's timer may come before this one */
    return pulse->woke_ns > since_ns ? pulse->pause_ns : 0;
}
