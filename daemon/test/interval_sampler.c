#include "test/interval_sampler.h"

#include <stdlib.h>
#include <string.h>

#include "base/timer.h"

/* Far more than a lease lets pile up. */
#define MOST_UNSEEN 4096

struct interval_sampler {
    struct interval_counts *live_counts;
    struct timer timer;
    int64_t interval_ns;
    int64_t origin_ns;
    int64_t ticks;
    bool running;
    size_t unseen_count;
    int64_t next_number;
    void (*on_sample)(void *arg);
    void *arg;
    struct interval_sample unseen[MOST_UNSEEN];
};

static bool sample(struct interval_sampler *sampler, bool last)
{
    int64_t before = sampler->next_number;
    for (int end = END_ACTIVE; end <= END_PASSIVE; end++) {
        struct interval interval = interval_counts_sample(sampler->live_counts, end);
        if ((!interval.messages && (last || !interval.measuring)) ||
            sampler->unseen_count >= MOST_UNSEEN)
            continue;
        double window_s = interval.messages ? (double)interval.messages / interval.messages_per_s
                                            : clock_seconds(sampler->interval_ns);
        sampler->unseen[sampler->unseen_count++] =
            (struct interval_sample){sampler->next_number++,
                                     end,
                                     {clock_seconds(sampler->ticks * sampler->interval_ns),
                                      window_s, interval.messages, interval.round_trips_ns}};
    }
    return sampler->next_number > before;
}

static void schedule(struct interval_sampler *sampler)
{
    int64_t due_ns = sampler->origin_ns + (sampler->ticks + 1) * sampler->interval_ns;
    timer_start(&sampler->timer, due_ns - clock_now_ns());
}

static void on_tick(void *arg)
{
    struct interval_sampler *sampler = arg;
    bool found = sample(sampler, false);
    int64_t passed = (clock_now_ns() - sampler->origin_ns) / sampler->interval_ns;
    sampler->ticks = passed > sampler->ticks ? passed : sampler->ticks + 1;
    schedule(sampler);
    if (found)
        sampler->on_sample(sampler->arg);
}

struct interval_sampler *interval_sampler_new(struct event_base *base, unsigned threads,
                                              int64_t interval_ns, void (*on_sample)(void *arg),
                                              void *arg)
{
    struct interval_sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler)
        return NULL;
    sampler->live_counts = interval_counts_new(threads);
    timer_init(&sampler->timer, base, on_tick, sampler);
    sampler->interval_ns = interval_ns;
    sampler->on_sample = on_sample;
    sampler->arg = arg;
    if (sampler->live_counts)
        return sampler;
    interval_sampler_free(sampler);
    return NULL;
}

void interval_sampler_free(struct interval_sampler *sampler)
{
    if (!sampler)
        return;
    timer_stop(&sampler->timer);
    interval_counts_free(sampler->live_counts);
    free(sampler);
}

struct interval_counts *interval_sampler_counts(const struct interval_sampler *sampler)
{
    return sampler->live_counts;
}

void interval_sampler_start(struct interval_sampler *sampler, int64_t delay_ns)
{
    interval_counts_reset(sampler->live_counts);
    sampler->origin_ns = clock_now_ns() + delay_ns;
    sampler->ticks = 0;
    sampler->running = true;
    schedule(sampler);
}

void interval_sampler_finish(struct interval_sampler *sampler)
{
    if (sampler->running)
        sample(sampler, true);
    sampler->running = false;
    timer_stop(&sampler->timer);
}

struct interval_sample *interval_sampler_collect(struct interval_sampler *sampler, int64_t seen,
                                                 size_t *count)
{
    size_t dropped = 0;
    while (dropped < sampler->unseen_count && sampler->unseen[dropped].number < seen)
        dropped++;
    *count = sampler->unseen_count -= dropped;
    return memmove(sampler->unseen, sampler->unseen + dropped, *count * sizeof *sampler->unseen);
}
