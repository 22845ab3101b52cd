/* Small arithmetic that C lacks. */
#pragma once

#include <stdint.h>

static inline int64_t number_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t number_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* `high` wins when the bounds cross. */
static inline int64_t number_clamp(int64_t value, int64_t low, int64_t high)
{
    return number_min(number_max(value, low), high);
}

/* Both take a positive number. */
static inline int64_t number_power_of_two_below(int64_t value)
{
    return INT64_C(1) << (63 - __builtin_clzll((uint64_t)value));
}

static inline int64_t number_power_of_two_above(int64_t value)
{
    return number_power_of_two_below(2 * value - 1);
}

/* The next of a repeatable series of well-mixed numbers. */
static inline uint64_t number_random(uint64_t *state)
{
    uint64_t mixed = *state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ (mixed >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ (mixed >> 27)) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ (mixed >> 31);
}
