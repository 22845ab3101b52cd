/* What goes when the history is too old or too large. */
#include <math.h>

#include "store_rig.h"

static void old_results_go_but_running_ones_stay(void **state)
{
    (void)state;
    open_store();
    put("running", .state = "running", .age_ms = 9 * HOUR_MS);
    put("old", .age_ms = 2 * HOUR_MS);
    put("young", .age_ms = HOUR_MS / 2);
    the.config.history_max_age_s = 3600;
    store_set_config(the.store, &the.config);
    settle();
    assert_string_equal(list("limit", "9"), "young running");
    assert_int_equal(store_health(the.store)->tests, 2);
}

static void the_file_shrinks_to_its_limit_and_keeps_the_newest(void **state)
{
    (void)state;
    open_store();
    put_many(200, 10000);
    the.config.history_max_bytes = 400000;
    open_store();
    settle();
    assert_in_range(store_health(the.store)->tests, 20, 40);
    assert_non_null(get("t199"));
    close_store();
    struct stat status;
    assert_int_equal(stat(the.path, &status), 0);
    assert_in_range(status.st_size, 300000, 550000);

    open_store();
    put("huge", .padding = 500000);
    settle();
    assert_string_equal(list("limit", "9"), "huge");
}

static void memory_is_bounded_without_a_directory(void **state)
{
    (void)state;
    assert_true(try_open(NULL));
    put_many(100, 100000);
    settle();
    assert_in_range(store_health(the.store)->bytes, 3 << 20, 4 << 20);
    assert_false(store_health(the.store)->persistent);
}

enum {
    HOSTS = 130,
    LINKS = HOSTS * (HOSTS - 1), /* 1.1 MB as rows, and 130 kB as cells */
};

static void set_limits(int64_t max_bytes, int64_t hold_s)
{
    the.config.history_max_bytes = max_bytes;
    the.config.history_hold_s = hold_s;
    store_set_config(the.store, &the.config);
    settle();
}

static void assert_dropped(const json_t *object, const char *names)
{
    char *text = json_dumps(json_object_get(object, "dropped"), JSON_COMPACT);
    assert_string_equal(text ? text : "", names);
    free(text);
}

/* Returns the reply, having checked every cell of a sweep with one bad host. */
static json_t *assert_map(const char *id, char passed, char none)
{
    store_get_matrix(the.store, id, &(struct link_filter){0}, on_read, NULL);
    json_t *figures = json_object_get(await(), "figures");
    for (uint32_t from = 0; from < HOSTS; from++) {
        const char *row =
            json_string_value(json_array_get(json_object_get(the.answer, "verdicts"), from));
        for (uint32_t to = 0; to < HOSTS; to++) {
            json_t *figure = json_array_get(json_array_get(figures, from), to);
            assert_int_equal(row[to], from == to ? none : to ? passed : 'f');
            if (strchr("pf", row[to]))
                assert_true(fabs(json_real_value(figure) / figure_between(from, to) - 1) < 1e-5);
            else
                assert_true(json_is_null(figure));
        }
    }
    return the.answer;
}

static void assert_earlier_results_stay(void)
{
    assert_non_null(get("t0"));
    assert_dropped(get_sweep("small"), "");
    assert_int_equal(count_links("small", ""), 6);
}

static void open_with_earlier_results(int64_t max_bytes)
{
    open_store();
    set_limits(max_bytes, 600);
    put_many(10, 1000);
    put_sweep("small", 3, 1);
    close_store();
    run_sql("UPDATE sweeps SET ended_ms = ended_ms - 3600000");
    open_store();
}

static void a_sweep_past_the_limit_loses_passed_rows_and_nothing_else_goes(void **state)
{
    (void)state;
    open_with_earlier_results(600000);
    put_sweep("large", HOSTS, 1);
    put("ping");
    settle();
    assert_int_equal(count_links("large", ""), LINKS);
    assert_string_equal(finding("history_evicted"), "");

    set_limits(600000, 0);
    open_store();
    assert_in_range(store_health(the.store)->bytes, 0, 600000);
    assert_earlier_results_stay();
    assert_int_equal(count_links("large", ""), HOSTS - 1);
    assert_dropped(the.answer, "[\"passed_links\"]");
    assert_dropped(assert_map("large", 'p', '-'), "[\"passed_links\"]");
    assert_non_null(strstr(finding("history_evicted"), "dropped 16641 sweep links"));
    json_t *sweep = get_sweep("large");
    assert_dropped(sweep, "[\"passed_links\"]");
    assert_int_equal(json_array_size(json_object_get(sweep, "suspects")), 2);
    assert_string_equal(text_at(json_array_get(json_object_get(sweep, "links"), 0), "verdict"),
                        "fail");
    assert_string_equal(text_at(json_array_get(json_object_get(sweep, "warnings"), 0), "code"),
                        "links_dropped");
}

static void a_dropped_map_does_not_read_as_untested(void **state)
{
    (void)state;
    open_with_earlier_results(200000);
    put_sweep("large", HOSTS, 1);
    set_limits(200000, 0);
    assert_non_null(get("t0"));
    assert_dropped(assert_map("large", 'd', 'd'), "[\"passed_links\",\"map\"]");
    assert_int_equal(json_array_size(json_object_get(get_sweep("large"), "warnings")), 1);
    store_get_unpassed(the.store, "large", LINKS, on_read, NULL);
    assert_int_equal(json_array_size(await()), 2 * (HOSTS - 1));
}

static void a_sweep_that_runs_or_is_being_read_stays_whole(void **state)
{
    (void)state;
    open_store();
    put_sweep("read", HOSTS, 1);
    put_sweep("unread", HOSTS, 1);
    close_store();
    run_sql("UPDATE sweeps SET ended_ms = ended_ms - 3600000");
    open_store();
    begin_sweep("running", HOSTS, 1);
    store_list_links(the.store, "read", &(struct link_filter){.limit = 1}, on_read, NULL);
    await();
    the.config.history_max_age_s = 60;
    set_limits(100000, 600);
    assert_int_equal(count_links("read", ""), LINKS);
    assert_int_equal(count_links("running", ""), LINKS);
    assert_null(get_sweep("unread"));
    assert_string_equal(finding("history_evicted"), "");
}

static void a_sweep_with_more_failures_than_the_limit_keeps_them(void **state)
{
    (void)state;
    open_with_earlier_results(400000);
    put_sweep("dead", HOSTS, HOSTS);
    put("ping");
    set_limits(400000, 0);
    assert_earlier_results_stay();
    assert_int_equal(count_links("dead", "fail"), LINKS);
}

static void floods_of_failures_go_before_any_summary(void **state)
{
    (void)state;
    open_with_earlier_results(400000);
    static const char *const ids[] = {"first", "second", "third"};
    for (size_t i = 0; i < ARRAY_LENGTH(ids); i++)
        put_sweep(ids[i], HOSTS, HOSTS);
    set_limits(400000, 0);
    assert_non_null(get("t0"));
    assert_int_equal(count_links("small", "fail"), 2);
    assert_dropped(get_sweep("first"), "[\"unpassed_links\"]");
    store_get_unpassed(the.store, "first", LINKS, on_read, NULL);
    assert_null(await());
    assert_int_equal(count_links("third", "fail"), LINKS);
}

static void a_stream_of_tests_leaves_a_baseline_and_its_map_in_place(void **state)
{
    (void)state;
    open_store();
    set_limits(400000, 0);
    put_sweep("baseline", 10, 1);
    put_many(100, 10000);
    settle();
    assert_in_range(store_health(the.store)->bytes, 300000, 400000);
    assert_non_null(json_object_get(get_sweep("baseline"), "summary"));
    assert_int_equal(count_links("baseline", "fail"), 9);
    assert_dropped(the.answer, "[\"passed_links\"]");
    assert_null(get("t0"));
    assert_non_null(strstr(the.problem.detail, "max_bytes"));
}

static void put_failed_sweeps(int count)
{
    for (int i = 0; i < count; i++) {
        char id[16];
        text_format(id, sizeof id, "s%d", i);
        put_sweep(id, 10, 10);
    }
    settle();
}

static void tests_make_room_for_summaries_and_failed_links(void **state)
{
    (void)state;
    open_store();
    set_limits(1000000, 0);
    put_many(100, 10000);
    put_failed_sweeps(90);
    assert_in_range(store_health(the.store)->bytes, 900000, 1000000);
    assert_int_equal(store_health(the.store)->evicted.sweeps, 0);
    assert_int_equal(count_links("s0", "fail"), 90);
    assert_in_range(store_health(the.store)->tests, 9, 30);
}

static void summaries_go_last_and_the_limit_still_holds(void **state)
{
    (void)state;
    open_with_earlier_results(200000);
    set_limits(200000, 0);
    put_failed_sweeps(60);
    assert_in_range(store_health(the.store)->bytes, 150000, 200000);
    assert_non_null(get("t0"));
    assert_null(get_sweep("s0"));
    assert_int_equal(count_links("s59", "fail"), 90);
}

static void count_rows(const struct link_row *rows, size_t count, int64_t next,
                       const struct problem *failure, void *arg)
{
    size_t *seen = arg;
    assert_null(failure);
    for (const struct link_row *row = rows; row < rows + count; row++) {
        assert_string_equal(row->verdict, row->ends[1] ? "pass" : "fail");
        assert_true(row->ends[1] || row->flags == 5);
        assert_true(fabs(row->bits_per_s / figure_between(row->ends[0], row->ends[1]) - 1) < 1e-5);
    }
    *seen += count;
    if (next)
        store_read_rows(the.store, "large", next, count_rows, seen);
}

static void dropped_links_can_still_be_taken_over(void **state)
{
    (void)state;
    open_store();
    put_sweep("large", HOSTS, 1);
    for (int64_t max_bytes = 0; max_bytes <= 600000; max_bytes += 600000) {
        size_t seen = 0;
        set_limits(max_bytes, 0);
        store_read_rows(the.store, "large", 0, count_rows, &seen);
        settle();
        assert_int_equal(seen, LINKS);
    }
}

static void acceptances_outlast_sweeps_within_a_quarter_of_the_limit(void **state)
{
    (void)state;
    open_store();
    put_acceptance("running", "running", 10000);
    put_acceptance("old", "completed", 60000);
    put_many(100, 10000);
    put_acceptance("new", "completed", 60000);
    put_sweep("sweep", HOSTS, 1);
    set_limits(600000, 0);
    assert_null(get("t0"));
    assert_non_null(get_acceptance("old"));

    set_limits(100000, 0);
    assert_null(get_acceptance("old"));
    assert_non_null(get_acceptance("new"));

    close_store();
    run_sql("UPDATE acceptances SET ended_ms = 1 WHERE id = 'new'");
    open_store();
    the.config.history_max_age_s = 3600;
    set_limits(0, 0);
    assert_null(get_acceptance("new"));
    assert_non_null(get_acceptance("running"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(old_results_go_but_running_ones_stay),
        CASE(the_file_shrinks_to_its_limit_and_keeps_the_newest),
        CASE(memory_is_bounded_without_a_directory),
        CASE(acceptances_outlast_sweeps_within_a_quarter_of_the_limit),
        CASE(a_sweep_past_the_limit_loses_passed_rows_and_nothing_else_goes),
        CASE(a_dropped_map_does_not_read_as_untested),
        CASE(a_sweep_that_runs_or_is_being_read_stays_whole),
        CASE(a_sweep_with_more_failures_than_the_limit_keeps_them),
        CASE(floods_of_failures_go_before_any_summary),
        CASE(a_stream_of_tests_leaves_a_baseline_and_its_map_in_place),
        CASE(tests_make_room_for_summaries_and_failed_links),
        CASE(summaries_go_last_and_the_limit_still_holds),
        CASE(dropped_links_can_still_be_taken_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
