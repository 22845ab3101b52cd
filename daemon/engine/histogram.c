#include "engine/histogram.h"

#include <math.h>
#include <string.h>

void histogram_clear(struct histogram *histogram)
{
    if (histogram->count)
        memset(histogram, 0, sizeof *histogram);
    histogram->min = UINT64_MAX;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    if (!from->count)
        return;
    for (unsigned i = histogram_bucket(from->min); i <= histogram_bucket(from->max); i++)
        into->buckets[i] += from->buckets[i];
    into->count += from->count;
    into->sum += from->sum;
    into->sum_of_squares += from->sum_of_squares;
    into->min = from->min < into->min ? from->min : into->min;
    into->max = from->max > into->max ? from->max : into->max;
}

double histogram_bucket_floor(unsigned bucket)
{
    unsigned octave = bucket >> HISTOGRAM_PRECISION_BITS;
    unsigned shift = octave ? octave - 1 : 0;
    return ldexp(bucket - (shift << HISTOGRAM_PRECISION_BITS), (int)shift);
}

double histogram_percentile(const struct histogram *histogram, double share)
{
    double rank = fmax(ceil(share * (double)histogram->count - 1e-9), 1);
    unsigned bucket = histogram_bucket(histogram->min);
    unsigned last = histogram_bucket(histogram->max);
    for (uint64_t seen = histogram->buckets[bucket]; (double)seen < rank && bucket < last;)
        seen += histogram->buckets[++bucket];
    double middle = (histogram_bucket_floor(bucket) + histogram_bucket_floor(bucket + 1) - 1) / 2;
    return fmin(fmax(middle, (double)histogram->min), (double)histogram->max);
}

double histogram_mean(const struct histogram *histogram)
{
    return (double)histogram->sum / (double)histogram->count;
}

double histogram_stdev(const struct histogram *histogram)
{
    long double mean = (long double)histogram->sum / histogram->count;
    long double variance = (long double)histogram->sum_of_squares / histogram->count - mean * mean;
    return variance > 0 ? sqrt((double)variance) : 0;
}
