#include "engine/ticks.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define CLOCK_SOURCES "/sys/devices/system/clocksource/clocksource0/available_clocksource"

static bool counter_usable;

/* The kernel withdraws the counter from its clock sources when CPUs disagree on it. */
static void detect_counter(void)
{
#ifdef __x86_64__
    const unsigned power_leaf = 0x80000007;
    const unsigned invariant_bit = 1U << 8;
    unsigned unused;
    unsigned features = 0;
    if (!__get_cpuid(power_leaf, &unused, &unused, &unused, &features) ||
        !(features & invariant_bit))
        return;
    char sources[256];
    FILE *file = fopen(CLOCK_SOURCES, "re");
    if (!file)
        return;
    counter_usable = fgets(sources, sizeof sources, file) && strstr(sources, "tsc ");
    (void)fclose(file);
#elif defined(__aarch64__)
    /* All CPUs share it, and where it has an erratum the kernel traps the read and corrects it. */
    counter_usable = true;
#endif
}

/* Both clocks at one moment: the tightest of a few tries, in case the thread is preempted. */
static struct ticks read_both(bool counter)
{
    struct ticks best = {.counter = counter};
    uint64_t tightest = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t before = ticks_now(&best);
        int64_t now_ns = clock_now_ns();
        uint64_t gap = ticks_now(&best) - before;
        if (gap < tightest) {
            tightest = gap;
            best.origin = before + gap / 2;
            best.origin_ns = now_ns;
        }
    }
    return best;
}

void ticks_start(struct ticks *ticks)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, detect_counter);
    *ticks = read_both(counter_usable);
}

double ticks_ns_per_tick(const struct ticks *ticks)
{
    if (!ticks->counter)
        return 1;
    struct ticks now;
    do /* a slow counter, as on some arm64, may not have moved yet */
        now = read_both(true);
    while (now.origin == ticks->origin);
    return (double)(now.origin_ns - ticks->origin_ns) / (double)(now.origin - ticks->origin);
}
