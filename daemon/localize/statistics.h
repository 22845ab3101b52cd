/* Order statistics in linear time, for millions of figures. They may reorder `values`, of which
 * there must be at least one. */
#pragma once

#include <stddef.h>

/* The value that sorting would put at `rank`. It is left there, with no greater one before it. */
float statistics_at_rank(float *values, size_t count, size_t rank);

struct extremes {
    float min;
    float max;
};

struct extremes statistics_extremes(const float *values, size_t count);
double statistics_median(float *values, size_t count);
