#include "engine/interval_counts.h"

#include <pthread.h>
#include <stdlib.h>

struct interval_count {
    pthread_mutex_t lock;
    struct interval_reading latest;
    struct interval_reading sampled;
    bool measuring;
};

struct interval_counts {
    unsigned threads;
    struct interval_count lanes[]; /* the active ones, then the passive ones */
};

struct interval_counts *interval_counts_new(unsigned threads)
{
    struct interval_counts *live_counts =
        calloc(1, sizeof *live_counts + sizeof(struct interval_count) * 2 * threads);
    if (!live_counts)
        return NULL;
    live_counts->threads = threads;
    for (unsigned i = 0; i < 2 * threads; i++)
        pthread_mutex_init(&live_counts->lanes[i].lock, NULL);
    return live_counts;
}

void interval_counts_free(struct interval_counts *live_counts)
{
    for (unsigned i = 0; live_counts && i < 2 * live_counts->threads; i++)
        pthread_mutex_destroy(&live_counts->lanes[i].lock);
    free(live_counts);
}

void interval_counts_reset(struct interval_counts *live_counts)
{
    for (unsigned i = 0; i < 2 * live_counts->threads; i++) {
        struct interval_count *live_count = &live_counts->lanes[i];
        pthread_mutex_lock(&live_count->lock);
        live_count->latest = live_count->sampled = (struct interval_reading){0};
        live_count->measuring = false;
        pthread_mutex_unlock(&live_count->lock);
    }
}

void interval_counts_publish(struct interval_counts *live_counts, enum end end, unsigned worker,
                             struct interval_reading reading, bool measuring)
{
    struct interval_count *live_count = &live_counts->lanes[end * live_counts->threads + worker];
    pthread_mutex_lock(&live_count->lock);
    live_count->latest = reading;
    live_count->measuring = measuring;
    pthread_mutex_unlock(&live_count->lock);
}

struct interval interval_counts_sample(struct interval_counts *live_counts, enum end end)
{
    struct interval interval = {0};
    for (unsigned worker = 0; worker < live_counts->threads; worker++) {
        struct interval_count *live_count =
            &live_counts->lanes[end * live_counts->threads + worker];
        pthread_mutex_lock(&live_count->lock);
        uint64_t messages = live_count->latest.messages - live_count->sampled.messages;
        int64_t window_ns = live_count->latest.window_ns - live_count->sampled.window_ns;
        if (messages && window_ns > 0) {
            interval.messages += messages;
            interval.messages_per_s += (double)messages / clock_seconds(window_ns);
            interval.round_trips_ns +=
                live_count->latest.round_trips_ns - live_count->sampled.round_trips_ns;
            live_count->sampled = live_count->latest;
        }
        interval.measuring |= live_count->measuring;
        pthread_mutex_unlock(&live_count->lock);
    }
    return interval;
}
