#include "engine/report.h"

#include <math.h>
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

static bool copy_samples(const struct plan *plan, struct lane *const *lanes, double unit_ns,
                         struct latency_report *report)
{
    if (!(report->kept_ns = calloc((size_t)plan->kept_samples * plan->qps, sizeof(uint64_t))))
        return false;
    for (struct lane *const *lane = lanes; lane < lanes + plan->threads; lane++)
        for (size_t i = 0; i < (*lane)->sample_count; i++)
            report->kept_ns[report->kept_count++] =
                (uint64_t)llround((double)(*lane)->samples[i] * unit_ns);
    return true;
}

static bool report_latency(const struct plan *plan, struct lane *const *lanes,
                           struct latency_report *report)
{
    struct histogram *histogram = calloc(1, sizeof *histogram);
    if (!histogram)
        return false;
    histogram_clear(histogram);
    for (unsigned i = 0; i < plan->threads; i++)
        histogram_merge(histogram, lanes[i]->histogram);
    double unit_ns = ticks_ns_per_tick(&lanes[0]->ticks) / (plan->verb->fetches ? 1 : 2);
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
    return filled && (!plan->kept_samples || copy_samples(plan, lanes, unit_ns, report));
}

static struct lane_report report_lane(const struct lane *lane)
{
    bool streams = plan_streams(lane->plan);
    bool led = lane->window.state != WINDOW_AHEAD && !lane->run.iterations;
    return (struct lane_report){
        .counts = lane->counts,
        .messages = lane->window.messages,
        .opened_ns = lane->window.opened_ns,
        .closed_ns = lane->window.last_ns,
        .lead_ns = led ? lane->window.opened_ns - lane->window.open_after_ns : 0,
        .standstill_ns = lane->standstill.total_ns,
        .depth = streams ? lane->batching.depth : 1,
        .batch = streams ? lane->batching.batch : 1,
        .signal_every = streams ? lane->batching.signal_every : 1,
        .inline_bytes = lane->inline_bytes,
        .posting = lane->posts_by,
    };
}

static void add_to_labels(const struct lane *lane, struct label_report *labels)
{
    double ns_per_tick = ticks_ns_per_tick(&lane->ticks);
    for (const struct conn *conn = lane->conns; conn < lane->conns + lane->conn_count; conn++) {
        struct label_report *label = &labels[plan_label_of(lane->plan, conn->index)];
        label->counts.posted += conn->counts.posted - conn->at_arm.posted;
        label->counts.completed += conn->counts.completed - conn->at_arm.completed;
        label->counts.received += conn->counts.received - conn->at_arm.received;
        label->messages += lane_measured_on(lane, conn);
        label->round_trips_ns += (double)conn->round_trips * ns_per_tick;
    }
}

static bool report_peak(const struct plan *plan, struct lane *const *lanes, double *peak)
{
    const struct peak_log **logs = calloc(plan->threads, sizeof(struct peak_log *));
    if (!logs)
        return false;
    for (unsigned i = 0; i < plan->threads; i++)
        logs[i] = &lanes[i]->peak;
    *peak = peak_rate(logs, plan->threads);
    free(logs);
    return true;
}

bool report_lanes(const struct plan *plan, struct lane *const *lanes, struct end_report *report)
{
    if (!(report->lanes = calloc(plan->threads, sizeof *report->lanes)))
        return false;
    for (unsigned i = 0; i < plan->threads; i++) {
        report->lanes[report->lane_count++] = report_lane(lanes[i]);
        if (plan->flow_label_count)
            add_to_labels(lanes[i], report->labels);
    }
    if (lane_is_source(lanes[0]))
        return report_peak(plan, lanes, &report->peak);
    return !lanes[0]->histogram || report_latency(plan, lanes, &report->latency);
}
