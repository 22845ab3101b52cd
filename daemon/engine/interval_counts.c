#include "engine/interval_counts.h"

#include <pthread.h>
#include <stdlib.h>

struct gauge {
    pthread_mutex_t lock;
    struct gauge_reading latest;
    struct gauge_reading sampled;
    bool measuring;
};

struct gauges {
    unsigned threads;
    struct gauge lanes[]; /* the active ones, then the passive ones */
};

struct gauges *gauges_new(unsigned threads)
{
    struct gauges *gauges = calloc(1, sizeof *gauges + sizeof(struct gauge) * 2 * threads);
    if (!gauges)
        return NULL;
    gauges->threads = threads;
    for (unsigned i = 0; i < 2 * threads; i++)
        pthread_mutex_init(&gauges->lanes[i].lock, NULL);
    return gauges;
}

void gauges_free(struct gauges *gauges)
{
    for (unsigned i = 0; gauges && i < 2 * gauges->threads; i++)
        pthread_mutex_destroy(&gauges->lanes[i].lock);
    free(gauges);
}

void gauges_reset(struct gauges *gauges)
{
    for (unsigned i = 0; i < 2 * gauges->threads; i++) {
        struct gauge *gauge = &gauges->lanes[i];
        pthread_mutex_lock(&gauge->lock);
        gauge->latest = gauge->sampled = (struct gauge_reading){0};
        gauge->measuring = false;
        pthread_mutex_unlock(&gauge->lock);
    }
}

void gauges_publish(struct gauges *gauges, enum end end, unsigned worker,
                    struct gauge_reading reading, bool measuring)
{
    struct gauge *gauge = &gauges->lanes[end * gauges->threads + worker];
    pthread_mutex_lock(&gauge->lock);
    gauge->latest = reading;
    gauge->measuring = measuring;
    pthread_mutex_unlock(&gauge->lock);
}

struct gauge_interval gauges_sample(struct gauges *gauges, enum end end)
{
    struct gauge_interval interval = {0};
    for (unsigned worker = 0; worker < gauges->threads; worker++) {
        struct gauge *gauge = &gauges->lanes[end * gauges->threads + worker];
        pthread_mutex_lock(&gauge->lock);
        uint64_t messages = gauge->latest.messages - gauge->sampled.messages;
        int64_t window_ns = gauge->latest.window_ns - gauge->sampled.window_ns;
        if (messages && window_ns > 0) {
            interval.messages += messages;
            interval.messages_per_s += (double)messages / clock_seconds(window_ns);
            interval.round_trips_ns += gauge->latest.round_trips_ns - gauge->sampled.round_trips_ns;
            gauge->sampled = gauge->latest;
        }
        interval.measuring |= gauge->measuring;
        pthread_mutex_unlock(&gauge->lock);
    }
    return interval;
}
