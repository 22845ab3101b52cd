#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "ping/ping.h"

/* Of a whole test of 32 round trips that passed. */
static struct test_summary whole_test(int lost)
{
    struct test_summary summary;
    summary_init(&summary);
    ping_summarize(&summary, &(struct ping_figures){.p50_ns = 1000});
    summary.flows->messages -= lost;
    summary.flows->lost = lost;
    summary.flows->loss_ratio = lost / 32.0;
    return summary;
}

static void both_tries_are_judged_as_one_test(void **state)
{
    (void)state;
    static const struct {
        int lost_trip;
        int lost_in_test;
        enum verdict verdict;
    } cases[] = {
        {1, 0, VERDICT_PASS},
        {33, 0, VERDICT_PASS},
        {8, 1, VERDICT_FAIL},  /* 2 of 40 */
        {33, 1, VERDICT_PASS}, /* 2 of 65 may be chance */
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct test_summary summary = whole_test(cases[i].lost_in_test);
        ping_add_loss(&summary, cases[i].lost_trip, 1);
        assert_float_equal(summary.flows->loss_ratio,
                           (cases[i].lost_in_test + 1.0) / (32 + cases[i].lost_trip), 1e-6);
        assert_int_equal(summary.flows->check.verdict, cases[i].verdict);
        assert_int_equal(summary.verdict, cases[i].verdict);
    }
}

static void a_pause_in_the_whole_test_excuses_the_miss(void **state)
{
    (void)state;
    struct test_summary summary = whole_test(1);
    summary.flows->disturbance.cause = DISTURBANCE_DAEMON_PAUSED;
    ping_add_loss(&summary, 8, 1);
    assert_int_equal(summary.flows->check.verdict, VERDICT_INCONCLUSIVE);
    assert_int_equal(summary.flows->check.excuse, DISTURBANCE_DAEMON_PAUSED);
}

static void the_label_that_lost_a_trip_has_failed(void **state)
{
    (void)state;
    struct test_summary summary = whole_test(4);
    summary.flows->check.verdict = VERDICT_PASS;
    ping_add_loss(&summary, 3 * PING_TRIPS, 4);
    assert_int_equal(summary.flows->failed_labels, 1 << 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_tries_are_judged_as_one_test),
        cmocka_unit_test(a_pause_in_the_whole_test_excuses_the_miss),
        cmocka_unit_test(the_label_that_lost_a_trip_has_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
