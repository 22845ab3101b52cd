#include "base/pause_detector.h"

#include <event2/event.h>

#include "base/clock.h"

#define BEAT_NS (500 * NS_PER_MS)
#define SHORTEST_PAUSE_NS (2 * NS_PER_S)

static void beat(struct pause_detector *pauses)
{
    int64_t now_ns = clock_now_ns();
    if (now_ns - pauses->beat_ns >= SHORTEST_PAUSE_NS) {
        pauses->pause_ns = now_ns - pauses->beat_ns;
        pauses->woke_ns = now_ns;
    }
    pauses->beat_ns = now_ns;
}

static void on_timer(evutil_socket_t fd, short what, void *pauses)
{
    (void)fd, (void)what;
    beat(pauses);
}

bool pause_detector_start(struct pause_detector *pauses, struct event_base *base)
{
    struct timeval span = clock_timeval(BEAT_NS);
    *pauses = (struct pause_detector){.timer = event_new(base, -1, EV_PERSIST, on_timer, pauses),
                                      .beat_ns = clock_now_ns()};
    return pauses->timer && evtimer_add(pauses->timer, &span) == 0;
}

void pause_detector_stop(struct pause_detector *pauses)
{
    if (pauses->timer)
        event_free(pauses->timer);
    pauses->timer = NULL;
}

int64_t pause_detector_longest_ns(struct pause_detector *pauses, int64_t since_ns)
{
    beat(pauses); /* after a pause, the caller's timer may come before this one */
    return pauses->woke_ns > since_ns ? pauses->pause_ns : 0;
}
