/* One direction's intervals in bounded memory: when it is full, neighbours are merged, so a run of
 * any length is covered from end to end. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "engine/plan.h"

struct interval_series_point {
    double start_s;
    double window_s;
    uint64_t messages;
    double round_trips_ns;
};

/* Zero it and set `capacity`, an even number. */
struct interval_series {
    size_t capacity;
    struct interval_series_point *points;
    size_t count;
    unsigned halvings;
    uint64_t in_last; /* samples merged into the last point so far */
};

void interval_series_add(struct interval_series *series, const struct interval_series_point *point);

/* Empties it for the next run. */
void interval_series_clear(struct interval_series *series);

/* The forms in a result; new references. */
json_t *interval_series_point_to_json(const struct interval_series_point *point,
                                      const struct plan *outline, int64_t size);
json_t *interval_series_to_json(const struct interval_series *series, const struct plan *outline,
                                int64_t size);
