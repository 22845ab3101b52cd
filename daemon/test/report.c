#include "test/report.h"

#include <math.h>
#include <stdlib.h>

#include "test/protocol.h"

#define MOST_BINS 100

static json_t *counts_to_json(const struct counts *counts, uint64_t messages)
{
    return json_pack("{s:I, s:I, s:I, s:I}", "posted", (json_int_t)counts->posted, "completed",
                     (json_int_t)counts->completed, "received", (json_int_t)counts->received,
                     "messages", (json_int_t)messages);
}

static json_t *lane_to_json(const struct lane_report *lane)
{
    json_t *json = counts_to_json(&lane->counts, lane->messages);
    json_object_update_new(
        json, json_pack("{s:I, s:I, s:I, s:i, s:i, s:i, s:i, s:b}", "lead_ns", lane->lead_ns,
                        "opened_ns", lane->opened_ns, "closed_ns", lane->closed_ns, "depth",
                        lane->depth, "batch", lane->batch, "signal_every", lane->signal_every,
                        "inline", lane->inline_bytes, "cpu_bound", lane->cpu_bound));
    return json;
}

static void add_label(struct label_report *sum, const struct label_report *part)
{
    sum->counts.posted += part->counts.posted;
    sum->counts.completed += part->counts.completed;
    sum->counts.received += part->counts.received;
    sum->messages += part->messages;
    sum->round_trips_ns += part->round_trips_ns;
}

static json_t *labels_to_json(const struct label_report *labels, unsigned count)
{
    json_t *array = json_array();
    for (unsigned i = 0; i < count; i++) {
        json_t *label = counts_to_json(&labels[i].counts, labels[i].messages);
        json_object_set_new(label, "round_trips_ns", wire_real(labels[i].round_trips_ns));
        json_array_append_new(array, label);
    }
    return array;
}

/* The occupied bins, each `width` buckets wide. */
static json_t *bins_to_json(const struct histogram *histogram, unsigned width, double ns_per_unit)
{
    json_t *bins = json_array();
    unsigned last = histogram_bucket(histogram->max);
    for (unsigned first = histogram_bucket(histogram->min) / width * width; first <= last;
         first += width) {
        uint64_t count = 0;
        for (unsigned bucket = first; bucket < first + width; bucket++)
            count += histogram->buckets[bucket];
        if (count)
            json_array_append_new(bins,
                                  json_pack("{s:f, s:f, s:I}", "from_ns",
                                            histogram_bucket_floor(first) * ns_per_unit, "to_ns",
                                            histogram_bucket_floor(first + width) * ns_per_unit,
                                            "count", (json_int_t)count));
    }
    return bins;
}

static json_t *histogram_to_json(const struct histogram *histogram, double ns_per_unit)
{
    unsigned span = histogram_bucket(histogram->max) - histogram_bucket(histogram->min);
    unsigned width = 1;
    while (span / width > MOST_BINS && width < 1U << HISTOGRAM_PRECISION_BITS)
        width *= 2;
    return bins_to_json(histogram, width, ns_per_unit);
}

static json_t *summarise(const struct histogram *histogram, bool halved, double ns_per_tick)
{
    double unit = halved ? ns_per_tick / 2 : ns_per_tick;
    return json_pack("{s:s, s:I, s:f, s:f, s:f, s:f, s:f, s:f, s:f, s:f, s:o}", "definition",
                     halved ? "half_round_trip" : "round_trip", "samples",
                     (json_int_t)histogram->count, "min_ns", (double)histogram->min * unit,
                     "p50_ns", histogram_percentile(histogram, 0.5) * unit, "p90_ns",
                     histogram_percentile(histogram, 0.9) * unit, "p99_ns",
                     histogram_percentile(histogram, 0.99) * unit, "p999_ns",
                     histogram_percentile(histogram, 0.999) * unit, "max_ns",
                     (double)histogram->max * unit, "mean_ns", histogram_mean(histogram) * unit,
                     "stdev_ns", histogram_stdev(histogram) * unit, "histogram",
                     histogram_to_json(histogram, unit));
}

static json_t *latency_to_json(const struct engine *engine)
{
    struct histogram *histogram = calloc(1, sizeof *histogram);
    if (!histogram)
        return NULL;
    histogram_clear(histogram);
    double ns_per_tick = engine_merge_round_trips(engine, histogram);
    json_t *latency = histogram->count
                          ? summarise(histogram, !engine_plan(engine)->verb->fetches, ns_per_tick)
                          : NULL;
    free(histogram);
    return latency;
}

static json_t *end_to_json(struct engine *engine, enum end end)
{
    const struct plan *plan = engine_plan(engine);
    if (!plan->ends[end])
        return json_null();
    struct label_report labels[PLAN_MAX_FLOW_LABELS] = {0};
    json_t *lanes = json_array();
    for (unsigned worker = 0; worker < plan->threads; worker++) {
        struct lane_report lane;
        engine_report(engine, end, worker, &lane);
        json_array_append_new(lanes, lane_to_json(&lane));
        for (unsigned i = 0; i < plan->flow_label_count; i++)
            add_label(&labels[i], &lane.labels[i]);
    }
    bool timed_trips = end == END_ACTIVE && !plan_streams(plan);
    return json_pack("{s:o, s:o, s:o, s:o?}", "worst_second",
                     wire_real(engine_worst_second(engine, end)), "lanes", lanes, "labels",
                     labels_to_json(labels, plan->flow_label_count), "latency",
                     timed_trips ? latency_to_json(engine) : NULL);
}

json_t *report_run(struct engine *engine)
{
    struct delays delays = engine_delays(engine);
    // clang-format off
    return json_pack("{s:[o, o], s:I, s:I, s:I, s:I}",
        "ends", end_to_json(engine, END_ACTIVE), end_to_json(engine, END_PASSIVE),
        "waited_ns", delays.waited_ns,
        "paused_ns", delays.paused_ns,
        "paused_second_ns", delays.paused_second_ns,
        "throttled_ns", engine_throttled_ns(engine));
    // clang-format on
}
