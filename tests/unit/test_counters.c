#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/text.h"
#include "host/counter_kind.h"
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
}

static void traffic_is_what_the_port_or_its_netdev_saw_most_of(void **state)
{
    (void)state;
    struct traffic before = {.port_words = {10, 10}, .netdev_bytes = {500, 500}};
    struct traffic after = {.port_words = {110, 11}, .netdev_bytes = {0, 9500}};
    double bytes[2];
    counters_traffic_between(&before, &after, bytes);
    assert_int_equal(bytes[0], 400);
    assert_int_equal(bytes[1], 9000);
}

static void traffic_needs_both_of_the_ports_counters(void **state)
{
    (void)state;
    struct counter items[] = {{"port_rcv_data", 5, false}, {"port_xmit_data", 7, false}};
    struct traffic traffic;
    assert_false(counters_traffic_in(&(struct counters){items, 1}, "", &traffic));
    assert_true(counters_traffic_in(&(struct counters){items, 2}, "", &traffic));
    assert_int_equal(traffic.port_words[0], 7);
    assert_int_equal(traffic.port_words[1], 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(traffic_is_what_the_port_or_its_netdev_saw_most_of),
        cmocka_unit_test(traffic_needs_both_of_the_ports_counters),
        cmocka_unit_test(a_delta_allows_for_wraps_and_resets),
        cmocka_unit_test(loss_is_told_from_traffic_and_congestion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
