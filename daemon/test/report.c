#include "test/report.h"

#include <stdlib.h>

#define MOST_BINS 100

/* The occupied bins, each a power of two of buckets wide. */
static bool fill_bins(const struct histogram *histogram, double unit_ns,
                      struct latency_report *report)
{
    unsigned least = histogram_bucket(histogram->min);
    unsigned last = histogram_bucket(histogram->max);
    unsigned width = 1;
    while ((last - least) / width > MOST_BINS && width < 1U << HISTOGRAM_PRECISION_BITS)
        width *= 2;
    if (!(report->bins = calloc((last - least) / width + 2, sizeof *report->bins)))
        return false;
    for (unsigned first = least / width * width; first <= last; first += width) {
        uint64_t count = 0;
        for (unsigned bucket = first; bucket < first + width; bucket++)
            count += histogram->buckets[bucket];
        if (count)
            report->bins[report->bin_count++] =
                (struct latency_bin){histogram_bucket_floor(first) * unit_ns,
                                     histogram_bucket_floor(first + width) * unit_ns, count};
    }
    return true;
}

static bool report_latency(const struct engine *engine, struct latency_report *report)
{
    struct histogram *histogram = calloc(1, sizeof *histogram);
    if (!histogram)
        return false;
    histogram_clear(histogram);
    double unit_ns = engine_merge_round_trips(engine, histogram);
    if (!engine_plan(engine)->verb->fetches)
        unit_ns /= 2;
    if (histogram->count)
        *report = (struct latency_report){
            .samples = histogram->count,
            .min_ns = (double)histogram->min * unit_ns,
            .p50_ns = histogram_percentile(histogram, 0.5) * unit_ns,
            .p90_ns = histogram_percentile(histogram, 0.9) * unit_ns,
            .p99_ns = histogram_percentile(histogram, 0.99) * unit_ns,
            .p999_ns = histogram_percentile(histogram, 0.999) * unit_ns,
            .max_ns = (double)histogram->max * unit_ns,
            .mean_ns = histogram_mean(histogram) * unit_ns,
            .stdev_ns = histogram_stdev(histogram) * unit_ns,
        };
    bool filled = !histogram->count || fill_bins(histogram, unit_ns, report);
    free(histogram);
    return filled;
}

static bool report_end(struct engine *engine, enum end end, struct end_report *report)
{
    const struct plan *plan = engine_plan(engine);
    if (!plan->ends[end])
        return true;
    if (!(report->lanes = calloc(plan->threads, sizeof *report->lanes)))
        return false;
    for (; report->lane_count < plan->threads; report->lane_count++) {
        struct lane_report *lane = &report->lanes[report->lane_count];
        engine_report(engine, end, (unsigned)report->lane_count, lane);
        for (unsigned i = 0; i < plan->flow_label_count; i++) {
            counts_add(&report->labels[i].counts, &lane->labels[i].counts);
            report->labels[i].messages += lane->labels[i].messages;
            report->labels[i].round_trips_ns += lane->labels[i].round_trips_ns;
        }
    }
    report->worst_second = engine_worst_second(engine, end);
    return end != END_ACTIVE || plan_streams(plan) || report_latency(engine, &report->latency);
}

bool report_run(struct engine *engine, struct run_report *report)
{
    report->delays = engine_delays(engine);
    report->throttled_ns = engine_throttled_ns(engine);
    return report_end(engine, END_ACTIVE, &report->ends[END_ACTIVE]) &&
           report_end(engine, END_PASSIVE, &report->ends[END_PASSIVE]);
}
