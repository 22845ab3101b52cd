#include "base/pause_detector.h"

#define BEAT_NS (500 * NS_PER_MS)
#define SHORTEST_PAUSE_NS (2 * NS_PER_S)

static void beat(void *arg)
{
    struct pause_detector *pauses = arg;
    int64_t now_ns = clock_now_ns();
    if (now_ns - pauses->beat_ns >= SHORTEST_PAUSE_NS) {
        pauses->pause_ns = now_ns - pauses->beat_ns;
        pauses->woke_ns = now_ns;
    }
    pauses->beat_ns = now_ns;
}

void pause_detector_start(struct pause_detector *pauses, struct event_base *base)
{
    *pauses = (struct pause_detector){.beat_ns = clock_now_ns()};
    timer_init_periodic(&pauses->timer, base, beat, pauses);
    timer_start(&pauses->timer, BEAT_NS);
}

int64_t pause_detector_longest_ns(struct pause_detector *pauses, int64_t since_ns)
{
    beat(pauses); /* after a pause, the caller's timer may come before this one */
    return pauses->woke_ns > since_ns ? pauses->pause_ns : 0;
}
