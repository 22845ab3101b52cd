#include "base/spares.h"

#include <event2/event.h>
#include <stdlib.h>

#include "base/clock.h"

/* Longer than the gap between two rounds of a sweep. */
#define LINGER_NS (2 * NS_PER_S)
#define MOST_SPARES 16

struct spares {
    struct mailbox *replies;
    const char *thread_name;
    struct event *timer;
    struct offload *idle[MOST_SPARES];
    size_t count;
};

static void end_all(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct spares *spares = arg;
    while (spares->count)
        offload_free(spares->idle[--spares->count]);
}

struct spares *spares_new(struct event_base *base, struct mailbox *replies, const char *thread_name)
{
    struct spares *spares = malloc(sizeof *spares);
    if (!spares)
        return NULL;
    *spares = (struct spares){.replies = replies,
                              .thread_name = thread_name,
                              .timer = evtimer_new(base, end_all, spares)};
    if (spares->timer)
        return spares;
    free(spares);
    return NULL;
}

void spares_free(struct spares *spares)
{
    if (!spares)
        return;
    end_all(-1, 0, spares);
    event_free(spares->timer);
    free(spares);
}

struct offload *spares_take(struct spares *spares)
{
    return spares->count ? spares->idle[--spares->count]
                         : offload_new(spares->replies, spares->thread_name);
}

void spares_give(struct spares *spares, struct offload *offload)
{
    struct timeval linger = clock_timeval(LINGER_NS);
    if (offload && spares->count < MOST_SPARES && evtimer_add(spares->timer, &linger) == 0)
        spares->idle[spares->count++] = offload;
    else
        offload_free(offload);
}
