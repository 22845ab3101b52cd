#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/nearest.h"
#include "base/text.h"
#include "base/units.h"

static void quantities_are_read_as_typed(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        enum unit unit;
        double value;
    } cases[] = {
        {" 12\r\n", UNIT_COUNT, 12},
        {"1e6", UNIT_COUNT, 1e6},
        {"0x8001", UNIT_COUNT, 0x8001},
        {"010", UNIT_COUNT, 10},
        {"+.5", UNIT_RATIO, 0.5},
        {"90 %", UNIT_RATIO, 0.9},
        {"64k", UNIT_BYTES, 65536},
        {"64 KiB", UNIT_BYTES, 65536},
        {"1.5M", UNIT_BYTES, 1572864},
        {"8 bytes", UNIT_BYTES, 8},
        {"1\xc2\xa0gib", UNIT_BYTES, 0x1p30},
        {"100 Gb/s", UNIT_BITS_PER_S, 1e11},
        {"100g", UNIT_BITS_PER_S, 1e11},
        {"100Gbps", UNIT_BITS_PER_S, 1e11},
        {"16mbit", UNIT_BITS_PER_S, 16e6},
        {"100 GBIT/S", UNIT_BITS_PER_S, 1e11},
        {"12.5 GB/s", UNIT_BITS_PER_S, 1e11},
        {"1 MiB/s", UNIT_BITS_PER_S, 0x1p23},
        {"1 MB/sec", UNIT_BITS_PER_S, 8e6},
        {"500ms", UNIT_SECONDS, 0.5},
        {"2 MIN", UNIT_SECONDS, 120},
        {"2m", UNIT_SECONDS, 120},
        {"30d", UNIT_SECONDS, 2592000},
        {"5us", UNIT_NS, 5000},
        {"5\xc2\xb5s", UNIT_NS, 5000},
        {"7", UNIT_NS, 7},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char why[UNITS_WHY_BYTES] = "";
        double value = 0;
        if (!units_parse(cases[i].text, cases[i].unit, &value, why) || value != cases[i].value)
            fail_msg("%s gave %g: %s", cases[i].text, value, why);
    }
}

static void bad_or_ambiguous_text_says_why(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        enum unit unit;
        const char *why;
    } cases[] = {
        {"64kB", UNIT_BYTES, "64000 or 65536"},
        {"1k", UNIT_COUNT, "1000 or 1024"},
        {"1GBPS", UNIT_BITS_PER_S, "1000000000 or 8000000000"},
        {"1 GB", UNIT_BITS_PER_S, "1000000000 or 8000000000"},
        {"5m", UNIT_NS, "ms or min"},
        {"6M", UNIT_SECONDS, "minutes or months"},
        {"1,5", UNIT_SECONDS, "decimal point"},
        {"", UNIT_COUNT, "not a number"},
        {"nan", UNIT_COUNT, "not a number"},
        {"inf", UNIT_SECONDS, "not a number"},
        {"1e999", UNIT_COUNT, "finite"},
        {"1e308T", UNIT_BYTES, "finite"},
        {"0x1p4", UNIT_COUNT, "not a number"},
        {"1 000", UNIT_COUNT, "plain number"},
        {"2s", UNIT_BYTES, "a size"},
        {"64k", UNIT_SECONDS, "a time"},
        {"1Gx", UNIT_BITS_PER_S, "a rate"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char why[UNITS_WHY_BYTES] = "";
        double value = 0;
        if (units_parse(cases[i].text, cases[i].unit, &value, why) || !strstr(why, cases[i].why))
            fail_msg("%s gave %g: %s", cases[i].text, value, why);
    }
}

static void integers_are_whole_and_in_range(void **state)
{
    (void)state;
    char why[UNITS_WHY_BYTES];
    int64_t value = 0;
    assert_true(units_parse_integer("4G", UNIT_BYTES, 0, INT64_MAX, &value, why));
    assert_int_equal(value, INT64_C(1) << 32);
    assert_false(units_parse_integer("1.5", UNIT_COUNT, 0, 9, &value, why));
    assert_false(units_parse_integer("10", UNIT_COUNT, 0, 9, &value, why));
    assert_false(
        units_parse_integer("9223372036854775808", UNIT_COUNT, INT64_MIN, INT64_MAX, &value, why));
}

static void times_honour_their_zone(void **state)
{
    (void)state;
    static const char *const same[] = {"2026-01-01", "2026-01-01T00:00:00Z",
                                       "2026-01-01t01:30:00+01:30", "2026-01-01T01:30:00 01:30",
                                       "2025-12-31 19:00:00.000999-05:00"};
    static const char *const bad[] = {"2026-02-30", "26-01-01", "2026-01-01T00:00:00",
                                      "2026-01-01x"};
    int64_t ms = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(same); i++) {
        assert_true(units_parse_time(same[i], &ms));
        assert_int_equal(ms, INT64_C(1767225600000));
    }
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        assert_false(units_parse_time(bad[i], &ms));
}

static void figures_are_readable(void **state)
{
    (void)state;
    char text[UNITS_TEXT_BYTES];
    assert_string_equal(units_format(65536, UNIT_BYTES, text), "64 KiB");
    assert_string_equal(units_format(15776000, UNIT_BITS_PER_S, text), "15.78 Mbit/s");
    assert_string_equal(units_format(999999, UNIT_BITS_PER_S, text), "1 Mbit/s");
    assert_string_equal(units_format(1250, UNIT_NS, text), "1.25 us");
    assert_string_equal(units_format(0, UNIT_SECONDS, text), "0 s");
    assert_string_equal(units_format(0.9, UNIT_RATIO, text), "90%");
}

static void what_is_printed_reads_back(void **state)
{
    (void)state;
    unsigned short seed[3] = {1, 2, 3};
    for (int i = 0; i < 5000; i++) {
        enum unit unit = (enum unit)(UNIT_RATIO + nrand48(seed) % 5);
        double value = pow(10, erand48(seed) * 15 - 3);
        char text[CLOCK_TEXT_BYTES];
        char why[UNITS_WHY_BYTES] = "";
        double read = 0;
        if (!units_parse(units_format(value, unit, text), unit, &read, why) ||
            fabs(read / value - 1) > 1e-3)
            fail_msg("%g became %s and then %g: %s", value, text, read, why);

        int64_t wall_ms = (int64_t)(erand48(seed) * 4e12);
        int64_t read_ms = 0;
        clock_format(wall_ms, text);
        assert_true(units_parse_time(text, &read_ms));
        assert_int_equal(read_ms, wall_ms);
    }
}

static void any_text_gives_a_finite_value_or_a_reason(void **state)
{
    (void)state;
    static const char alphabet[] = "00119.eE+-x kKMGibBts/%,\xc2\xa0";
    unsigned short seed[3] = {4, 5, 6};
    for (int i = 0; i < 50000; i++) {
        char text[80] = "";
        size_t length = (size_t)nrand48(seed) % (i % 50 ? 7 : sizeof text);
        for (size_t c = 0; c < length; c++)
            text[c] = alphabet[(size_t)nrand48(seed) % (sizeof alphabet - 1)];
        char why[UNITS_WHY_BYTES] = "";
        double value = NAN;
        bool read = units_parse(text, (enum unit)(i % 6), &value, why);
        assert_true(read ? isfinite(value) : isnan(value) && why[0]);
    }
}

static void the_nearest_name_is_a_likely_one(void **state)
{
    (void)state;
    static const char *const names[] = {"peer",       "qps",       "depth",           "rx_depth",
                                        "size_bytes", "timeout_s", "stall_timeout_s", "iterations",
                                        NULL};
    static const char *const cases[][2] = {
        {"Peer", "peer"},
        {"qp", "qps"},
        {"detph", "depth"},
        {"size", "size_bytes"},
        {"timeout", "timeout_s"},
        {"rx-depth", "rx_depth"},
        {"itertaoins", "iterations"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_string_equal(nearest_name(cases[i][0], names), cases[i][1]);
    assert_null(nearest_name("banana", names));
    assert_null(nearest_name("", names));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_are_read_as_typed),
        cmocka_unit_test(bad_or_ambiguous_text_says_why),
        cmocka_unit_test(integers_are_whole_and_in_range),
        cmocka_unit_test(times_honour_their_zone),
        cmocka_unit_test(figures_are_readable),
        cmocka_unit_test(what_is_printed_reads_back),
        cmocka_unit_test(any_text_gives_a_finite_value_or_a_reason),
        cmocka_unit_test(the_nearest_name_is_a_likely_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
