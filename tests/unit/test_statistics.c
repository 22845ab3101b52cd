/* The latency histogram, the interval series, the peak and the payload pattern. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "engine/histogram.h"
#include "engine/payload.h"
#include "engine/peak.h"
#include "test/interval_series.h"

enum {
    SAMPLES = 20000,
};

static int compare_samples(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void assert_near(double value, double expected, double share)
{
    if (fabs(value - expected) > share * expected)
        fail_msg("%g is not within %g of %g", value, share, expected);
}

static void percentiles_are_within_half_a_percent_at_every_scale(void **state)
{
    (void)state;
    static uint64_t samples[SAMPLES];
    static struct histogram halves[2];
    static struct histogram whole;
    unsigned short seed[3] = {1, 2, 3};
    for (int octaves = 2; octaves < 44; octaves += 3) {
        double sum = 0;
        double squares = 0;
        histogram_clear(&halves[0]);
        histogram_clear(&halves[1]);
        histogram_clear(&whole);
        for (int i = 0; i < SAMPLES; i++) {
            samples[i] = (uint64_t)exp2(erand48(seed) * octaves);
            histogram_add(&halves[i % 2], samples[i]);
            sum += (double)samples[i];
            squares += (double)samples[i] * (double)samples[i];
        }
        histogram_merge(&whole, &halves[0]);
        histogram_merge(&whole, &halves[1]);
        qsort(samples, SAMPLES, sizeof *samples, compare_samples);

        assert_int_equal(whole.count, SAMPLES);
        assert_int_equal(whole.min, samples[0]);
        assert_int_equal(whole.max, samples[SAMPLES - 1]);
        assert_near(histogram_mean(&whole), sum / SAMPLES, 1e-9);
        assert_near(histogram_stdev(&whole), sqrt(squares / SAMPLES - pow(sum / SAMPLES, 2)), 1e-6);
        for (int rank = 20; rank <= SAMPLES; rank += 20)
            assert_near(histogram_percentile(&whole, (double)rank / SAMPLES),
                        (double)samples[rank - 1], 0.005);
    }
}

static void the_longest_sample_has_a_bucket(void **state)
{
    (void)state;
    assert_int_equal(histogram_bucket(UINT64_MAX), HISTOGRAM_BUCKETS - 1);
    assert_int_equal(histogram_bucket(0), 0);
}

static void a_month_of_intervals_fits_and_loses_nothing(void **state)
{
    (void)state;
    const int seconds = 30 * 86400;
    struct interval_series series = {.capacity = 512};
    for (int second = 0; second < seconds; second++)
        interval_series_add(&series, &(struct interval_series_point){second, 1, 1000, 0});

    assert_in_range(series.count, 256, 512);
    double covered_s = 0;
    for (size_t i = 0; i < series.count; i++) {
        assert_true(series.points[i].start_s == covered_s);
        assert_true((double)series.points[i].messages == 1000 * series.points[i].window_s);
        covered_s += series.points[i].window_s;
    }
    assert_true(covered_s == seconds);
    interval_series_clear(&series);
}

static void merging_counts_the_time_of_empty_intervals_once(void **state)
{
    (void)state;
    struct interval_series series = {.capacity = 2};
    for (int second = 0; second < 64; second++) /* one message, which took four seconds, in four */
        interval_series_add(&series, second % 4 == 3
                                         ? &(struct interval_series_point){second, 4, 1, 0}
                                         : &(struct interval_series_point){second, 1, 0, 0});
    assert_int_equal(series.points[0].messages, 8);
    assert_true(series.points[0].window_s == 32);
    interval_series_clear(&series);
}

static void the_pattern_finds_any_wrong_bit_and_any_other_message(void **state)
{
    (void)state;
    char buffer[67];
    uint64_t key = payload_key(99, 3, 1000);
    payload_fill(buffer, sizeof buffer, key);
    assert_int_equal(payload_check(buffer, sizeof buffer, key), sizeof buffer);
    assert_true(payload_check(buffer, sizeof buffer, payload_key(99, 3, 1001)) < 8);
    assert_true(payload_check(buffer, sizeof buffer, payload_key(99, 4, 1000)) < 8);
    for (size_t bit = 0; bit < 8 * sizeof buffer; bit++) {
        buffer[bit / 8] = (char)(buffer[bit / 8] ^ 1 << bit % 8);
        assert_int_equal(payload_check(buffer, sizeof buffer, key), bit / 8);
        payload_fill(buffer, sizeof buffer, key);
    }
    payload_spoil(buffer, sizeof buffer, key);
    for (size_t offset = 0; offset < sizeof buffer; offset++)
        assert_int_not_equal((uint8_t)buffer[offset], payload_byte(key, offset));
}

/* A lane whose link carries a message each microsecond from `from_us` to `to_us`, and one in four
 * otherwise. It keeps 128 in flight, and sees them complete in bunches of 100. */
static void run_lane(struct peak_log *log, int64_t from_us, int64_t to_us, int64_t end_us)
{
    peak_clear(log);
    int64_t wanted_ns = peak_add(log, (struct peak_mark){0});
    uint64_t carried = 0;
    for (int64_t us = 1; us <= end_us; us++) {
        bool moves = (us > from_us && us <= to_us) || us % 4 == 0;
        carried += moves;
        if (moves && carried % 100 == 0 && us * 1000 >= wanted_ns)
            wanted_ns = peak_add(log, (struct peak_mark){us * 1000, carried + 28, carried});
    }
}

static void the_peak_is_the_fast_stretch_of_a_run_of_any_length(void **state)
{
    (void)state;
    struct peak_log log;
    for (int64_t end_us = 10000; end_us <= 10000000; end_us *= 10) {
        run_lane(&log, end_us / 2, end_us * 7 / 10, end_us);
        double peak = peak_rate((const struct peak_log *[]){&log}, 1);
        assert_in_range(peak, 980000, 1000000);
    }
}

static void completions_that_come_in_a_bunch_are_no_peak(void **state)
{
    (void)state;
    struct peak_log log;
    peak_clear(&log);
    assert_true(peak_rate((const struct peak_log *[]){&log}, 1) == 0);
    peak_add(&log, (struct peak_mark){0, 0, 0});
    peak_add(&log, (struct peak_mark){999000, 1000, 1});
    peak_add(&log, (struct peak_mark){1000000, 1000, 1000});
    assert_near(peak_rate((const struct peak_log *[]){&log}, 1), 1e6, 1e-9);
}

static void lanes_add_up_only_when_they_are_fast_together(void **state)
{
    (void)state;
    struct peak_log logs[2];
    const struct peak_log *both[] = {&logs[0], &logs[1]};
    run_lane(&logs[0], 0, 400000, 1000000);
    run_lane(&logs[1], 600000, 1000000, 1000000);
    assert_in_range(peak_rate(both, 2), 1200000, 1250000);
    run_lane(&logs[1], 0, 400000, 1000000);
    assert_in_range(peak_rate(both, 2), 1950000, 2000000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_are_within_half_a_percent_at_every_scale),
        cmocka_unit_test(the_longest_sample_has_a_bucket),
        cmocka_unit_test(a_month_of_intervals_fits_and_loses_nothing),
        cmocka_unit_test(merging_counts_the_time_of_empty_intervals_once),
        cmocka_unit_test(the_peak_is_the_fast_stretch_of_a_run_of_any_length),
        cmocka_unit_test(completions_that_come_in_a_bunch_are_no_peak),
        cmocka_unit_test(lanes_add_up_only_when_they_are_fast_together),
        cmocka_unit_test(the_pattern_finds_any_wrong_bit_and_any_other_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
