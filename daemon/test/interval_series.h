/* One direction's intervals in bounded memory: when it is full, neighbours are merged, so a run of
 * any length is covered from end to end. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "engine/plan.h"

struct series_point {
    double start_s;
    double window_s;
    uint64_t messages;
    double round_trips_ns;
};

/* Zero it and set `capacity`, an even number. */
struct series {
    size_t capacity;
    struct series_point *points;
    size_t count;
    unsigned halvings;
    uint64_t in_last; /* samples merged into the last point so far */
};

void series_add(struct series *series, const struct series_point *point);

/* Empties it for the next run. */
void series_clear(struct series *series);

/* The forms in a result; new references. */
json_t *series_point_to_json(const struct series_point *point, const struct plan *outline,
                             int64_t size);
json_t *series_to_json(const struct series *series, const struct plan *outline, int64_t size);
