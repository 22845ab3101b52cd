#include "test/run_limit.h"

#include <event2/event.h>

#include "base/clock.h"
#include "base/number.h"

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct allowance *allowance = arg;
    allowance->on_spent(allowance);
}

bool allowance_open(struct allowance *allowance, struct event_base *base, int64_t span_ns,
                    void (*on_spent)(struct allowance *allowance))
{
    *allowance = (struct allowance){
        .on_spent = on_spent, .timer = evtimer_new(base, on_timer, allowance), .left_ns = span_ns};
    return allowance->timer;
}

void allowance_close(struct allowance *allowance)
{
    if (allowance->timer)
        event_free(allowance->timer);
    allowance->timer = NULL;
}

void allowance_spend(struct allowance *allowance)
{
    if (allowance->since_ns)
        return;
    allowance->since_ns = clock_now_ns();
    struct timeval left = clock_timeval(number_max(allowance->left_ns, 0));
    evtimer_add(allowance->timer, &left);
}

void allowance_pause(struct allowance *allowance)
{
    if (!allowance->since_ns)
        return;
    allowance->left_ns -= clock_now_ns() - allowance->since_ns;
    allowance->since_ns = 0;
    evtimer_del(allowance->timer);
}
