/* rdmabench compare: two results side by side. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compare.h"
#include "follow.h"
#include "reply.h"

static bool is_sweep(const json_t *document)
{
    return reply_get(document, "coordinator") != NULL;
}

static json_t *load_file(const char *path)
{
    json_t *document = reply_load(path);
    if (!document || json_is_array(reply_get(document, "results")) || is_sweep(document))
        return document;
    output_error("%s holds no test or sweep; rdmabench test --json writes one", path);
    json_decref(document);
    return NULL;
}

/* NULL after printing why, with the exit status in `status`. */
static json_t *load(const struct invocation *invocation, const char *host, const char *name,
                    int *status)
{
    *status = STATUS_USAGE;
    if (!host || reply_names_file(name))
        return load_file(name);
    struct http http;
    const char *collection;
    json_t *document =
        http_open_for(&http, host, invocation) ? follow_find(&http, name, &collection) : NULL;
    if (!document)
        *status = http_report(&http);
    return document;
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

static void add_setting(struct table *table, const json_t *value)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15));
    const char *shown = json_is_string(value) ? json_string_value(value) : text;
    table_cell(table, STYLE_PLAIN, "%s", shown ? shown : "unset");
    free(text);
}

static void print_settings(const json_t *settings)
{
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

void compare_add_change(struct table *table, const json_t *row, enum unit unit)
{
    table_quantity(table, reply_number(row, "a"), unit);
    table_quantity(table, reply_number(row, "b"), unit);
    if (reply_get(row, "ratio"))
        table_cell(table, STYLE_BOLD, "%+.1f%%", (reply_number(row, "ratio") - 1) * 100);
    else
        table_cell(table, STYLE_PLAIN, "-");
}

json_t *compare_values(json_t *a, json_t *b)
{
    double ratio = a && b ? json_number_value(b) / json_number_value(a) : NAN;
    return json_pack("{s:O?, s:O?, s:o?}", "a", a, "b", b, "ratio", json_real(ratio));
}

static bool compare(const struct invocation *invocation, json_t *const pair[2])
{
    if (reply_get(pair[0], "stages") || reply_get(pair[1], "stages"))
        return output_error("to compare acceptances, give the earlier one to accept --baseline");
    if (is_sweep(pair[0]) != is_sweep(pair[1]))
        return output_error("one is a test and the other a sweep; give two of a kind");
    const struct comparer *comparer = is_sweep(pair[0]) ? &compare_sweeps : &compare_tests;
    json_t *comparison =
        json_pack("{s:O?, s:O?}", "a", reply_get(pair[0], "id"), "b", reply_get(pair[1], "id"));
    bool comparable = comparer->compare(pair, comparison);
    json_t *settings = json_array();
    compare_settings("", reply_get(pair[0], "request"), reply_get(pair[1], "request"), settings);
    json_object_set_new(comparison, "settings", settings);
    if (comparable && invocation_flag(invocation, "json")) {
        output_json(comparison);
    } else if (comparable) {
        comparer->print(pair, comparison);
        print_settings(reply_get(comparison, "settings"));
    }
    json_decref(comparison);
    return comparable;
}

static int run_compare(struct invocation *invocation)
{
    const char *const *arguments = invocation->arguments;
    const char *host = arguments[2] ? *arguments++ : NULL;
    int status = STATUS_OK;
    json_t *pair[2] = {load(invocation, host, arguments[0], &status), NULL};
    pair[1] = pair[0] ? load(invocation, host, arguments[1], &status) : NULL;
    if (pair[1])
        status = compare(invocation, pair) ? STATUS_OK : STATUS_USAGE;
    json_decref(pair[0]);
    json_decref(pair[1]);
    return status;
}

const struct command command_compare = {
    "compare",
    "[HOST] A B",
    2,
    3,
    "Compare two tests or two sweeps, each an id on HOST or a file from --json",
    .run = run_compare,
};
