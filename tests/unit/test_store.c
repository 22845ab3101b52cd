#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <event2/event.h>
#include <event2/thread.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "source_path.h"
#include "store/sql.h"
#include "store/sweeps.h"

#define HOUR_MS INT64_C(3600000)

static struct {
    struct event_base *base;
    struct store *store;
    struct config config;
    char directory[64];
    char path[96];
    char error[512];
    bool answered;
    json_t *answer;
    struct problem problem;
    sem_t disk;
} the;

static int set_up(void **state)
{
    (void)state;
    memset(&the, 0, sizeof the);
    sem_init(&the.disk, 0, 0);
    the.base = event_base_new();
    text_copy(the.directory, sizeof the.directory, "/tmp/rdmabench-store-XXXXXX");
    assert_non_null(mkdtemp(the.directory));
    text_format(the.path, sizeof the.path, "%s/history.db", the.directory);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void limit_files_to(rlim_t bytes)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    setrlimit(RLIMIT_FSIZE, &limit);
}

static void close_store(void)
{
    store_close(the.store);
    the.store = NULL;
}

static int tear_down(void **state)
{
    (void)state;
    limit_files_to(RLIM_INFINITY);
    sem_post(&the.disk);
    close_store();
    json_decref(the.answer);
    event_base_free(the.base);
    return nftw(the.directory, remove_entry, 4, FTW_DEPTH);
}

static bool try_open(const char *directory)
{
    close_store();
    the.store = store_open(the.base, directory, &the.config, the.error, sizeof the.error);
    return the.store != NULL;
}

static void open_store(void)
{
    if (!try_open(the.directory))
        fail_msg("%s", the.error);
}

static void on_read(json_t *json, const struct problem *problem, void *arg)
{
    (void)arg;
    json_decref(the.answer);
    the.answer = json_incref(json);
    the.problem = problem ? *problem : (struct problem){0};
    the.answered = true;
}

static void on_written(void *arg)
{
    on_read(NULL, NULL, arg);
}

static json_t *await(void)
{
    while (!the.answered)
        event_base_loop(the.base, EVLOOP_ONCE);
    the.answered = false;
    return the.answer;
}

static json_t *get(const char *id)
{
    store_get_test(the.store, id, on_read, NULL);
    return await();
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    assert_non_null(text);
    return text;
}

struct sample {
    const char *id;
    const char *state;
    const char *verdict;
    const char *peer;
    const char *role;
    const char *rack;
    int64_t age_ms;
    int padding;
};

static json_t *document_of(struct sample sample)
{
    char time[CLOCK_TEXT_BYTES];
    clock_format(clock_wall_ms() - sample.age_ms, time);
    return json_pack("{s:s, s:s, s:s?, s:s, s:s, s:s, s:{s:s, s:{s:s*}}, s:{s:s}, s:{s:s}, s:o,"
                     " s:[{s:i}, {s:i, s:{s:f, s:[]}, s:n}]}",
                     "id", sample.id, "state", sample.state ? sample.state : "completed", "verdict",
                     sample.verdict, "role", sample.role ? sample.role : "initiator", "created_at",
                     time, "ended_at", time, "request", "peer", sample.peer ? sample.peer : "node2",
                     "labels", "rack", sample.rack, "local", "host", "near", "remote", "host",
                     "far", "padding", json_sprintf("%*s", sample.padding, ""), "results",
                     "size_bytes", 1, "size_bytes", 2, "forward", "bits_per_s", 0.1 + 0.2,
                     "intervals", "reverse");
}

static void put_sample(struct sample sample)
{
    json_t *document = document_of(sample);
    if (sample.state && strcmp(sample.state, "queued") == 0)
        json_object_set_new(document, "queued_on", json_string("remote"));
    store_put_test(the.store, document, on_written, NULL);
    json_decref(document);
    await();
}

#define put(...) put_sample((struct sample){.id = __VA_ARGS__})

static void put_many(int count, int padding)
{
    for (int i = 0; i < count; i++) {
        char id[16];
        text_format(id, sizeof id, "t%d", i);
        put(id, .age_ms = (int64_t)(count - i) * 1000, .padding = padding);
    }
}

/* The ids on the page that the names and values ask for. */
static const char *list_with(const char *const *parameters)
{
    static char ids[512];
    struct store_filter filter = {0};
    for (; *parameters; parameters += 2)
        assert_true(store_filter_set(&filter, parameters[0], parameters[1], &the.problem));
    store_list_tests(the.store, &filter, on_read, NULL);
    json_t *tests = json_object_get(await(), "tests");
    assert_non_null(tests);
    ids[0] = '\0';
    for (size_t i = 0; i < json_array_size(tests); i++)
        text_append(ids, sizeof ids, "%s%s", i ? " " : "", text_at(json_array_get(tests, i), "id"));
    return ids;
}

#define list(...) list_with((const char *const[]){__VA_ARGS__, NULL})

/* Pruning and retries take a turn for each batch, and a read waits behind each. */
static void settle(void)
{
    for (int i = 0; i < 40; i++)
        get("");
}

static void run_sql(const char *text)
{
    sqlite3 *db = NULL;
    assert_int_equal(sqlite3_open(the.path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, text, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

/* The caller frees it. */
static char *read_file(const char *path, size_t *size)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    *size = (size_t)status.st_size;
    char *content = calloc(1, *size + 1);
    FILE *file = fopen(path, "re");
    assert_int_equal(fread(content, 1, *size, file), *size);
    assert_int_equal(fclose(file), 0);
    return content;
}

static void assert_file_holds(const char *path, char *content, size_t size)
{
    size_t size_now = 0;
    char *now = read_file(path, &size_now);
    assert_int_equal(size_now, size);
    assert_memory_equal(now, content, size);
    free(now);
    free(content);
}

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

static void assert_interrupted(const char *id, const char *side)
{
    json_t *document = get(id);
    assert_string_equal(text_at(document, "state"), "failed");
    assert_string_equal(text_at(document, "verdict"), "inconclusive");
    assert_string_equal(text_at(json_object_get(document, "error"), "code"), "interrupted");
    assert_string_equal(text_at(json_object_get(document, "error"), "side"), side);
    assert_false(json_is_string(json_object_get(document, "queued_on")));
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

static json_t *get_sweep(const char *id)
{
    store_get_sweep(the.store, id, on_read, NULL);
    return await();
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

static void assert_damage_is_set_aside(long offset, int length)
{
    open_store();
    put_many(20, 100);
    close_store();
    FILE *file = fopen(the.path, "r+e");
    assert_int_equal(fseek(file, offset, SEEK_SET), 0);
    for (int i = 0; i < length; i++)
        assert_int_equal(fputc(0xa5, file), 0xa5);
    assert_int_equal(fclose(file), 0);
    size_t size = 0;
    char *damaged = read_file(the.path, &size);

    open_store();
    put("after");
    assert_string_equal(list("limit", "9"), "after");
    assert_int_equal(store_health(the.store)->state, STORE_DAMAGED);
    char pattern[128];
    glob_t found;
    text_format(pattern, sizeof pattern, "%s.damaged-*[0-9a-f]", the.path);
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    assert_non_null(strstr(store_health(the.store)->detail, strrchr(found.gl_pathv[0], '/') + 1));
    assert_file_holds(found.gl_pathv[0], damaged, size);
    globfree(&found);
}

static void a_damaged_header_is_set_aside(void **state)
{
    (void)state;
    assert_damage_is_set_aside(0, 8192);
}

static void a_damaged_write_version_is_set_aside(void **state)
{
    (void)state;
    assert_damage_is_set_aside(18, 1);
}

static void a_damaged_schema_format_is_set_aside(void **state)
{
    (void)state;
    assert_damage_is_set_aside(47, 1);
}

static void a_damaged_table_is_set_aside(void **state)
{
    (void)state;
    assert_damage_is_set_aside(8192, 8192);
}

static void a_deleted_file_is_made_anew(void **state)
{
    (void)state;
    open_store();
    put("before");
    assert_int_equal(unlink(the.path), 0);
    put("after");
    open_store();
    assert_string_equal(list("limit", "9"), "after");
}

static void files_that_are_swapped_keep_their_own_results(void **state)
{
    (void)state;
    char other[128];
    text_format(other, sizeof other, "%s/other.db", the.directory);
    open_store();
    put_many(2, 0);
    put("cut", .state = "running");
    close_store();
    assert_int_equal(rename(the.path, other), 0);
    open_store();
    put("replaced");
    assert_int_equal(renameat2(AT_FDCWD, other, AT_FDCWD, the.path, RENAME_EXCHANGE), 0);
    put("after");
    assert_string_equal(list("state", "completed"), "after t1 t0");
    assert_interrupted("cut", "local");

    close_store();
    assert_int_equal(rename(other, the.path), 0);
    open_store();
    assert_string_equal(list("limit", "9"), "replaced");
}

static void assert_refused_untouched(const char *why)
{
    size_t size = 0;
    char *before = read_file(the.path, &size);
    assert_false(try_open(the.directory));
    assert_non_null(strstr(the.error, why));
    assert_file_holds(the.path, before, size);
}

static void a_newer_or_foreign_file_is_refused_untouched(void **state)
{
    (void)state;
    run_sql("CREATE TABLE theirs (x)");
    assert_refused_untouched("another program");
    assert_int_equal(unlink(the.path), 0);
    open_store();
    close_store();
    run_sql("PRAGMA user_version = 99");
    assert_refused_untouched("newer");
}

static void a_file_of_the_first_version_opens(void **state)
{
    (void)state;
    size_t size = 0;
    char *script = read_file(source_path("tests/unit/history-v1.sql"), &size);
    run_sql(script);
    free(script);
    open_store();
    assert_string_equal(list("peer", "node2", "verdict", "pass", "label", "rack=r1"), "first");
    assert_interrupted("second", "local");
    put("third");
    assert_int_equal(store_health(the.store)->tests, 3);
    assert_int_equal(store_health(the.store)->state, STORE_HEALTHY);
}

static void a_directory_serves_one_daemon(void **state)
{
    (void)state;
    open_store();
    assert_null(store_open(the.base, the.directory, &the.config, the.error, sizeof the.error));
    assert_non_null(strstr(the.error, "another rdmabenchd"));
    assert_false(try_open(the.path));
    assert_non_null(strstr(the.error, "Not a directory"));
}

static void delete_then_fail(struct store_job *job, struct sql *sql)
{
    (void)job;
    sql_run(sql, "DELETE FROM tests", "");
    sql_run(sql, "INSERT INTO totals VALUES (?)", "s", NULL);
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

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    evthread_use_pthreads();
    (void)signal(SIGXFSZ, SIG_IGN);
    const struct CMUnitTest tests[] = {
        CASE(a_test_reads_back_exactly_after_a_restart),
        CASE(filters_combine),
        CASE(pages_neither_skip_nor_repeat_while_tests_arrive),
        CASE(bad_parameters_are_named),
        CASE(a_kill_keeps_what_was_written_and_interrupts_the_rest),
        CASE(old_results_go_but_running_ones_stay),
        CASE(the_file_shrinks_to_its_limit_and_keeps_the_newest),
        CASE(memory_is_bounded_without_a_directory),
        CASE(a_full_disk_is_reported_and_loses_nothing),
        CASE(a_sweep_that_ends_on_a_full_disk_is_written_later),
        CASE(a_damaged_header_is_set_aside),
        CASE(a_damaged_write_version_is_set_aside),
        CASE(a_damaged_schema_format_is_set_aside),
        CASE(a_damaged_table_is_set_aside),
        CASE(a_deleted_file_is_made_anew),
        CASE(files_that_are_swapped_keep_their_own_results),
        CASE(a_newer_or_foreign_file_is_refused_untouched),
        CASE(a_file_of_the_first_version_opens),
        CASE(a_directory_serves_one_daemon),
        CASE(a_failed_job_is_rolled_back),
        CASE(a_stalled_disk_is_reported_and_holds_nobody_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
