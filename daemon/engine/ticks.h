/* The cheapest clock that can time one round trip: the CPU's counter where the kernel trusts it,
 * else nanoseconds. Its rate is measured against the monotonic clock over the test itself. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

struct ticks {
    bool counter;
    uint64_t origin;
    int64_t origin_ns;
};

/* The first call reads sysfs. */
void ticks_start(struct ticks *ticks);

/* The length of a tick, as seen since ticks_start. */
double ticks_ns_per_tick(const struct ticks *ticks);

static inline uint64_t ticks_now(const struct ticks *ticks)
{
#ifdef __x86_64__
    if (__builtin_expect(ticks->counter, true))
        return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    if (__builtin_expect(ticks->counter, true)) {
        uint64_t count;
        /* Without the barrier it can be read long before the completion that it times. */
        __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(count) : : "memory");
        return count;
    }
#else
    (void)ticks;
#endif
    return (uint64_t)clock_now_ns();
}
