#include <string.h>

#include "base/text.h"
#include "compare.h"
#include "local_time.h"
#include "reply.h"
#include "report.h"

static const char *const sides[] = {"local", "remote"};
static const char *const directions[] = {"forward", "reverse"};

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

/* Ports count too, since both ends may be on one host, or on two with one name. */
static int likeness(json_t *const tests[2], bool swapped)
{
    int score = 0;
    for (int side = 0; side < 2; side++) {
        const json_t *a = reply_get(tests[0], sides[side]);
        const json_t *b = reply_get(tests[1], sides[side ^ swapped]);
        if (json_equal(reply_get(a, "host"), reply_get(b, "host")))
            score += 3 + json_equal(reply_get(a, "device"), reply_get(b, "device")) +
                     json_equal(reply_get(a, "gid"), reply_get(b, "gid"));
    }
    return score;
}

static void swap_members(json_t *object, const char *const names[2])
{
    json_t *values[] = {json_incref(json_object_get(object, names[0])),
                        json_incref(json_object_get(object, names[1]))};
    for (int i = 0; i < 2; i++)
        if (json_object_set_new(object, names[i], values[!i]) != 0)
            json_object_del(object, names[i]);
}

/* Makes the second test's request read as if it had begun at the other end. A round trip that was
 * measured from one end only has gone both ways, so its figures stay where they are. Returns
 * whether the directions changed places. */
static bool turn_round(json_t *const tests[2])
{
    json_t *request = reply_get(tests[1], "request");
    swap_members(request, sides);
    if (strcmp(report_host(tests[0], "remote"), report_host(tests[1], "local")) == 0)
        json_object_set(request, "peer", reply_get(tests[0], "request.peer"));
    else
        json_object_set_new(request, "peer", json_string(report_host(tests[1], "local")));
    const char *direction = reply_text(request, "direction", "");
    bool one_way = !reply_is(request, "direction", "both");
    if (one_way && !reply_is(request, "kind", "bandwidth") &&
        reply_is(tests[0], "request.direction", direction))
        return false;
    swap_members(reply_get(request, "expect"), directions);
    if (one_way)
        json_object_set_new(request, "direction",
                            json_string(directions[strcmp(direction, "forward") == 0]));
    return true;
}

static const json_t *result_of_size(const json_t *test, double size)
{
    const json_t *results = reply_get(test, "results");
    for (size_t i = 0; i < json_array_size(results); i++)
        if (reply_number(json_array_get(results, i), "size_bytes") == size)
            return json_array_get(results, i);
    return NULL;
}

static void compare_size(json_t *const tests[2], bool swapped, double size, json_t *rows)
{
    for (int d = 0; d < 2; d++) {
        const json_t *flows[] = {
            reply_get(result_of_size(tests[0], size), directions[d]),
            reply_get(result_of_size(tests[1], size), directions[d ^ swapped])};
        for (const struct metric *metric = metrics; metric < metrics + ARRAY_LENGTH(metrics);
             metric++) {
            json_t *values[2] = {NULL, NULL};
            for (size_t i = 0; i < 2; i++)
                if (reply_is(tests[i], "request.kind", "bandwidth") == metric->of_bandwidth)
                    values[i] = reply_get(flows[i], metric->path);
            if (!values[0] && !values[1])
                continue;
            json_t *row =
                json_pack("{s:I, s:s, s:s, s:s, s:s}", "size_bytes", (json_int_t)size, "direction",
                          directions[d], "from", report_host(tests[0], sides[d]), "to",
                          report_host(tests[0], sides[!d]), "figure", metric->path);
            json_object_update_new(row, compare_values(values[0], values[1]));
            json_array_append_new(rows, row);
        }
    }
}

static bool compare(json_t *const tests[2], json_t *comparison)
{
    bool swapped = likeness(tests, true) > likeness(tests, false) && turn_round(tests);
    json_t *rows = json_array();
    for (size_t i = 0; i < 2; i++) {
        const json_t *results = reply_get(tests[i], "results");
        for (size_t r = 0; r < json_array_size(results); r++) {
            double size = reply_number(json_array_get(results, r), "size_bytes");
            if (size > 0 && size < 0x1p53 && (i == 0 || !result_of_size(tests[0], size)))
                compare_size(tests, swapped, size, rows);
        }
    }
    json_object_set_new(comparison, "swapped", json_boolean(swapped));
    json_object_set_new(comparison, "figures", rows);
    return true;
}

/* Both tests' hosts are named where they differ. */
static void add_hosts(struct table *table, json_t *const tests[2], bool swapped, const json_t *row)
{
    int from = reply_is(row, "direction", "reverse") ^ swapped;
    const char *second[] = {report_host(tests[1], sides[from]),
                            report_host(tests[1], sides[!from])};
    char other[600] = "";
    if (reply_get(row, "b") &&
        !(reply_is(row, "from", second[0]) && reply_is(row, "to", second[1])))
        text_format(other, sizeof other, " (b: %s -> %s)", second[0], second[1]);
    table_cell(table, STYLE_PLAIN, "%s -> %s%s", reply_text(row, "from", "?"),
               reply_text(row, "to", "?"), other);
}

static void print(json_t *const tests[2], const json_t *comparison)
{
    for (size_t i = 0; i < 2; i++) {
        char kind[96];
        char time[CLOCK_TEXT_BYTES];
        output_print(STYLE_PLAIN, "%c: test %s  %s  %s  %s -> %s  %s\n", "ab"[i],
                     reply_text(tests[i], "id", "?"),
                     local_time_show(reply_text(tests[i], "created_at", ""), time),
                     report_kind(tests[i], kind, sizeof kind), report_host(tests[i], "local"),
                     report_host(tests[i], "remote"),
                     reply_text(tests[i], "verdict", reply_text(tests[i], "state", "?")));
    }
    output_print(STYLE_PLAIN, "\n");
    const json_t *rows = reply_get(comparison, "figures");
    if (json_array_size(rows) == 0) {
        output_print(STYLE_PLAIN, "Neither test measured anything.\n");
        return;
    }
    struct table table = {0};
    table_headings(&table, ">size|direction|hosts|figure|>a|>b|>change");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const struct metric *metric = metrics;
        while (!reply_is(row, "figure", metric->path))
            metric++;
        table_row(&table);
        table_quantity(&table, reply_number(row, "size_bytes"), UNIT_BYTES);
        table_cell(&table, STYLE_PLAIN, "%s", reply_text(row, "direction", ""));
        add_hosts(&table, tests, json_is_true(reply_get(comparison, "swapped")), row);
        table_cell(&table, STYLE_PLAIN, "%s", metric->name);
        compare_add_change(&table, row, metric->unit);
    }
    table_print(&table);
}

const struct comparer compare_tests = {compare, print};
