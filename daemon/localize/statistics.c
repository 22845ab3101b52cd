#include "localize/statistics.h"

#include "base/number.h"

float statistics_at_rank(float *values, size_t count, size_t rank)
{
    uint64_t random = count;
    ptrdiff_t low = 0;
    ptrdiff_t high = (ptrdiff_t)count - 1;
    while (low < high) {
        float pivot = values[low + (ptrdiff_t)(number_random(&random) % (uint64_t)(high - low))];
        ptrdiff_t left = low;
        ptrdiff_t right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                float swapped = values[left];
                values[left++] = values[right];
                values[right--] = swapped;
            }
        }
        if (right < (ptrdiff_t)rank)
            low = left;
        if ((ptrdiff_t)rank < left)
            high = right;
    }
    return values[rank];
}

double statistics_median(float *values, size_t count)
{
    double upper = statistics_at_rank(values, count, count / 2);
    return count % 2 ? upper : (statistics_at_rank(values, count, count / 2 - 1) + upper) / 2;
}
