#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "engine/ticks.h"

#define SPAN_NS (20 * NS_PER_MS)

static void spin(void)
{
    for (int64_t until_ns = clock_now_ns() + SPAN_NS; clock_now_ns() < until_ns;)
        continue;
}

/* The bounds are read around the ticks, so they hold however the thread is scheduled. */
static void ticks_measure_what_the_monotonic_clock_does(void **state)
{
    (void)state;
    struct ticks ticks;
    ticks_start(&ticks);
    int64_t before_ns = clock_now_ns();
    uint64_t first = ticks_now(&ticks);
    spin();
    uint64_t last = ticks_now(&ticks);
    double longest_ns = (double)(clock_now_ns() - before_ns);
    double measured_ns = (double)(last - first) * ticks_ns_per_tick(&ticks);
    assert_in_range((uint64_t)measured_ns, SPAN_NS * 99 / 100, (uint64_t)(longest_ns * 1.01));
#ifdef __aarch64__
    assert_true(ticks.counter);
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ticks_measure_what_the_monotonic_clock_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
