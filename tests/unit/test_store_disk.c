/* A disk that is full, failing or silent. */
#include "store_rig.h"

static void a_full_disk_is_reported_and_loses_nothing(void **state)
{
    (void)state;
    open_store();
    put("left", .state = "running", .age_ms = 2000);
    close_store();
    limit_files_to(1);
    open_store();
    assert_interrupted("left", "local");
    put("late", .verdict = "pass", .age_ms = 1000);
    assert_int_equal(store_health(the.store)->state, STORE_DISK_FULL);
    assert_string_equal(store_health(the.store)->code, "history_disk_full");
    assert_string_equal(text_at(get("late"), "verdict"), "pass");

    limit_files_to(RLIM_INFINITY);
    put("next", .state = "running");
    settle();
    assert_int_equal(store_health(the.store)->state, STORE_HEALTHY);
    assert_string_equal(text_at(get("next"), "state"), "running");
    open_store();
    assert_string_equal(list("limit", "9"), "next late left");
}

static void a_sweep_that_ends_on_a_full_disk_is_written_later(void **state)
{
    (void)state;
    open_store();
    close_store();
    limit_files_to(1);
    open_store();
    json_t *sweep = document_of((struct sample){.id = "late", .verdict = "pass"});
    store_put_sweep(the.store, sweep, NULL, NULL);
    assert_true(json_equal(get_sweep("late"), sweep));
    assert_int_equal(store_health(the.store)->state, STORE_DISK_FULL);

    limit_files_to(RLIM_INFINITY);
    open_store();
    assert_true(json_equal(get_sweep("late"), sweep));
    json_decref(sweep);
}

static void delete_then_fail(struct store_job *job, struct sql *sql)
{
    (void)job;
    sql_run(sql, "DELETE FROM tests", "");
    sql_run(sql, "INSERT INTO totals (tests) VALUES (?)", "s", NULL);
}

static void on_job_done(struct store_job *job, const struct problem *failure)
{
    on_read(NULL, failure, job);
}

static void keep_job(struct store_job *job)
{
    (void)job;
}

static void a_failed_job_is_rolled_back(void **state)
{
    (void)state;
    open_store();
    put("kept");
    struct store_job job = {
        .work = delete_then_fail, .done = on_job_done, .release = keep_job, .writes = true};
    store_submit(the.store, &job);
    await();
    assert_int_equal(the.problem.status, 503);
    assert_non_null(get("kept"));
}

static void await_disk(struct store_job *job, struct sql *sql)
{
    (void)job, (void)sql;
    sem_wait(&the.disk);
}

static void a_stalled_disk_is_reported_and_holds_nobody_up(void **state)
{
    (void)state;
    static struct store_job stuck = {.work = await_disk, .done = on_job_done, .release = keep_job};
    open_store();
    store_submit(the.store, &stuck);
    put("queued", .verdict = "pass", .age_ms = 1000);
    put("refused", .verdict = "fail");
    assert_string_equal(store_health(the.store)->code, "history_failing");
    assert_string_equal(text_at(get("queued"), "verdict"), "pass");
    assert_string_equal(text_at(get("refused"), "verdict"), "fail");
    assert_null(get("other"));
    assert_non_null(strstr(the.problem.detail, "has not answered"));

    sem_post(&the.disk);
    while (store_health(the.store)->tests < 2)
        event_base_loop(the.base, EVLOOP_ONCE);
    assert_int_equal(store_health(the.store)->state, STORE_HEALTHY);
    assert_string_equal(list("limit", "9"), "refused queued");
}

/* A read is what hangs, so no write's success sets off the retry. */
static void put_during_a_stall(const char *id)
{
    static struct store_job stuck;
    stuck = (struct store_job){.work = await_disk, .done = on_job_done, .release = keep_job};
    store_submit(the.store, &stuck);
    the.store->stalled = true;
    put(id, .verdict = "pass");
    sem_post(&the.disk);
}

static void what_a_stall_refused_is_written_when_it_ends_or_at_the_close(void **state)
{
    (void)state;
    open_store();
    settle();
    put_during_a_stall("first");
    int64_t deadline_ns = clock_now_ns() + 30 * NS_PER_S; /* before the periodic retry */
    while (store_health(the.store)->tests < 1)
        event_base_loop(the.base, EVLOOP_ONCE);
    assert_true(clock_now_ns() < deadline_ns);

    settle();
    put_during_a_stall("second");
    open_store();
    assert_int_equal(store_health(the.store)->tests, 2);
}

/* Writes within the first block, where the note of losses is, need no new room. */
static void open_on_a_full_disk(void)
{
    open_store();
    close_store();
    limit_files_to(512);
    open_store();
}

static void make_room(void)
{
    limit_files_to(RLIM_INFINITY);
    put("after");
    settle();
}

static void hundreds_of_results_and_a_sweep_outlast_a_full_disk(void **state)
{
    (void)state;
    open_on_a_full_disk();
    put("t0", .state = "running");
    put_many(400, 5000);
    put_sweep("s", 10, 1);
    assert_non_null(get("t0"));
    assert_string_equal(text_at(get_sweep("s"), "state"), "completed");
    assert_non_null(
        strstr(finding("history_disk_full"), "400 tests and 1 sweep and 90 sweep links"));
    store_list_links(the.store, "s", &(struct link_filter){0}, on_read, NULL);
    assert_null(await());
    assert_int_equal(the.problem.status, 503);

    make_room();
    open_store();
    assert_int_equal(store_health(the.store)->tests, 401);
    assert_string_equal(text_at(get("t0"), "state"), "completed");
    assert_string_equal(text_at(get_sweep("s"), "state"), "completed");
    assert_int_equal(count_links("s", ""), 90);
    assert_string_equal(finding("history_lost"), "");
}

static void what_a_stop_loses_is_told_in_later_runs(void **state)
{
    (void)state;
    open_on_a_full_disk();
    put_many(3, 0);
    close_store();
    limit_files_to(RLIM_INFINITY);
    for (int run = 0; run < 2; run++) {
        open_store();
        put("later");
        assert_non_null(strstr(finding("history_lost"), "lost 3 tests, between 2"));
        assert_null(get("t1"));
        assert_non_null(strstr(the.problem.detail, "lost 3 tests"));
    }
}

static void what_memory_cannot_hold_is_counted(void **state)
{
    (void)state;
    open_on_a_full_disk();
    the.store->max_unsaved_bytes = 850000;
    put_many(9, 100000);
    make_room();
    assert_int_equal(store_health(the.store)->tests, 8 + 1);
    assert_null(get("t0"));
    open_store();
    assert_non_null(strstr(finding("history_lost"), "lost 1 test,"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_full_disk_is_reported_and_loses_nothing),
        CASE(a_sweep_that_ends_on_a_full_disk_is_written_later),
        CASE(a_failed_job_is_rolled_back),
        CASE(a_stalled_disk_is_reported_and_holds_nobody_up),
        CASE(what_a_stall_refused_is_written_when_it_ends_or_at_the_close),
        CASE(hundreds_of_results_and_a_sweep_outlast_a_full_disk),
        CASE(what_a_stop_loses_is_told_in_later_runs),
        CASE(what_memory_cannot_hold_is_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
