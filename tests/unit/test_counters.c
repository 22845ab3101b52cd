#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/text.h"
#include "host/counter_kind.h"
#include "host/foreign_traffic.h"
#include "rdma/counters.h"

static void a_delta_allows_for_wraps_and_resets(void **state)
{
    (void)state;
    struct counter then[] = {{"gone", 1, false},
                             {"plain", 5, false},
                             {"wrapped", UINT32_MAX - 1, false},
                             {"cleared", 900, false},
                             {"full", 255, true}};
    struct counter now[] = {{"plain", 12, false},
                            {"wrapped", 3, false},
                            {"cleared", 4, false},
                            {"full", 255, true},
                            {"new", 9, false}};
    struct counters delta = counters_delta(&(struct counters){then, ARRAY_LENGTH(then)},
                                           &(struct counters){now, ARRAY_LENGTH(now)});
    static const uint64_t expected[] = {7, 5, 4, 0};
    assert_int_equal(delta.count, ARRAY_LENGTH(expected));
    for (size_t i = 0; i < ARRAY_LENGTH(expected); i++) {
        assert_string_equal(delta.items[i].name, now[i].name);
        assert_int_equal(delta.items[i].value, expected[i]);
        assert_int_equal(delta.items[i].saturated, now[i].saturated);
    }
    counters_free(&delta);
}

static void loss_is_told_from_traffic_and_congestion(void **state)
{
    (void)state;
    static const char *const loss[] = {"rcvd_seq_err",     "packet_seq_err",  "out_of_seq_request",
                                       "roce_adp_retrans", "rx_discards_phy", "completer_retry_err",
                                       "symbol_error",     "port_rcv_errors", "rx_crc_errors_phy"};
    static const char *const other[] = {"sent_pkts",      "port_xmit_data", "port_xmit_wait",
                                        "rx_prio3_pause", "np_cnp_sent",    "rx_corrected_bits_phy",
                                        "ack_deferred"};
    for (size_t i = 0; i < ARRAY_LENGTH(loss); i++)
        assert_true(counter_means_errors(loss[i]));
    for (size_t i = 0; i < ARRAY_LENGTH(other); i++)
        assert_false(counter_means_errors(other[i]));
    static const char *const of_vendors[] = {"RTO",
                                             "Nak Sequence Error",
                                             "Rcvd Out of order packets",
                                             "missing_resp",
                                             "rx_drops",
                                             "resp_rx_outof_buf",
                                             "req_tx_retry_excd_err",
                                             "port_rcv_remote_physical_errors"};
    static const char *const damage[] = {"rx_pcs_symbol_err_phy", "rx_fcs_err_frames",
                                         "frames_rx_bad_fcs", "CRC errors"};
    for (size_t i = 0; i < ARRAY_LENGTH(of_vendors); i++)
        assert_int_equal(counter_kind_of(of_vendors[i]), COUNTER_LOSS);
    for (size_t i = 0; i < ARRAY_LENGTH(damage); i++)
        assert_int_equal(counter_kind_of(damage[i]), COUNTER_DAMAGE);
}

static void traffic_is_what_the_port_or_its_netdev_saw_most_of(void **state)
{
    (void)state;
    struct traffic before = {{true, true}, {{40, 40}, {500, 500}}};
    struct traffic after = {{true, true}, {{440, 44}, {0, 9500}}};
    assert_int_equal(counters_traffic_between(&before, &after), 9000);
    before.known[TRAFFIC_OF_NETDEV] = false;
    assert_int_equal(counters_traffic_between(&before, &after), 400);
}

static void traffic_needs_both_of_the_ports_counters(void **state)
{
    (void)state;
    struct counter items[] = {{"port_rcv_data", 5, false}, {"port_xmit_data", 7, false}};
    struct traffic traffic;
    counters_traffic_in(&(struct counters){items, 1}, "", &traffic);
    assert_false(traffic.known[TRAFFIC_OF_PORT]);
    counters_traffic_in(&(struct counters){items, 2}, "", &traffic);
    assert_true(traffic.known[TRAFFIC_OF_PORT]);
    assert_int_equal(traffic.bytes[TRAFFIC_OF_PORT][0], 28);
    assert_int_equal(traffic.bytes[TRAFFIC_OF_PORT][1], 20);
}

static void traffic_is_found_under_each_drivers_names(void **state)
{
    (void)state;
    struct counter drivers[][4] = {
        {{"tx_bytes", 7, false}, {"rx_bytes", 5, false}},
        {{"tx_rdma_ucast_bytes", 7, false}, {"rx_rdma_ucast_bytes", 5, false}},
        {{"ip4OutOctets", 3, false},
         {"ip6OutOctets", 4, false},
         {"ip4InOctets", 5, false},
         {"ip6InOctets", 0, false}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(drivers); i++) {
        struct traffic traffic;
        counters_traffic_in(&(struct counters){drivers[i], 4}, "", &traffic);
        assert_int_equal(traffic.bytes[TRAFFIC_OF_PORT][0], 7);
        assert_int_equal(traffic.bytes[TRAFFIC_OF_PORT][1], 5);
    }
}

/* A 100 Gb/s port that runs this daemon's tests of 2 s, half a second apart, at 80 Gb/s. */
struct scene {
    int64_t update_ms; /* how often its counter is brought up to date */
    int64_t phase_ms;
    int64_t report_ms; /* how often the daemon learns of its own progress */
    double background_bytes_per_ms;
    int64_t job_ms; /* when a job takes half of the port; 0 for never */
};

/* When others' traffic was first seen, or 0. */
static int64_t play(struct scene scene)
{
    struct foreign_traffic *port = calloc(1, sizeof *port);
    struct own_source source;
    struct traffic shown = {.known = {true}};
    double own = 0;
    double others = 0;
    int64_t ms = 0;
    port->negligible_bits_per_s = 1e9;
    foreign_add_source(port, &source);
    while (++ms < 10000 && !port->sightings) {
        int64_t now_ns = (ms + 60000) * NS_PER_MS;
        double job = scene.job_ms && ms >= scene.job_ms ? 5e6 : 0;
        own += ms % 2500 >= 500 ? 1e7 - job : 0;
        others += job + scene.background_bytes_per_ms;
        if (ms % scene.update_ms == scene.phase_ms)
            shown.bytes[TRAFFIC_OF_PORT][0] = (uint64_t)(own + others);
        if (ms % scene.report_ms == 1)
            foreign_bound_source(port, &source, (double[]){1.02 * own, 0}, now_ns,
                                 (double[]){1.02 * own, 0}, now_ns);
        if (ms % 15 == 0)
            foreign_add_reading(port, &shown, now_ns, now_ns);
    }
    ms = port->sightings ? ms : 0;
    free(port);
    return ms;
}

static void stale_counters_and_late_reports_show_no_traffic_that_is_not_there(void **state)
{
    (void)state;
    static const int64_t updates_ms[] = {1, 10, 1000, 2000};
    static const int64_t reports_ms[] = {40, 1000, 5000};
    for (size_t i = 0; i < ARRAY_LENGTH(updates_ms); i++)
        for (size_t j = 0; j < ARRAY_LENGTH(reports_ms); j++)
            for (int64_t phase = 0; phase < updates_ms[i]; phase += 1 + updates_ms[i] / 7)
                assert_int_equal(play((struct scene){updates_ms[i], phase, reports_ms[j], 3e4, 0}),
                                 0);
}

static void a_job_that_takes_the_tests_share_is_seen_as_soon_as_the_counters_allow(void **state)
{
    (void)state;
    for (int64_t job_ms = 6000; job_ms < 7000; job_ms += 37) {
        assert_in_range(play((struct scene){10, 0, 40, 0, job_ms}), job_ms, job_ms + 150);
        assert_in_range(play((struct scene){1000, 300, 40, 0, job_ms}), job_ms, job_ms + 1400);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(traffic_is_what_the_port_or_its_netdev_saw_most_of),
        cmocka_unit_test(traffic_needs_both_of_the_ports_counters),
        cmocka_unit_test(traffic_is_found_under_each_drivers_names),
        cmocka_unit_test(stale_counters_and_late_reports_show_no_traffic_that_is_not_there),
        cmocka_unit_test(a_job_that_takes_the_tests_share_is_seen_as_soon_as_the_counters_allow),
        cmocka_unit_test(a_delta_allows_for_wraps_and_resets),
        cmocka_unit_test(loss_is_told_from_traffic_and_congestion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
