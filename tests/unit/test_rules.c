/* The default rules, what excuses a miss, and a summary's way between daemons. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/clock.h"
#include "engine/worst_second.h"
#include "result/checks.h"
#include "result/rules.h"
#include "result/summary.h"

#define LINK 400e9

static struct request request;
static struct run_figures run;
static struct measurement measurement;

/* A forward test on a fast link, whose queue holds far less than a time slice. */
static void begin(const char *fields, double bits_per_s)
{
    struct problem problem;
    json_t *body = json_loads(fields, 0, NULL);
    json_object_set_new(body, "peer", json_string("b"));
    json_object_set_new(body, "direction", json_string("forward"));
    assert_true(request_parse(body, NULL, &request, &problem));
    json_decref(body);
    run = (struct run_figures){.size = request.size_bytes.items[0],
                               .flows = {FLOW_UNMEASURED, FLOW_UNMEASURED}};
    run.flows[0].bits_per_s = bits_per_s;
    run.flows[0].window_s = 2;
    run.flows[0].round = 4;
    run.flows[0].in_flight_bytes = 8 << 20;
    measurement = (struct measurement){.request = &request,
                                       .asked = &request,
                                       .runs = &run,
                                       .run_count = 1,
                                       .link_bits_per_s = LINK,
                                       .usable_bits_per_s = LINK,
                                       .round_trip_ns = 5000};
}

static struct test_summary judge(void)
{
    struct test_summary summary;
    struct test_result result;
    assert_true(result_init(&result, "id", &request, NULL, "a"));
    result.measurement = measurement;
    checks_apply(&result);
    result_end(&result, &(struct fault){0});
    summary_from_result(&summary, &result);
    result.measurement.runs = NULL;
    result_clear(&result);
    return summary;
}

static void assert_judged(enum verdict verdict, const char *code)
{
    struct test_summary summary = judge();
    assert_string_equal(summary_code(&summary), code);
    assert_int_equal(summary.verdict, verdict);
}

static void chance_explains_few_losses(void **state)
{
    (void)state;
    assert_true(rules_losses_by_chance(32) == 1);
    assert_true(rules_losses_by_chance(1000) == 5);
    assert_in_range(rules_losses_by_chance(499000), 560, 575);
    assert_in_range(rules_losses_by_chance(501000), 565, 580);
}

static void a_delay_excuses_only_as_much_as_it_took(void **state)
{
    (void)state;
    begin("{}", 0.5 * LINK);
    assert_judged(VERDICT_PASS, "");
    begin("{}", 0.3 * LINK);
    assert_judged(VERDICT_FAIL, "expectation_missed");
    run.hosts[ROLE_REMOTE].delays.waited_ns = 700 * NS_PER_MS;
    assert_judged(VERDICT_FAIL, "expectation_missed");
    run.hosts[ROLE_REMOTE].delays.waited_ns = 900 * NS_PER_MS;
    assert_judged(VERDICT_INCONCLUSIVE, "cpu_busy");
    run.hosts[ROLE_REMOTE].throttled_ns = 800 * NS_PER_MS;
    assert_judged(VERDICT_INCONCLUSIVE, "cpu_throttled");
}

static void others_traffic_excuses_only_its_own_share(void **state)
{
    (void)state;
    begin("{}", 0.3 * LINK);
    measurement.foreign_bits_per_s[ROLE_LOCAL] = 0.1 * LINK;
    assert_judged(VERDICT_FAIL, "expectation_missed");
    measurement.foreign_bits_per_s[ROLE_LOCAL] = 0.25 * LINK;
    assert_judged(VERDICT_INCONCLUSIVE, "foreign_traffic");
}

static void a_busy_worker_excuses_no_floor_above_the_link(void **state)
{
    (void)state;
    begin("{}", 0.1 * LINK);
    run.hosts[ROLE_LOCAL].cpu_bound = true;
    assert_judged(VERDICT_INCONCLUSIVE, "cpu_bound");
    request.expect.directions[0].min_bits_per_s = 2 * LINK;
    assert_judged(VERDICT_FAIL, "expectation_missed");
}

static void a_long_path_excuses_a_full_window(void **state)
{
    (void)state;
    begin("{}", (8 << 20) * 8 / 1e-3);
    measurement.round_trip_ns = 1e6;
    assert_judged(VERDICT_INCONCLUSIVE, "long_round_trip");
    run.flows[0].bits_per_s /= 2;
    assert_judged(VERDICT_FAIL, "expectation_missed");
}

static void waiting_excuses_a_slow_tail_but_not_a_slow_path(void **state)
{
    (void)state;
    begin("{\"kind\": \"latency\", \"expect\": {\"max_p99_ns\": 10000}}", NAN);
    run.flows[0].latency = (struct latency_figures){1000, 2, 2000, 3000, 4000, 510000};
    assert_judged(VERDICT_FAIL, "expectation_missed");
    run.hosts[ROLE_LOCAL].delays.waited_ns = 11 * NS_PER_MS;
    assert_judged(VERDICT_INCONCLUSIVE, "cpu_busy");
    run.flows[0].latency.p50_ns = 500000;
    assert_judged(VERDICT_FAIL, "expectation_missed");
    run.hosts[ROLE_LOCAL].delays.waited_ns = NS_PER_S;
    run.flows[0].latency.min_ns = 11000;
    assert_judged(VERDICT_FAIL, "expectation_missed");
}

static void labels_are_compared_once_the_best_have_sent_enough(void **state)
{
    (void)state;
    begin("{\"flow_label\": [5, 6, 7, 8]}", LINK);
    memcpy(run.flows[0].label_messages, (float[]){31, 0, 30, 7}, 4 * sizeof(float));
    run.flows[0].settings.depth = 15; /* so the second has missed its turn */
    assert_judged(VERDICT_FAIL, "expectation_missed");
    run.flows[0].settings.depth = 16;
    assert_judged(VERDICT_PASS, "");
    run.flows[0].label_messages[0] = 32;
    assert_judged(VERDICT_FAIL, "expectation_missed");
    assert_non_null(strstr(judge().detail, "flow labels 6, 8,"));
}

static void the_worst_second_slides(void **state)
{
    (void)state;
    struct worst_second worst;
    worst_second_reset(&worst, 1);
    worst_second_begin(&worst);
    for (int64_t ms = 0; ms < 900; ms++)
        worst_second_add(&worst, 10, ms * NS_PER_MS);
    assert_true(isnan(worst_second_rate(&worst)));
    for (int64_t ms = 900; ms < 25000; ms++)
        worst_second_add(&worst, ms > 7500 && ms <= 8500 ? 1 : 10, ms * NS_PER_MS);
    worst_second_end(&worst);
    worst_second_add(&worst, 0, 30 * NS_PER_S);
    assert_float_equal(worst_second_rate(&worst), 1000, 1);
}

static void a_summary_crosses_to_another_daemon_whole(void **state)
{
    (void)state;
    begin("{}", 0.3 * LINK);
    run.hosts[ROLE_REMOTE].delays.waited_ns = NS_PER_S;
    struct test_summary sent = judge();
    struct test_summary received;
    sent.flows[1].lost = 0;
    sent.ends[1].rises[COUNTER_DAMAGE] = (struct summary_rise){"symbol_error", 12};
    json_t *json = codec_write(summary_members, &sent);
    summary_from_json(&received, json);
    json_decref(json);
    assert_int_equal(received.verdict, VERDICT_INCONCLUSIVE);
    assert_string_equal(received.detail, sent.detail);
    assert_int_equal(received.flows[0].check.excuse, DISTURBANCE_CPU_BUSY);
    assert_int_equal(received.flows[0].disturbance.side, FAULT_SIDE_REMOTE);
    assert_true(received.flows[0].disturbance.ratio == 0.5 && received.flows[0].check.by_default);
    assert_true(isnan(received.flows[0].lost) && received.flows[1].lost == 0);
    assert_string_equal(received.ends[1].rises[COUNTER_DAMAGE].counter, "symbol_error");

    sent.verdict = VERDICT_PASS;
    json = codec_write(summary_members, &sent);
    summary_from_json(&received, json);
    json_decref(json);
    assert_int_equal(received.verdict, VERDICT_PASS);
    summary_from_json(&received, NULL);
    assert_int_equal(received.verdict, VERDICT_INCONCLUSIVE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chance_explains_few_losses),
        cmocka_unit_test(a_delay_excuses_only_as_much_as_it_took),
        cmocka_unit_test(others_traffic_excuses_only_its_own_share),
        cmocka_unit_test(a_busy_worker_excuses_no_floor_above_the_link),
        cmocka_unit_test(a_long_path_excuses_a_full_window),
        cmocka_unit_test(waiting_excuses_a_slow_tail_but_not_a_slow_path),
        cmocka_unit_test(labels_are_compared_once_the_best_have_sent_enough),
        cmocka_unit_test(the_worst_second_slides),
        cmocka_unit_test(a_summary_crosses_to_another_daemon_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
