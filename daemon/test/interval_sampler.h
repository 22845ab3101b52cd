/* Samples one side's interval counts at the test's interval, and keeps the samples until the
 * initiator has them. Main thread only. */
#pragma once

#include "engine/interval_counts.h"
#include "test/interval_series.h"

struct event_base;
struct interval_sampler;

struct interval_sample {
    int64_t number;
    enum end end;
    struct interval_series_point point;
};

/* `on_sample` may be called after each tick that found something. NULL when out of memory. */
struct interval_sampler *interval_sampler_new(struct event_base *base, unsigned threads,
                                              int64_t interval_ns, void (*on_sample)(void *arg),
                                              void *arg);
void interval_sampler_free(struct interval_sampler *sampler);

/* Lives as long as the sampler. */
struct interval_counts *interval_sampler_counts(const struct interval_sampler *sampler);

/* The first interval begins after `delay_ns`. */
void interval_sampler_start(struct interval_sampler *sampler, int64_t delay_ns);

/* Takes the last, shorter, interval. Only once the workers are at rest. */
void interval_sampler_finish(struct interval_sampler *sampler);

/* The samples numbered `seen` and above; the earlier ones are dropped. Lent until the next call. */
struct interval_sample *interval_sampler_collect(struct interval_sampler *sampler, int64_t seen,
                                                 size_t *count);
