#include "store_rig.h"

#include "store/acceptances.h"

#include <event2/thread.h>
#include <ftw.h>
#include <signal.h>

struct store_rig the;

int set_up(void **state)
{
    (void)state;
    memset(&the, 0, sizeof the);
    evthread_use_pthreads();
    (void)signal(SIGXFSZ, SIG_IGN);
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

void limit_files_to(rlim_t bytes)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    setrlimit(RLIMIT_FSIZE, &limit);
}

void close_store(void)
{
    store_close(the.store);
    the.store = NULL;
}

int tear_down(void **state)
{
    (void)state;
    limit_files_to(RLIM_INFINITY);
    sem_post(&the.disk);
    close_store();
    json_decref(the.answer);
    event_base_free(the.base);
    return nftw(the.directory, remove_entry, 4, FTW_DEPTH);
}

bool try_open(const char *directory)
{
    close_store();
    the.store = store_open(the.base, directory, &the.config, the.error, sizeof the.error);
    return the.store != NULL;
}

void open_store(void)
{
    if (!try_open(the.directory))
        fail_msg("%s", the.error);
}

void on_read(json_t *json, const struct problem *problem, void *arg)
{
    (void)arg;
    json_decref(the.answer);
    the.answer = json_incref(json);
    the.problem = problem ? *problem : (struct problem){0};
    the.answered = true;
}

void on_written(void *arg)
{
    on_read(NULL, NULL, arg);
}

json_t *await(void)
{
    while (!the.answered)
        event_base_loop(the.base, EVLOOP_ONCE);
    the.answered = false;
    return the.answer;
}

json_t *get(const char *id)
{
    store_get_test(the.store, id, on_read, NULL);
    return await();
}

json_t *get_sweep(const char *id)
{
    store_get_sweep(the.store, id, on_read, NULL);
    return await();
}

const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    assert_non_null(text);
    return text;
}

json_t *document_of(struct sample sample)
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

void put_sample(struct sample sample)
{
    json_t *document = document_of(sample);
    if (sample.state && strcmp(sample.state, "queued") == 0)
        json_object_set_new(document, "queued_on", json_string("remote"));
    store_put_test(the.store, document, on_written, NULL);
    json_decref(document);
    await();
}

void put_many(int count, int padding)
{
    for (int i = 0; i < count; i++) {
        char id[16];
        text_format(id, sizeof id, "t%d", i);
        put(id, .age_ms = (int64_t)(count - i) * 1000, .padding = padding);
    }
}

const char *list_with(const char *const *parameters)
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

void settle(void)
{
    while (the.store->pruning || !TAILQ_EMPTY(&the.store->jobs))
        event_base_loop(the.base, EVLOOP_ONCE);
}

void run_sql(const char *text)
{
    sqlite3 *db = NULL;
    assert_int_equal(sqlite3_open(the.path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, text, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

void assert_interrupted(const char *id, const char *side)
{
    json_t *document = get(id);
    assert_string_equal(text_at(document, "state"), "failed");
    assert_string_equal(text_at(document, "verdict"), "inconclusive");
    assert_string_equal(text_at(json_object_get(document, "error"), "code"), "interrupted");
    assert_string_equal(text_at(json_object_get(document, "error"), "side"), side);
    assert_false(json_is_string(json_object_get(document, "queued_on")));
}

const char *finding(const char *code)
{
    static char detail[1024];
    json_t *findings = store_findings(the.store);
    detail[0] = '\0';
    for (size_t i = 0; i < json_array_size(findings); i++)
        if (strcmp(text_at(json_array_get(findings, i), "code"), code) == 0)
            text_copy(detail, sizeof detail, text_at(json_array_get(findings, i), "detail"));
    json_decref(findings);
    return detail;
}

static void on_links_written(const struct problem *failure, void *arg)
{
    on_read(NULL, failure, arg);
}

static void put_sweep_state(const char *id, const char *state)
{
    json_t *sweep = json_pack("{ss ss s{si} s[ss] s[] s[{ss} {ss}]}", "id", id, "state", state,
                              "summary", "links", 1, "suspects", "a", "b", "warnings", "links",
                              "verdict", "pass", "verdict", "fail");
    store_put_sweep(the.store, sweep, on_written, NULL);
    json_decref(sweep);
    await();
}

double figure_between(uint32_t from, uint32_t to)
{
    return 1e9 * (1 + from) + 1234567.89 * to;
}

void begin_sweep(const char *id, uint32_t hosts, uint32_t bad_hosts)
{
    put_sweep_state(id, "running");
    struct link_batch batch = {.endpoints = json_array(),
                               .rail_count = 1,
                               .rows = calloc((size_t)hosts * hosts, sizeof *batch.rows)};
    for (uint32_t from = 0; from < hosts; from++) {
        json_array_append_new(batch.endpoints,
                              json_pack("{so ss}", "host", json_sprintf("n%u", from), "rail", "r"));
        for (uint32_t to = 0; to < hosts; to++) {
            if (to == from)
                continue;
            batch.rows[batch.row_count] = (struct link_row){
                .index = (uint32_t)batch.row_count,
                .ends = {from, to},
                .flags = 5,
                .verdict = to < bad_hosts ? "fail" : "pass",
                .bits_per_s = figure_between(from, to),
                .p50_ns = 0.1,
                .p99_ns = 0.2,
            };
            batch.row_count++;
        }
    }
    store_put_links(the.store, id, batch, on_links_written, NULL);
    await();
    assert_int_equal(the.problem.status, 0);
}

void put_sweep(const char *id, uint32_t hosts, uint32_t bad_hosts)
{
    begin_sweep(id, hosts, bad_hosts);
    put_sweep_state(id, "completed");
}

size_t count_links(const char *id, const char *verdict)
{
    struct link_filter filter = {.limit = 3000};
    text_copy(filter.verdict, sizeof filter.verdict, verdict);
    for (size_t count = 0;;) {
        store_list_links(the.store, id, &filter, on_read, NULL);
        assert_non_null(await());
        count += json_array_size(json_object_get(the.answer, "links"));
        const char *cursor = json_string_value(json_object_get(the.answer, "next_cursor"));
        if (!cursor)
            return count;
        assert_true(store_link_filter_set(&filter, "cursor", cursor, &the.problem));
    }
}

void put_acceptance(const char *id, const char *state, size_t padding)
{
    json_t *document = json_pack("{ss ss so}", "id", id, "state", state, "padding",
                                 json_sprintf("%*s", (int)padding, ""));
    store_put_acceptance(the.store, document, on_written, NULL);
    json_decref(document);
    await();
}

json_t *get_acceptance(const char *id)
{
    store_get_acceptance(the.store, id, on_read, NULL);
    return await();
}
