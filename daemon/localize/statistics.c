#include "localize/statistics.h"

#include <stdbool.h>

#include "base/number.h"

/* Moves the values below `pivot` to the front, or with `or_equal` all that are not above it, and
 * returns their number. It does not branch on them, since no CPU can predict noisy figures. */
static inline size_t partition(float *values, size_t count, float pivot, bool or_equal)
{
    size_t front = 0;
    for (size_t i = 0; i < count; i++) {
        float value = values[i];
        values[i] = values[front];
        values[front] = value;
        front += or_equal ? !(value > pivot) : value < pivot;
    }
    return front;
}

float statistics_at_rank(float *values, size_t count, size_t rank)
{
    uint64_t random = count;
    for (;;) {
        float pivot = values[number_random(&random) % count];
        size_t front = partition(values, count, pivot, false);
        /* The pivot is the least, and many may equal it. */
        if (front == 0 && rank < (front = partition(values, count, pivot, true)))
            return pivot;
        if (rank < front) {
            count = front;
        } else {
            values += front;
            count -= front;
            rank -= front;
        }
    }
}

struct extremes statistics_extremes(const float *values, size_t count)
{
    struct extremes found = {values[0], values[0]};
    for (size_t i = 1; i < count; i++) {
        found.min = values[i] < found.min ? values[i] : found.min;
        found.max = values[i] > found.max ? values[i] : found.max;
    }
    return found;
}

double statistics_median(float *values, size_t count)
{
    double upper = statistics_at_rank(values, count, count / 2);
    return count % 2 ? upper : (statistics_extremes(values, count / 2).max + upper) / 2;
}
