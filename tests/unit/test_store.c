/* Writing results and reading them back. */
#include <signal.h>
#include <sys/wait.h>

#include "store_rig.h"

static void a_test_reads_back_exactly_after_a_restart(void **state)
{
    (void)state;
    open_store();
    json_t *document = document_of((struct sample){.id = "a'; --", .rack = "\"%_\n\xc3\xa9"});
    store_put_test(the.store, document, NULL, NULL);
    open_store();
    assert_true(json_equal(get("a'; --"), document));
    json_decref(document);
    assert_string_equal(list("label", "rack=\"%_\n\xc3\xa9"), "a'; --");
    assert_null(get("other"));
    assert_int_equal(the.problem.status, 404);
    assert_int_equal(store_health(the.store)->tests, 1);
}

static void filters_combine(void **state)
{
    (void)state;
    assert_true(try_open(NULL));
    put("a", .verdict = "pass", .peer = "Node2:99", .rack = "r1", .age_ms = 3 * HOUR_MS);
    put("c", .state = "running", .peer = "[::1]", .age_ms = HOUR_MS);
    put("b", .state = "running", .rack = "r2", .age_ms = 2 * HOUR_MS);
    put("b", .state = "failed", .verdict = "fail", .rack = "r2");
    put("b", .state = "running");
    put("d", .verdict = "pass", .role = "responder", .peer = "me");

    assert_string_equal(list("limit", "9"), "d c b a");
    assert_string_equal(list("peer", " NODE2 "), "b a");
    assert_string_equal(list("peer", "node2:99"), "a");
    assert_string_equal(list("peer", "[::1]"), "c");
    assert_string_equal(list("peer", "far"), "c b a");
    assert_string_equal(list("peer", "near"), "d");
    assert_string_equal(list("peer", "me"), "");
    assert_string_equal(list("state", "Running"), "c");
    assert_string_equal(list("verdict", "pass"), "d a");
    assert_string_equal(list("label", "rack"), "b a");
    assert_string_equal(list("label", "rack=r2", "peer", "far", "verdict", "fail"), "b");
    assert_string_equal(list("label", "rack=r2", "verdict", "pass"), "");
    assert_string_equal(list("since", "150min", "until", "30min"), "c b");
    assert_string_equal(list("until", "1970-01-01"), "");

    list("limit", "1");
    json_t *summary = json_array_get(json_object_get(the.answer, "tests"), 0);
    json_t *results = json_pack("[{s:i, s:{s:f, s:n}, s:n}]", "size_bytes", 2, "forward",
                                "bits_per_s", 0.1 + 0.2, "latency", "reverse");
    assert_true(json_equal(json_object_get(summary, "results"), results));
    assert_null(json_object_get(summary, "padding"));
    json_decref(results);
}

static void pages_neither_skip_nor_repeat_while_tests_arrive(void **state)
{
    (void)state;
    assert_true(try_open(NULL));
    put_many(4, 0);
    put("t2", .state = "failed");
    assert_string_equal(list("limit", "2"), "t3 t2");
    char cursor[32];
    text_copy(cursor, sizeof cursor, text_at(the.answer, "next_cursor"));
    put("new");
    assert_string_equal(list("limit", "2", "cursor", cursor), "t1 t0");
    assert_true(json_is_null(json_object_get(the.answer, "next_cursor")));
}

static void bad_parameters_are_named(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"state", "done", "completed"}, {"limit", "0", "1 to 1000"},
        {"since", "1700000000", "2h"},  {"until", "2026-02-30", "2h"},
        {"cursor", "x", "next_cursor"}, {"verdic", "x", "verdict"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct store_filter filter = {0};
        assert_false(store_filter_set(&filter, cases[i][0], cases[i][1], &the.problem));
        assert_non_null(strstr(the.problem.detail, cases[i][2]));
    }
}

static void a_kill_keeps_what_was_written_and_interrupts_the_rest(void **state)
{
    (void)state;
    pid_t child = fork();
    if (child == 0) {
        the.base = event_base_new();
        open_store();
        put("done", .verdict = "pass");
        put("mine", .state = "running", .age_ms = 1000);
        put("theirs", .state = "queued", .role = "responder", .age_ms = 2000);
        (void)raise(SIGKILL);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    open_store();
    assert_string_equal(text_at(get("done"), "verdict"), "pass");
    assert_interrupted("mine", "local");
    assert_interrupted("theirs", "remote");
    assert_string_equal(list("verdict", "inconclusive"), "mine theirs");
}

static void note_write(void *written)
{
    *(bool *)written = !the.answered;
}

static void wait_for_turn(struct store_job *job, struct sql *sql)
{
    (void)job, (void)sql;
    sem_wait(&the.disk);
}

static void ignore_end(struct store_job *job, const struct problem *failure)
{
    (void)job, (void)failure;
}

static void keep_job(struct store_job *job)
{
    (void)job;
}

static void a_write_does_not_wait_for_those_who_read_links(void **state)
{
    (void)state;
    static struct store_job busy = {.work = wait_for_turn, .done = ignore_end, .release = keep_job};
    open_store();
    put_sweep("s", 3, 1);
    store_submit(the.store, &busy);
    store_get_matrix(the.store, "s", &(struct link_filter){0}, on_read, NULL);
    store_list_links(the.store, "s", &(struct link_filter){0}, on_read, NULL);
    bool came_first = false;
    json_t *document = document_of((struct sample){.id = "ping"});
    store_put_test(the.store, document, note_write, &came_first);
    json_decref(document);
    sem_post(&the.disk);
    settle();
    assert_true(came_first);
}

static void a_long_read_lets_a_short_one_by(void **state)
{
    (void)state;
    open_store();
    put_sweep("s", 100, 1);
    store_get_matrix(the.store, "s", &(struct link_filter){0}, on_read, NULL);
    store_get_sweep(the.store, "s", on_read, NULL);
    settle();
    assert_non_null(json_object_get(await(), "figures"));
    assert_int_equal(count_links("s", ""), 100 * 99);
    assert_int_equal(count_links("s", "fail"), 99);
    store_get_unpassed(the.store, "s", 1000, on_read, NULL);
    assert_int_equal(json_array_size(await()), 2 * 99);
}

static void pages_of_sweeps_neither_skip_nor_repeat(void **state)
{
    (void)state;
    open_store();
    for (uint32_t i = 0; i < 50; i++) {
        char id[16];
        text_format(id, sizeof id, "s%u", i);
        put_sweep(id, i % 20 ? 2 : 3, 0);
    }
    struct store_filter filter = {.peer = "n2", .limit = 2};
    store_list_sweeps(the.store, &filter, on_read, NULL);
    assert_string_equal(text_at(json_array_get(json_object_get(await(), "sweeps"), 1), "id"),
                        "s20");
    assert_true(
        store_filter_set(&filter, "cursor", text_at(the.answer, "next_cursor"), &the.problem));
    store_list_sweeps(the.store, &filter, on_read, NULL);
    assert_string_equal(text_at(json_array_get(json_object_get(await(), "sweeps"), 0), "id"), "s0");
    assert_true(json_is_null(json_object_get(the.answer, "next_cursor")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_test_reads_back_exactly_after_a_restart),
        CASE(filters_combine),
        CASE(pages_neither_skip_nor_repeat_while_tests_arrive),
        CASE(bad_parameters_are_named),
        CASE(a_kill_keeps_what_was_written_and_interrupts_the_rest),
        CASE(a_write_does_not_wait_for_those_who_read_links),
        CASE(a_long_read_lets_a_short_one_by),
        CASE(pages_of_sweeps_neither_skip_nor_repeat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
