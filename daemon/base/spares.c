#include "base/spares.h"

/* Longer than the gap between two rounds of a sweep. */
#define LINGER_NS (2 * NS_PER_S)

void spares_clear(void *arg)
{
    struct spares *spares = arg;
    timer_stop(&spares->linger);
    while (spares->count)
        offload_free(spares->idle[--spares->count]);
}

void spares_init(struct spares *spares, struct event_base *base, struct mailbox *replies,
                 const char *thread_name)
{
    *spares = (struct spares){.replies = replies, .thread_name = thread_name};
    timer_init(&spares->linger, base, spares_clear, spares);
}

struct offload *spares_take(struct spares *spares)
{
    return spares->count ? spares->idle[--spares->count]
                         : offload_new(spares->replies, spares->thread_name);
}

void spares_give(struct spares *spares, struct offload *offload)
{
    if (offload && spares->count < SPARES_MOST) {
        spares->idle[spares->count++] = offload;
        timer_start(&spares->linger, LINGER_NS);
    } else {
        offload_free(offload);
    }
}
