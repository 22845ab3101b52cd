/* Defaults that fit the link, and the rules of fabrics that the lab does not have. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "test/tuning.h"

static struct request parse(const char *text)
{
    struct request request;
    struct problem problem;
    json_t *body = json_loads(text, 0, NULL);
    json_object_set_new(body, "peer", json_string("node2"));
    assert_true(request_parse(body, NULL, &request, &problem));
    json_decref(body);
    return request;
}

static struct fault fit_path(struct request *request, enum fabric fabric)
{
    struct fault fault = {0};
    const struct path path = {.ends = {{.device = "a", .fabric = fabric, .mtu = 4096},
                                       {.device = "b", .fabric = fabric, .mtu = 1024}},
                              .partition = -1};
    tuning_fit_path(request, &path, &fault);
    return fault;
}

static struct request fit_link(const char *text, double bits_per_s, struct tuning *tuning)
{
    struct open_port nic = {.device = {.max_qp = 1000, .max_qp_wr = 16384, .max_cqe = 1 << 20},
                            .max_message_bytes = 1 << 30};
    struct request request = parse(text);
    struct fault fault = fit_path(&request, FABRIC_ROCE);
    struct device_limits limits = tuning_device_limits(&nic);
    *tuning = (struct tuning){.round_trip_ns = 5000, .bytes_per_s = {1e11, bits_per_s / 8}};
    assert_true(
        tuning_fit_link(&request, (struct device_limits[]){limits, limits}, tuning, &fault));
    return request;
}

static void timeouts_follow_the_slower_direction(void **state)
{
    (void)state;
    struct tuning tuning;
    struct request fast = fit_link("{}", 800e9, &tuning);
    assert_int_equal(fast.ack_timeout_exponent, 14);
    assert_true(fast.stall_timeout_s == 5);
    assert_int_equal(tuning.depth, 128);

    /* Two messages of 64 KiB queue for a second at 1 Mbit/s; one of 8 MiB takes 67. */
    struct request slow = fit_link("{}", 1e6, &tuning);
    assert_true(ldexp(4.096e-6, (int)slow.ack_timeout_exponent) > 2);
    assert_true(fit_link("{\"size_bytes\": \"8M\"}", 1e6, &tuning).stall_timeout_s > 68);
}

static uint64_t warmup_messages(const char *body, double bits_per_s)
{
    struct tuning tuning;
    struct request request = fit_link(body, bits_per_s, &tuning);
    return tuning_warmup_messages(&request, &tuning, request.size_bytes.items[0]);
}

static void only_a_default_warm_up_that_would_end_sooner_is_counted(void **state)
{
    (void)state;
#define SMALL(fields) "{\"size_bytes\": 64, " fields "}"
    assert_int_equal(warmup_messages(SMALL("\"iterations\": 5"), 100e9), 1024);
    assert_int_equal(warmup_messages(SMALL("\"iterations\": 500"), 100e9), 5000);
    assert_int_equal(warmup_messages(SMALL("\"iterations\": 5, \"depth\": 2048"), 100e9), 2048);
    assert_int_equal(warmup_messages(SMALL("\"iterations\": 5"), 1e9), 0);
    assert_int_equal(warmup_messages("{\"iterations\": 5}", 100e9), 0);
    static const char *const timed[] = {
        SMALL("\"iterations\": 50000"),
        SMALL("\"iterations\": 5, \"depth\": 1"),
        SMALL("\"iterations\": 5, \"qps\": 64"),
        SMALL("\"iterations\": 5, \"warmup_s\": 0.005"),
        SMALL("\"iterations\": 5, \"kind\": \"latency\""),
        SMALL("\"iterations\": 5, \"rate_limit_bits_per_s\": 1e6"),
    };
    for (size_t i = 0; i < ARRAY_LENGTH(timed); i++)
        assert_int_equal(warmup_messages(timed[i], 100e9), 0);
}

static void iwarp_connects_through_the_manager_and_pings_over_rc(void **state)
{
    (void)state;
    struct request ping = parse("{\"kind\": \"ping\"}");
    assert_int_equal(fit_path(&ping, FABRIC_IWARP).code, FAULT_NONE);
    assert_int_equal(ping.transport, TRANSPORT_RC);
    assert_int_equal(ping.connect, CONNECT_CM);
}

static void iwarp_refuses_what_it_lacks(void **state)
{
    (void)state;
    static const char *const bodies[] = {
        "{\"connect\": \"direct\"}",
        "{\"transport\": \"ud\", \"verb\": \"send\"}",
        "{\"verb\": \"write_imm\"}",
        "{\"verify\": true}",
    };
    for (size_t i = 0; i < sizeof bodies / sizeof *bodies; i++) {
        struct request request = parse(bodies[i]);
        struct fault fault = fit_path(&request, FABRIC_IWARP);
        assert_int_equal(fault.code, FAULT_UNSUPPORTED);
        assert_non_null(strstr(fault.detail, "iWARP"));
    }
}

static void default_datagrams_are_cut_to_the_smaller_mtu(void **state)
{
    (void)state;
    struct request all =
        parse("{\"transport\": \"ud\", \"verb\": \"send\", \"size_bytes\": \"all\"}");
    assert_int_equal(fit_path(&all, FABRIC_INFINIBAND).code, FAULT_NONE);
    assert_int_equal(all.size_bytes.items[all.size_bytes.count - 1], 1024);

    struct request larger = parse("{\"mtu\": 2048}");
    struct fault fault = fit_path(&larger, FABRIC_INFINIBAND);
    assert_int_equal(fault.code, FAULT_UNSUPPORTED);
    assert_int_equal(fault.side, FAULT_SIDE_REMOTE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timeouts_follow_the_slower_direction),
        cmocka_unit_test(only_a_default_warm_up_that_would_end_sooner_is_counted),
        cmocka_unit_test(iwarp_connects_through_the_manager_and_pings_over_rc),
        cmocka_unit_test(iwarp_refuses_what_it_lacks),
        cmocka_unit_test(default_datagrams_are_cut_to_the_smaller_mtu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
