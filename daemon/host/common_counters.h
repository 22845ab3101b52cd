/* A port's counters, or their changes, under names that are the same for every driver. No I/O. */
#pragma once

#include <jansson.h>

#include "host/counters.h"

/* What the port has no counter for is NaN. */
struct common_counters {
    double bytes[2]; /* sent, then received */
    double counts[COUNTER_KIND_COUNT];
};

struct common_counters common_counters_of(const struct counters *counters);

/* For listing them: the name of number `index`, with its value in `count`. NULL past the last. */
const char *common_counters_at(const struct common_counters *common, size_t index, double *count);

/* A new reference. */
json_t *common_counters_to_json(const struct common_counters *common);
