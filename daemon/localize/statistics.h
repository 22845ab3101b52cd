/* Order statistics in linear time, for millions of figures. Each reorders `values`, of which there
 * must be at least one. */
#pragma once

#include <stddef.h>

/* The value that sorting would put at `rank`. */
float statistics_at_rank(float *values, size_t count, size_t rank);

double statistics_median(float *values, size_t count);
