/* The history's file: damaged, replaced, foreign or old. */
#include <fcntl.h>
#include <glob.h>

#include "source_path.h"
#include "store/suspects.h"
#include "store_rig.h"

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

/* It was last seen `age_ms` ago, and then ended unless it is `open`. */
static void put_suspect(const char *id, int64_t age_ms, bool open)
{
    char time[CLOCK_TEXT_BYTES];
    clock_format(clock_wall_ms() - age_ms, time);
    json_t *suspect = json_pack("{ss ss ss? ss?}", "id", id, "last_seen", time, "until",
                                open ? NULL : time, "ended", open ? NULL : "cleared");
    store_put_suspect(the.store, suspect);
    json_decref(suspect);
}

static void assert_suspects(int64_t age_ms, const char *expected)
{
    char found[128] = "";
    json_t *suspect;
    size_t index;
    store_list_suspects(the.store, clock_wall_ms() - age_ms, on_read, NULL);
    json_t *suspects = json_object_get(await(), "suspects");
    json_array_foreach (suspects, index, suspect) {
        const char *ended = json_string_value(json_object_get(suspect, "ended"));
        text_append(found, sizeof found, "%s:%s ", text_at(suspect, "id"), ended ? ended : "open");
    }
    assert_string_equal(found, expected);
}

static void suspects_outlast_a_restart_until_they_are_too_old(void **state)
{
    (void)state;
    open_store();
    put_suspect("old", 9 * HOUR_MS, false);
    put_suspect("cut", 3 * HOUR_MS, true);
    put_suspect("new", 0, false);
    put_suspect("new", 0, true);
    assert_suspects(HOUR_MS, "new:cleared cut:open ");
    open_store();
    assert_suspects(HOUR_MS, "new:cleared ");
    assert_suspects(10 * HOUR_MS, "new:cleared cut:unknown old:cleared ");
    the.config.history_max_age_s = 5 * HOUR_MS / 1000;
    open_store();
    settle();
    assert_suspects(10 * HOUR_MS, "new:cleared cut:unknown ");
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
    put_sweep("fourth", 3, 1);
    put_acceptance("fifth", "completed", 0);
    assert_non_null(get_acceptance("fifth"));
    assert_int_equal(count_links("fourth", "fail"), 2);
    assert_int_equal(store_health(the.store)->tests, 3);
    assert_int_equal(store_health(the.store)->state, STORE_HEALTHY);
}

static void on_links_written(const struct problem *failure, void *arg)
{
    assert_null(failure);
    on_written(arg);
}

static const char *labels_of_link(const char *id, int64_t index, const char *key)
{
    static char text[512];
    store_list_links(the.store, id, &(struct link_filter){.cursor = index}, on_read, NULL);
    const json_t *link = json_array_get(json_object_get(await(), "links"), 0);
    text[json_dumpb(json_object_get(link, key), text, sizeof text - 1, JSON_COMPACT)] = '\0';
    return text;
}

static void a_file_of_each_later_version_keeps_its_links_and_takes_labels(void **state)
{
    (void)state;
    static const char old[] = "69966fc3e2497fc8";
    for (int version = 2; version <= 5; version++) {
        for (int step = 2; step <= version; step++) {
            char name[32];
            size_t size = 0;
            text_format(name, sizeof name, "tests/unit/history-v%d.sql", step);
            char *script = read_file(source_path(name), &size);
            run_sql(script);
            free(script);
        }
        open_store();
        assert_int_equal(count_links(old, "pass"), 3);
        assert_string_equal(labels_of_link(old, 2, "flow_labels"), "");

        struct link_row *row = malloc(sizeof *row);
        *row = (struct link_row){3,
                                 {0, 1},
                                 .verdict = "fail",
                                 .has_labels = true,
                                 .first_label = 16000,
                                 .label_count = 32,
                                 .failed_labels = UINT64_C(1) << 31 | 2};
        store_put_links(the.store, old, (struct link_batch){.rows = row, .row_count = 1},
                        on_links_written, NULL);
        await();
        assert_string_equal(labels_of_link(old, 3, "failed_flow_labels"), "[16001,16031]");
        put_acceptance("new", "running", 0);
        open_store();
        assert_string_equal(text_at(get_acceptance("new"), "verdict"), "inconclusive");
        assert_int_equal(count_links(old, "pass"), 3);
        assert_int_equal(store_health(the.store)->state, STORE_HEALTHY);
        close_store();
        assert_int_equal(unlink(the.path), 0);
    }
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_damaged_header_is_set_aside),
        CASE(a_damaged_write_version_is_set_aside),
        CASE(a_damaged_schema_format_is_set_aside),
        CASE(a_damaged_table_is_set_aside),
        CASE(a_deleted_file_is_made_anew),
        CASE(files_that_are_swapped_keep_their_own_results),
        CASE(suspects_outlast_a_restart_until_they_are_too_old),
        CASE(a_newer_or_foreign_file_is_refused_untouched),
        CASE(a_file_of_the_first_version_opens),
        CASE(a_file_of_each_later_version_keeps_its_links_and_takes_labels),
        CASE(a_directory_serves_one_daemon),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
