/* Samples one side's gauges at the test's interval, and keeps the samples until the initiator has
 * them. Main thread only. */
#pragma once

#include <jansson.h>

#include "engine/interval_counts.h"

struct event_base;
struct sampler;

/* `on_sample` may be called after each tick that found something. NULL when out of memory. */
struct sampler *sampler_new(struct event_base *base, unsigned threads, int64_t interval_ns,
                            void (*on_sample)(void *arg), void *arg);
void sampler_free(struct sampler *sampler);

/* Lives as long as the sampler. */
struct gauges *sampler_gauges(const struct sampler *sampler);

/* The first interval begins after `delay_ns`. */
void sampler_start(struct sampler *sampler, int64_t delay_ns);

/* Takes the last, shorter, interval. Only once the workers are at rest. */
void sampler_finish(struct sampler *sampler);

/* The samples numbered `seen` and above, each {n, end, start_s, window_s, messages,
 * round_trips_ns}; the earlier ones are dropped. A new reference. */
json_t *sampler_collect(struct sampler *sampler, int64_t seen);
