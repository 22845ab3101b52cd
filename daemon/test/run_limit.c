#include "test/run_limit.h"

#include <event2/event.h>

#include "base/clock.h"
#include "base/number.h"

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct run_limit *run_limit = arg;
    run_limit->on_spent(run_limit);
}

bool run_limit_open(struct run_limit *run_limit, struct event_base *base, int64_t span_ns,
                    void (*on_spent)(struct run_limit *run_limit))
{
    *run_limit = (struct run_limit){
        .on_spent = on_spent, .timer = evtimer_new(base, on_timer, run_limit), .left_ns = span_ns};
    return run_limit->timer;
}

void run_limit_close(struct run_limit *run_limit)
{
    if (run_limit->timer)
        event_free(run_limit->timer);
    run_limit->timer = NULL;
}

void run_limit_spend(struct run_limit *run_limit)
{
    if (run_limit->since_ns)
        return;
    run_limit->since_ns = clock_now_ns();
    struct timeval left = clock_timeval(number_max(run_limit->left_ns, 0));
    evtimer_add(run_limit->timer, &left);
}

void run_limit_pause(struct run_limit *run_limit)
{
    if (!run_limit->since_ns)
        return;
    run_limit->left_ns -= clock_now_ns() - run_limit->since_ns;
    run_limit->since_ns = 0;
    evtimer_del(run_limit->timer);
}
