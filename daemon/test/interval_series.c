#include "test/interval_series.h"

#include <math.h>
#include <stdlib.h>

#include "base/wire_values.h"

/* A window runs from completion to completion, so it covers the empty intervals before it. */
static struct interval_series_point merge(struct interval_series_point first,
                                          const struct interval_series_point *second)
{
    if (!first.messages && second->messages)
        first.window_s = 0;
    if (second->messages || !first.messages)
        first.window_s += second->window_s;
    first.messages += second->messages;
    first.round_trips_ns += second->round_trips_ns;
    return first;
}

static void halve(struct interval_series *series)
{
    series->count /= 2;
    series->halvings++;
    for (size_t i = 0; i < series->count; i++)
        series->points[i] = merge(series->points[2 * i], &series->points[2 * i + 1]);
}

void interval_series_add(struct interval_series *series, const struct interval_series_point *point)
{
    if (!series->points && !(series->points = calloc(series->capacity, sizeof *point)))
        return;
    if (series->count && series->in_last < UINT64_C(1) << series->halvings) {
        series->points[series->count - 1] = merge(series->points[series->count - 1], point);
        series->in_last++;
        return;
    }
    if (series->count == series->capacity)
        halve(series);
    series->points[series->count++] = *point;
    series->in_last = 1;
}

void interval_series_clear(struct interval_series *series)
{
    free(series->points);
    *series = (struct interval_series){.capacity = series->capacity};
}

json_t *interval_series_point_to_json(const struct interval_series_point *point,
                                      const struct plan *outline, int64_t size)
{
    double messages_per_s = (double)point->messages / point->window_s;
    double bits_per_s = messages_per_s * (double)size * 8;
    double mean_ns = point->round_trips_ns / (double)point->messages;
    bool proven = plan_proves_delivery(outline);
    if (!outline->verb->fetches)
        mean_ns /= 2;
    return json_pack("{s:f, s:f, s:I, s:o, s:o, s:o, s:o}", "start_s", fmax(point->start_s, 0),
                     "window_s", fmax(point->window_s, 0), "messages", (json_int_t)point->messages,
                     "messages_per_s", wire_real(messages_per_s), "bits_per_s",
                     wire_real(proven ? bits_per_s : NAN), "offered_bits_per_s",
                     wire_real(proven ? NAN : bits_per_s), "mean_ns",
                     wire_real(plan_streams(outline) ? NAN : mean_ns));
}

json_t *interval_series_to_json(const struct interval_series *series, const struct plan *outline,
                                int64_t size)
{
    json_t *array = json_array();
    for (size_t i = 0; i < series->count; i++)
        json_array_append_new(array,
                              interval_series_point_to_json(&series->points[i], outline, size));
    return array;
}
