#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/text.h"
#include "host/counters.h"
#include "host/foreign_traffic.h"
#include "host/pfc.h"
#include "made_up_counters.h"

#define COUNTER(text, number)                                                                      \
    {                                                                                              \
        .name = {text}, .value = (number)                                                          \
    }
#define STUCK(text, number)                                                                        \
    {                                                                                              \
        .name = {text}, .value = (number), .saturated = true                                       \
    }

static void a_delta_allows_for_wraps_and_resets(void **state)
{
    (void)state;
    struct counter then[] = {COUNTER("gone", 1), COUNTER("plain", 5),
                             COUNTER("wrapped", UINT32_MAX - 1), COUNTER("cleared", 900),
                             STUCK("full", 255)};
    struct counter now[] = {COUNTER("plain", 12), COUNTER("wrapped", 3), COUNTER("cleared", 4),
                            STUCK("full", 255), COUNTER("new", 9)};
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

static void assert_kind(enum counter_kind kind, const char *const *names)
{
    for (; *names; names++)
        if (counter_kind_of(*names) != kind)
            fail_msg("%s is of kind %d, not %d", *names, counter_kind_of(*names), kind);
}

#define ASSERT_KIND(kind, ...) assert_kind(kind, (const char *const[]){__VA_ARGS__, NULL})

/* tests/hosts/test_counters.py has every driver's counters of loss. */
static void names_have_their_meanings(void **state)
{
    (void)state;
    ASSERT_KIND(COUNTER_OTHER, "sent_pkts", "port_xmit_data", "port_xmit_wait", "ack_deferred",
                "rx_corrected_bits_phy", "retrans_bytes", "tx_rdma_retx_bytes",
                "rx_prio3_pause_duration", "rx_prio_pause", "[0]: rx_discards",
                "rx_total_discard_pkts", "rx_discard_bytes_cos0", "");
    ASSERT_KIND(COUNTER_LOSS, "port_rcv_remote_physical_errors", "frames_rx_stomped_crc",
                "rx_discards_phy", "rcvd_seq_err", "rq_num_of_some_new_seq_err");
    ASSERT_KIND(COUNTER_DAMAGE, "symbol_error", "port_rcv_errors", "rx_crc_errors_phy",
                "rx_pcs_symbol_err_phy", "rx_fcs_err_frames", "frames_rx_bad_fcs", "CRC errors",
                "rx_crc_errors.nic", "rx_fcs_errors");
    ASSERT_KIND(COUNTER_FLAP, "link_downed", "link_down_events_phy", "carrier_down_count");
    ASSERT_KIND(COUNTER_ECN, "np_ecn_marked_roce_packets", "rx_ecn_marked_pkts", "RxECNMrkd",
                "rx_rdma_ecn_pkts");
    ASSERT_KIND(COUNTER_CNP_SENT, "np_cnp_sent", "tx_cnp_pkts", "cnpSent", "tx_rdma_cnp_pkts");
    ASSERT_KIND(COUNTER_CNP_RECEIVED, "rp_cnp_handled", "rx_cnp_pkts", "cnpHandled",
                "rx_rdma_cnp_pkts");
    ASSERT_KIND(COUNTER_PAUSE_SENT, "tx_prio3_pause", "tx_pfc_frames", "tx_priority_3_xoff.nic",
                "frames_tx_pripause", "tx_ppp3_frames");
    ASSERT_KIND(COUNTER_PAUSE_RECEIVED, "rx_prio3_pause", "rx_pfc_frames", "rx_priority_3_xoff.nic",
                "frames_rx_pripause", "rx_ppp3_frames");
}

static void an_interfaces_own_bytes_and_drops_are_not_taken_for_the_ports(void **state)
{
    (void)state;
    assert_false(counter_is_wanted_statistic("tx_bytes"));
    assert_false(counter_is_wanted_statistic("rx_out_of_buffer"));
    assert_true(counter_is_wanted_statistic("tx_vport_rdma_unicast_bytes"));
    assert_true(counter_is_wanted_statistic("rx_pfc_frames"));
}

static struct common_counters common_of(const char *text)
{
    json_t *json = json_loads(text, 0, NULL);
    assert_non_null(json);
    struct common_counters common = made_up_common_counters(json);
    json_decref(json);
    return common;
}

static void common_counters_add_up_and_claim_nothing_that_was_not_counted(void **state)
{
    (void)state;
    struct common_counters common =
        common_of("{\"packet_seq_err\": 2, \"out_of_sequence\": 3, \"link_downed\": 1, "
                  "\"carrier_down_count\": 1, \"symbol_error\": null, \"port_rcv_errors\": 0, "
                  "\"port_xmit_data\": 4294967295, \"port_rcv_data\": 1}");
    assert_int_equal(common.counts[COUNTER_LOSS], 5);
    assert_int_equal(common.counts[COUNTER_FLAP], 1);
    assert_true(isnan(common.counts[COUNTER_DAMAGE]) && isnan(common.counts[COUNTER_ECN]));
    assert_true(isnan(common.bytes[0]) && isnan(common.bytes[1]));
    common = common_of("{\"symbol_error\": null, \"port_rcv_errors\": 4}");
    assert_int_equal(common.counts[COUNTER_DAMAGE], 4);
}

static bool misses(struct pfc_settings settings, uint8_t traffic_class, int service_level)
{
    char words[256];
    return pfc_misses(&settings, traffic_class, service_level, words, sizeof words);
}

static void a_class_misses_pfc_only_when_no_driver_would_give_it_that_priority(void **state)
{
    (void)state;
    struct pfc_settings by_dscp = {.lossless = 1 << 3, .of_dscp = {[26] = 1 << 3, [27] = 1 << 1}};
    assert_true(misses(by_dscp, 0, 0) && misses(by_dscp, 0, 3) && misses(by_dscp, 108, 0));
    assert_false(misses(by_dscp, 104, 0) || misses(by_dscp, 106, 0) || misses(by_dscp, 96, 0));
    by_dscp.of_roce = 1 << 3;
    assert_true(!misses(by_dscp, 0, 0) && misses(by_dscp, 40, 0));

    struct pfc_settings by_vlan = {.lossless = 1 << 3};
    assert_true(misses(by_vlan, 0, 0) && misses(by_vlan, 106, 0));
    assert_false(misses(by_vlan, 0, 3));
    assert_false(misses((struct pfc_settings){.lossless = 1 << 4}, 24, 0));
    assert_false(misses((struct pfc_settings){.lossless = 1}, 0, 0));
    assert_false(misses((struct pfc_settings){0}, 106, 0));
}

static void traffic_is_what_the_port_or_its_netdev_saw_most_of(void **state)
{
    (void)state;
    struct traffic before = {{true, true}, {{40, 40}, {500, 500}}};
    struct traffic after = {{true, true}, {{440, 44}, {0, 9500}}};
    assert_int_equal(port_traffic_between(&before, &after), 9000);
    before.known[TRAFFIC_OF_NETDEV] = false;
    assert_int_equal(port_traffic_between(&before, &after), 400);
}

static void bytes_need_a_working_counter_for_each_direction(void **state)
{
    (void)state;
    struct counter items[] = {COUNTER("port_rcv_data", 5), COUNTER("port_xmit_data", 7)};
    uint64_t bytes[2];
    assert_null(counters_find_bytes(&(struct counters){items, 1}, bytes));
    assert_non_null(counters_find_bytes(&(struct counters){items, 2}, bytes));
    assert_int_equal(bytes[0], 28);
    assert_int_equal(bytes[1], 20);
    items[1].saturated = counter_is_saturated("port_xmit_data", UINT32_MAX);
    assert_null(counters_find_bytes(&(struct counters){items, 2}, bytes));
}

static void bytes_are_found_under_each_drivers_names(void **state)
{
    (void)state;
    struct counter drivers[][4] = {
        {COUNTER("tx_bytes", 7), COUNTER("rx_bytes", 5)},
        {COUNTER("rdma_tx_bytes", 7), COUNTER("rdma_rx_bytes", 5)},
        {COUNTER("tx_rdma_ucast_bytes", 7), COUNTER("rx_rdma_ucast_bytes", 5)},
        {COUNTER("ip4OutOctets", 3), COUNTER("ip6OutOctets", 4), COUNTER("ip4InOctets", 5),
         COUNTER("ip6InOctets", 0)},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(drivers); i++) {
        uint64_t bytes[2];
        assert_non_null(counters_find_bytes(&(struct counters){drivers[i], 4}, bytes));
        assert_int_equal(bytes[0], 7);
        assert_int_equal(bytes[1], 5);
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

/* Readings at 0 and at `last_ms`, of which the second shows `last_bytes`. */
static bool was_negligible(int64_t last_ms, uint64_t last_bytes, double own_bytes)
{
    struct foreign_traffic *port = calloc(1, sizeof *port);
    struct own_source source;
    struct traffic shown = {.known = {true}, .bytes = {{0, 1000}}};
    const int64_t start_ns = 60 * NS_PER_S;
    int64_t last_ns = start_ns + last_ms * NS_PER_MS;
    port->negligible_bits_per_s = 8e6;
    foreign_add_source(port, &source);
    foreign_add_reading(port, &shown, start_ns, start_ns);
    assert_false(foreign_was_negligible(port, 10 * NS_PER_MS));
    foreign_bound_source(port, &source, (double[]){0, own_bytes}, OWN_FOR_GOOD, (double[]){0, 0},
                         start_ns);
    shown.bytes[TRAFFIC_OF_PORT][1] = last_bytes;
    foreign_add_reading(port, &shown, last_ns, last_ns);
    bool negligible = foreign_was_negligible(port, 10 * NS_PER_MS);
    free(port);
    return negligible;
}

static void earlier_readings_prove_a_port_idle_only_if_no_job_can_hide_in_them(void **state)
{
    (void)state;
    assert_true(was_negligible(10, 1000, 0));
    assert_true(was_negligible(3600000, 11000, 0));
    assert_false(was_negligible(9, 1000, 0));        /* it may be the same cached value */
    assert_false(was_negligible(3600000, 11001, 0)); /* a job may have just begun */
    assert_false(was_negligible(10, 11001, 1e9));    /* within the daemon's own allowance */
    assert_false(was_negligible(10, 999, 0));        /* the counter was reset */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(traffic_is_what_the_port_or_its_netdev_saw_most_of),
        cmocka_unit_test(bytes_need_a_working_counter_for_each_direction),
        cmocka_unit_test(bytes_are_found_under_each_drivers_names),
        cmocka_unit_test(stale_counters_and_late_reports_show_no_traffic_that_is_not_there),
        cmocka_unit_test(a_job_that_takes_the_tests_share_is_seen_as_soon_as_the_counters_allow),
        cmocka_unit_test(earlier_readings_prove_a_port_idle_only_if_no_job_can_hide_in_them),
        cmocka_unit_test(a_delta_allows_for_wraps_and_resets),
        cmocka_unit_test(names_have_their_meanings),
        cmocka_unit_test(an_interfaces_own_bytes_and_drops_are_not_taken_for_the_ports),
        cmocka_unit_test(common_counters_add_up_and_claim_nothing_that_was_not_counted),
        cmocka_unit_test(a_class_misses_pfc_only_when_no_driver_would_give_it_that_priority),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
