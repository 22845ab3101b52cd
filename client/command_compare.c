/* rdmabench compare: two results side by side. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "follow.h"
#include "reply.h"
#include "report.h"

static const struct metric {
    const char *path;
    const char *name;
    enum unit unit;
    bool of_bandwidth;
} metrics[] = {
    {"bits_per_s", "bandwidth", UNIT_BITS_PER_S, true},
    {"offered_bits_per_s", "offered", UNIT_BITS_PER_S, true},
    {"latency.p50_ns", "median", UNIT_NS, false},
    {"latency.p99_ns", "p99", UNIT_NS, false},
};

static json_t *load_file(const char *path)
{
    json_t *test = reply_load(path);
    if (!test || json_is_array(reply_get(test, "results")))
        return test;
    output_error("%s holds no test; rdmabench test --json writes one", path);
    json_decref(test);
    return NULL;
}

/* NULL after printing why, with the exit status in `status`. */
static json_t *load(const struct invocation *invocation, const char *host, const char *name,
                    int *status)
{
    *status = STATUS_USAGE;
    if (!host || strpbrk(name, "./") || access(name, F_OK) == 0)
        return load_file(name);
    struct http http;
    char path[HTTP_PATH_BYTES];
    follow_path(path, "/v1/tests", name, "");
    json_t *test = http_open_for(&http, host, invocation) ? http_get(&http, path) : NULL;
    if (!test)
        *status = http_report(&http);
    return test;
}

static const json_t *result_of_size(const json_t *test, double size)
{
    const json_t *results = reply_get(test, "results");
    for (size_t i = 0; i < json_array_size(results); i++)
        if (reply_number(json_array_get(results, i), "size_bytes") == size)
            return json_array_get(results, i);
    return NULL;
}

static void compare_size(json_t *const tests[2], double size, json_t *rows)
{
    static const char *const directions[] = {"forward", "reverse"};
    for (size_t d = 0; d < ARRAY_LENGTH(directions); d++) {
        for (const struct metric *metric = metrics; metric < metrics + ARRAY_LENGTH(metrics);
             metric++) {
            json_t *values[2] = {NULL, NULL};
            for (size_t i = 0; i < 2; i++)
                if (reply_is(tests[i], "request.kind", "bandwidth") == metric->of_bandwidth)
                    values[i] = reply_get(reply_get(result_of_size(tests[i], size), directions[d]),
                                          metric->path);
            if (!values[0] && !values[1])
                continue;
            double ratio = values[0] && values[1]
                               ? json_number_value(values[1]) / json_number_value(values[0])
                               : NAN;
            json_array_append_new(rows, json_pack("{s:I, s:s, s:s, s:O?, s:O?, s:o?}", "size_bytes",
                                                  (json_int_t)size, "direction", directions[d],
                                                  "figure", metric->path, "a", values[0], "b",
                                                  values[1], "ratio", json_real(ratio)));
        }
    }
}

static json_t *compare_figures(json_t *const tests[2])
{
    json_t *rows = json_array();
    for (size_t i = 0; i < 2; i++) {
        const json_t *results = reply_get(tests[i], "results");
        for (size_t r = 0; r < json_array_size(results); r++) {
            double size = reply_number(json_array_get(results, r), "size_bytes");
            if (size > 0 && size < 0x1p53 && (i == 0 || !result_of_size(tests[0], size)))
                compare_size(tests, size, rows);
        }
    }
    return rows;
}

static void compare_settings(const char *name, json_t *a, json_t *b, json_t *rows)
{
    if (!json_is_object(a) && !json_is_object(b)) {
        if ((a || b) && !json_equal(a, b))
            json_array_append_new(rows,
                                  json_pack("{s:s, s:O?, s:O?}", "name", name, "a", a, "b", b));
        return;
    }
    json_t *keys = json_object();
    json_object_update(keys, a);
    json_object_update(keys, b);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (keys, key, value) {
        char inner[256];
        text_format(inner, sizeof inner, "%s%s%s", name, *name ? "." : "", key);
        json_t *in_a = json_object_get(a, key);
        json_t *in_b = json_object_get(b, key);
        compare_settings(inner, json_is_null(in_a) ? NULL : in_a, json_is_null(in_b) ? NULL : in_b,
                         rows);
    }
    json_decref(keys);
}

static void print_figures(const json_t *rows)
{
    if (json_array_size(rows) == 0) {
        output_print(STYLE_PLAIN, "Neither test measured anything.\n");
        return;
    }
    struct table table = {0};
    table_headings(&table, ">size|direction|figure|>a|>b|>change");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const struct metric *metric = metrics;
        while (!reply_is(row, "figure", metric->path))
            metric++;
        table_row(&table);
        table_quantity(&table, reply_number(row, "size_bytes"), UNIT_BYTES);
        table_cell(&table, STYLE_PLAIN, "%s", reply_text(row, "direction", ""));
        table_cell(&table, STYLE_PLAIN, "%s", metric->name);
        table_quantity(&table, reply_number(row, "a"), metric->unit);
        table_quantity(&table, reply_number(row, "b"), metric->unit);
        if (reply_get(row, "ratio"))
            table_cell(&table, STYLE_BOLD, "%+.1f%%", (reply_number(row, "ratio") - 1) * 100);
    }
    table_print(&table);
}

static void add_setting(struct table *table, const json_t *value)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15));
    const char *shown = json_is_string(value) ? json_string_value(value) : text;
    table_cell(table, STYLE_PLAIN, "%s", shown ? shown : "unset");
    free(text);
}

static void print_comparison(json_t *const tests[2], const json_t *comparison)
{
    for (size_t i = 0; i < 2; i++) {
        char kind[96];
        output_print(STYLE_PLAIN, "%c: test %s  %s  %s -> %s  %s\n", "ab"[i],
                     reply_text(tests[i], "id", "?"), report_kind(tests[i], kind, sizeof kind),
                     report_host(tests[i], "local"), report_host(tests[i], "remote"),
                     reply_text(tests[i], "verdict", reply_text(tests[i], "state", "?")));
    }
    output_print(STYLE_PLAIN, "\n");
    print_figures(reply_get(comparison, "figures"));

    const json_t *settings = reply_get(comparison, "settings");
    if (json_array_size(settings) == 0)
        return;
    struct table table = {0};
    table_headings(&table, "setting|a|b");
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const json_t *row = json_array_get(settings, i);
        table_row(&table);
        table_cell(&table, STYLE_PLAIN, "%s", reply_text(row, "name", ""));
        add_setting(&table, reply_get(row, "a"));
        add_setting(&table, reply_get(row, "b"));
    }
    output_print(STYLE_PLAIN, "\n");
    table_print(&table);
}

static int run_compare(struct invocation *invocation)
{
    const char *const *arguments = invocation->arguments;
    const char *host = arguments[2] ? *arguments++ : NULL;
    int status = STATUS_OK;
    json_t *tests[2] = {load(invocation, host, arguments[0], &status), NULL};
    tests[1] = tests[0] ? load(invocation, host, arguments[1], &status) : NULL;
    if (tests[1]) {
        json_t *settings = json_array();
        compare_settings("", reply_get(tests[0], "request"), reply_get(tests[1], "request"),
                         settings);
        json_t *comparison = json_pack("{s:O?, s:O?, s:o, s:o}", "a", reply_get(tests[0], "id"),
                                       "b", reply_get(tests[1], "id"), "figures",
                                       compare_figures(tests), "settings", settings);
        if (invocation_flag(invocation, "json"))
            output_json(comparison);
        else
            print_comparison(tests, comparison);
        json_decref(comparison);
        status = STATUS_OK;
    }
    json_decref(tests[0]);
    json_decref(tests[1]);
    return status;
}

const struct command command_compare = {
    "compare",
    "[HOST] A B",
    2,
    3,
    "Compare two tests, each an id on HOST or a file from --json",
    .run = run_compare,
};
