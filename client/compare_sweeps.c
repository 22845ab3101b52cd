#include "base/text.h"
#include "compare.h"
#include "local_time.h"
#include "reply.h"
#include "report.h"
#include "suspect.h"
#include "sweep.h"

static const char *const figures[] = {"median", "min", "max"};

static bool same_members(const json_t *a, const json_t *b, const char *const *names)
{
    for (; *names; names++)
        if (!json_equal(json_object_get(a, *names), json_object_get(b, *names)))
            return false;
    return true;
}

static bool same_rails(const json_t *a, const json_t *b)
{
    return same_members(a, b, (const char *const[]){"rail", "to_rail", NULL});
}

static bool names_part(const json_t *suspect, const json_t *endpoint)
{
    const char *key = reply_is(suspect, "scope", "rail") ? "rail" : "host";
    bool by_port = !reply_is(suspect, "scope", "rail") && !reply_is(suspect, "scope", "host");
    size_t i;
    const json_t *other;
    json_array_foreach (reply_get(suspect, "endpoints"), i, other)
        if (same_members(other, endpoint,
                         (const char *const[]){key, by_port ? "device" : NULL, "port", NULL}))
            return true;
    return false;
}

/* The same part is meant, whatever was found wrong with it, and whichever end comes first. */
static bool same_suspect(const json_t *a, const json_t *b)
{
    /* Which pair stands for a fault in the fabric is chance. */
    if (suspect_is_in_fabric(a))
        return same_members(
            a, b,
            (const char *const[]){"scope", reply_is(a, "scope", "group") ? "group" : "switches",
                                  NULL});
    size_t i;
    const json_t *endpoint;
    json_array_foreach (reply_get(a, "endpoints"), i, endpoint)
        if (!names_part(b, endpoint))
            return false;
    return same_members(a, b, (const char *const[]){"scope", NULL});
}

/* [a, b] for each item of the two sweeps' lists at `path`, with null where one lacks it. */
static json_t *match(json_t *const sweeps[2], const char *path,
                     bool (*same)(const json_t *a, const json_t *b))
{
    json_t *matches = json_array();
    json_t *left = json_copy(reply_get(sweeps[1], path));
    size_t i;
    json_t *item;
    json_array_foreach (reply_get(sweeps[0], path), i, item) {
        size_t at = 0;
        while (at < json_array_size(left) && !same(item, json_array_get(left, at)))
            at++;
        json_array_append_new(matches, json_pack("[O O?]", item, json_array_get(left, at)));
        json_array_remove(left, at);
    }
    json_array_foreach (left, i, item)
        json_array_append_new(matches, json_pack("[n O]", item));
    json_decref(left);
    return matches;
}

static json_t *compare_rails(json_t *const sweeps[2])
{
    json_t *rows = json_array();
    json_t *matches = match(sweeps, "summary.rails", same_rails);
    size_t i;
    const json_t *rails;
    json_array_foreach (matches, i, rails) {
        const json_t *a = json_array_get(rails, 0);
        const json_t *b = json_array_get(rails, 1);
        const json_t *either = json_is_null(a) ? b : a;
        for (size_t f = 0; f < ARRAY_LENGTH(figures); f++) {
            json_t *row = json_pack("{s:O?, s:O?, s:s}", "rail", reply_get(either, "rail"),
                                    "to_rail", reply_get(either, "to_rail"), "figure", figures[f]);
            json_object_update_new(
                row, compare_values(reply_get(a, figures[f]), reply_get(b, figures[f])));
            json_array_append_new(rows, row);
        }
    }
    json_decref(matches);
    return rows;
}

static bool same_rail_and_size(const json_t *a, const json_t *b)
{
    return same_members(a, b, (const char *const[]){"rail", "size_bytes", NULL});
}

/* In bits a second, as the other figures are. */
static void add_collectives(json_t *const sweeps[2], json_t *rows)
{
    json_t *matches = match(sweeps, "summary.collectives", same_rail_and_size);
    size_t i;
    const json_t *pair;
    json_array_foreach (matches, i, pair) {
        const json_t *either = json_array_get(pair, json_is_null(json_array_get(pair, 0)));
        json_t *rail = reply_get(either, "rail");
        json_t *bus[2];
        char size[UNITS_TEXT_BYTES];
        units_format(reply_number(either, "size_bytes"), UNIT_BYTES, size);
        for (size_t side = 0; side < 2; side++)
            bus[side] = json_real(8 * reply_number(json_array_get(pair, side), "bus_bytes_per_s"));
        json_t *row = json_pack("{s:O?, s:O?, s:s+}", "rail", rail, "to_rail", rail, "figure",
                                "bus at ", size);
        json_object_update_new(row, compare_values(bus[0], bus[1]));
        json_array_append_new(rows, row);
        json_decref(bus[0]);
        json_decref(bus[1]);
    }
    json_decref(matches);
}

static json_t *compare_suspects(json_t *const sweeps[2])
{
    json_t *rows = json_array();
    json_t *matches = match(sweeps, "suspects", same_suspect);
    size_t i;
    json_t *suspects;
    json_array_foreach (matches, i, suspects)
        json_array_append_new(rows, json_pack("{s:O, s:O}", "a", json_array_get(suspects, 0), "b",
                                              json_array_get(suspects, 1)));
    json_decref(matches);
    return rows;
}

static bool compare(json_t *const sweeps[2], json_t *comparison)
{
    for (size_t i = 0; i < 2; i++)
        if (!reply_get(sweeps[i], "summary") || reply_get(sweeps[i], "plan"))
            return output_error("sweep %s has no figures to compare",
                                reply_text(sweeps[i], "id", "?"));
    if (sweep_unit(sweeps[0]) != sweep_unit(sweeps[1]))
        return output_error("one sweep measured bandwidth and the other round trips");
    json_object_set(comparison, "metric", reply_get(sweeps[0], "summary.metric"));
    json_object_set_new(comparison, "figures", compare_rails(sweeps));
    add_collectives(sweeps, reply_get(comparison, "figures"));
    json_object_set_new(comparison, "suspects", compare_suspects(sweeps));
    return true;
}

static void print_rails(const json_t *rows, enum unit unit)
{
    struct table table = {0};
    table_headings(&table, "rail|figure|>a|>b|>change");
    size_t i;
    const json_t *row;
    json_array_foreach (rows, i, row) {
        bool crosses = !reply_is(row, "to_rail", reply_text(row, "rail", ""));
        table_row(&table);
        table_cell(&table, STYLE_PLAIN, "%s%s%s", reply_text(row, "rail", "?"),
                   crosses ? " to " : "", crosses ? reply_text(row, "to_rail", "?") : "");
        table_cell(&table, STYLE_PLAIN, "%s", reply_text(row, "figure", ""));
        compare_add_change(&table, row, unit);
    }
    table_print(&table);
}

static void print_suspects(const json_t *rows)
{
    output_print(STYLE_PLAIN, "\n");
    output_print(STYLE_BOLD, "%s\n", json_array_size(rows) ? "Suspects" : "No suspects in either");
    size_t i;
    const json_t *row;
    json_array_foreach (rows, i, row) {
        const json_t *a = reply_get(row, "a");
        const json_t *b = reply_get(row, "b");
        output_print(b ? STYLE_BAD : STYLE_PLAIN, "  %s", !b ? "a only" : a ? "both  " : "b only");
        output_print(STYLE_PLAIN, "  %s\n", reply_text(b ? b : a, "evidence.detail", ""));
    }
}

static void print(json_t *const sweeps[2], const json_t *comparison)
{
    for (size_t i = 0; i < 2; i++) {
        char time[CLOCK_TEXT_BYTES];
        const json_t *summary = reply_get(sweeps[i], "summary");
        output_print(STYLE_PLAIN,
                     "%c: sweep %s  %s  %s: %.0f links passed, %.0f failed, %.0f untested\n",
                     "ab"[i], reply_text(sweeps[i], "id", "?"),
                     local_time_show(reply_text(sweeps[i], "created_at", ""), time),
                     reply_text(sweeps[i], "verdict", reply_text(sweeps[i], "state", "?")),
                     reply_number(summary, "passed"), reply_number(summary, "failed"),
                     reply_number(summary, "inconclusive"));
    }
    output_print(STYLE_PLAIN, "\n");
    print_rails(reply_get(comparison, "figures"), sweep_unit(sweeps[0]));
    print_suspects(reply_get(comparison, "suspects"));
}

const struct comparer compare_sweeps = {compare, print};
