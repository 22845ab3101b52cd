/* Every latency sample in fixed memory. Buckets are 1/128 of a power of two wide, so a percentile
 * is within 0.4%; the extremes, the mean and the deviation are exact. */
#pragma once

#include <stdint.h>

#define HISTOGRAM_PRECISION_BITS 7
#define HISTOGRAM_BUCKETS ((65 - HISTOGRAM_PRECISION_BITS) << HISTOGRAM_PRECISION_BITS)

struct histogram {
    uint64_t count;
    uint64_t min;
    uint64_t max;
    uint64_t sum;
    unsigned __int128 sum_of_squares;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

static inline unsigned histogram_bucket(uint64_t value)
{
    unsigned top_bit = 63U ^ (unsigned)__builtin_clzll(value | 1U << HISTOGRAM_PRECISION_BITS);
    unsigned shift = top_bit - HISTOGRAM_PRECISION_BITS;
    return (shift << HISTOGRAM_PRECISION_BITS) + (unsigned)(value >> shift);
}

static inline void histogram_add(struct histogram *histogram, uint64_t value)
{
    histogram->buckets[histogram_bucket(value)]++;
    histogram->count++;
    histogram->sum += value;
    histogram->sum_of_squares += (unsigned __int128)value * value;
    if (__builtin_expect(value < histogram->min, 0))
        histogram->min = value;
    if (__builtin_expect(value > histogram->max, 0))
        histogram->max = value;
}

/* `histogram` must be zeroed memory, or have been cleared before. */
void histogram_clear(struct histogram *histogram);
void histogram_merge(struct histogram *into, const struct histogram *from);

/* The smallest value that falls in `bucket`. */
double histogram_bucket_floor(unsigned bucket);

/* These need at least one sample. The percentile is by nearest rank, for a share of 0 to 1. */
double histogram_percentile(const struct histogram *histogram, double share);
double histogram_mean(const struct histogram *histogram);
double histogram_stdev(const struct histogram *histogram);
