/* A sweep, for people. */
#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "fabric_drawing.h"
#include "reply.h"
#include "suspect.h"
#include "sweep.h"
#include "table.h"

#define MAX_MATRICES 16
#define MAX_LOST_HOSTS 20
#define MAX_LEAVES 32

enum unit sweep_unit(const json_t *sweep)
{
    return reply_is(sweep, "summary.metric", "p50_ns") ? UNIT_NS : UNIT_BITS_PER_S;
}

void sweep_print_lost_hosts(const json_t *sweep)
{
    const json_t *hosts = reply_get(sweep, "hosts");
    size_t lost = 0;
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *host = json_array_get(hosts, i);
        if (reply_get(host, "error") && lost++ < MAX_LOST_HOSTS)
            output_print(STYLE_WARNING, "Not tested: %s, %s. %s\n", reply_text(host, "host", "?"),
                         reply_text(host, "error.code", ""), reply_text(host, "error.detail", ""));
    }
    if (lost > MAX_LOST_HOSTS)
        output_print(STYLE_WARNING, "Not tested: %zu more hosts\n", lost - MAX_LOST_HOSTS);
}

static void print_rail_heading(const json_t *rail, enum unit unit, bool shared)
{
    char median[UNITS_TEXT_BYTES] = "not measured";
    bool crosses = !reply_is(rail, "to_rail", reply_text(rail, "rail", ""));
    if (reply_get(rail, "median"))
        units_format(reply_number(rail, "median"), unit, median);
    output_print(STYLE_PLAIN, "\n");
    output_print(STYLE_BOLD, "Rail %s%s%s", reply_text(rail, "rail", "?"),
                 crosses ? " to rail " : "", crosses ? reply_text(rail, "to_rail", "?") : "");
    output_print(STYLE_PLAIN, ": median %s, ", median);
    if (reply_get(rail, "link_ratio"))
        output_print(STYLE_PLAIN, "%s%.3g%% of its link rate of %s, ", shared ? "together " : "",
                     100 * reply_number(rail, "link_ratio"),
                     units_format(reply_number(rail, "link_bits_per_s"), unit, median));
    output_print(STYLE_PLAIN, "%.0f of %.0f links passed\n", reply_number(rail, "passed"),
                 reply_number(rail, "links"));
}

/* Without the history there is no matrix, but the rest still stands. */
static void print_rails(struct http *http, const json_t *sweep)
{
    const json_t *rails = reply_get(sweep, "summary.rails");
    bool has_matrices = true;
    size_t drawn = 0;
    for (size_t i = 0; i < json_array_size(rails); i++) {
        const json_t *rail = json_array_get(rails, i);
        bool worth_it = json_array_size(rails) <= MAX_MATRICES || reply_number(rail, "failed") > 0;
        print_rail_heading(rail, sweep_unit(sweep), reply_get(sweep, "summary.incast") != NULL);
        if (has_matrices && worth_it && drawn++ < MAX_MATRICES)
            has_matrices =
                sweep_print_matrix(http, sweep, rail) || output_error("no matrix: %s", http->error);
    }
    if (drawn > 0 && has_matrices)
        output_print(STYLE_DIM,
                     "Rows send and columns receive. * and X failed, ? was not tested.\n");
    if (json_array_size(reply_get(sweep, "summary.collectives")))
        output_print(STYLE_DIM,
                     "The medians are of ordinary tests, which follow the collective.\n");
}

static void print_incast(const json_t *sweep)
{
    const json_t *entries = reply_get(sweep, "summary.incast");
    struct table table = {0};
    if (json_array_size(entries) == 0)
        return;
    output_print(STYLE_PLAIN, "\n");
    table_headings(&table, "shared port|>round|>hosts|>total|>slowest|>fairness|>overlap");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        table_row(&table);
        table_cell(&table, STYLE_PLAIN, "%s %s", reply_text(entry, "target.host", "?"),
                   reply_text(entry, "target.device", "?"));
        table_count(&table, reply_number(entry, "round"));
        table_count(&table, (double)json_array_size(reply_get(entry, "members")));
        table_quantity(&table, reply_number(entry, "total_bits_per_s"), UNIT_BITS_PER_S);
        table_quantity(&table, reply_number(entry, "min_bits_per_s"), UNIT_BITS_PER_S);
        table_cell(&table, STYLE_PLAIN, "%.3f", reply_number(entry, "fairness"));
        table_cell(&table, STYLE_PLAIN, "%.0f%%", 100 * reply_number(entry, "overlap_ratio"));
    }
    table_print(&table);
}

static int by_oversubscription(const void *a, const void *b)
{
    double first = fmax(reply_number(*(const json_t *const *)a, "oversubscription"), 0);
    double second = fmax(reply_number(*(const json_t *const *)b, "oversubscription"), 0);
    return (first < second) - (first > second);
}

static void add_leaf(struct table *table, const json_t *leaf)
{
    table_row(table);
    table_cell(table, STYLE_PLAIN, "%s", reply_text(leaf, "switch", "?"));
    table_cell(table, STYLE_PLAIN, "%s", reply_text(leaf, "rail", "-"));
    table_count(table, reply_number(leaf, "ports"));
    table_count(table, reply_number(leaf, "loaded_ports"));
    table_quantity(table, reply_number(leaf, "within_bits_per_s"), UNIT_BITS_PER_S);
    table_quantity(table, reply_number(leaf, "out_bits_per_s"), UNIT_BITS_PER_S);
    table_quantity(table, reply_number(leaf, "in_bits_per_s"), UNIT_BITS_PER_S);
    if (reply_get(leaf, "oversubscription"))
        table_cell(table, STYLE_PLAIN, "%.2f:1", reply_number(leaf, "oversubscription"));
    else
        table_cell(table, STYLE_PLAIN, "-");
}

/* Of many, those that are most oversubscribed. */
static void print_leaves(const json_t *sweep)
{
    const json_t *leaves = reply_get(sweep, "summary.leaves");
    size_t count = json_array_size(leaves);
    const json_t **order = count ? calloc(count, sizeof(json_t *)) : NULL;
    if (!order)
        return;
    for (size_t i = 0; i < count; i++)
        order[i] = json_array_get(leaves, i);
    if (count > MAX_LEAVES)
        qsort(order, count, sizeof(json_t *), by_oversubscription);

    struct table table = {0};
    output_print(STYLE_PLAIN, "\n");
    table_headings(&table, "leaf|rail|>ports|>loaded|>within|>out|>in|>oversubscription");
    for (size_t i = 0; i < count && i < MAX_LEAVES; i++)
        add_leaf(&table, order[i]);
    table_print(&table);
    if (count > MAX_LEAVES)
        output_print(STYLE_DIM, "These are the most oversubscribed of %zu; --json has them all.\n",
                     count);
    free(order);
}

static void print_coverage(const json_t *sweep)
{
    const json_t *coverage =
        reply_get(sweep, reply_get(sweep, "plan") ? "plan.coverage" : "summary.coverage");
    if (!coverage || !reply_get(sweep, "topology"))
        return;
    output_print(STYLE_PLAIN, "Coverage: %.0f of %.0f ports",
                 reply_number(coverage, "ports_covered"), reply_number(coverage, "ports"));
    if (reply_get(coverage, "uplinks"))
        output_print(STYLE_PLAIN, ", %.0f of %.0f known uplinks",
                     reply_number(coverage, "uplinks_covered"), reply_number(coverage, "uplinks"));
    output_print(STYLE_PLAIN, "\n");
}

/* The default checks show only when they are missed. */
static void print_check(const json_t *check)
{
    const char *verdict = reply_text(check, "verdict", "?");
    const char *rail = reply_text(check, "rail", "?");
    bool baseline = reply_is(check, "name", "max_drop_ratio");
    double percent = 100 * reply_number(check, "measured");
    const char *detail = reply_text(check, "detail", NULL);
    if (!baseline && !detail && reply_is(check, "verdict", "pass"))
        return;
    output_print(output_verdict_style(verdict), "%s", verdict);
    if (detail)
        output_print(STYLE_PLAIN, "  rail %s: %s\n", rail, detail);
    else if (!baseline)
        output_print(STYLE_PLAIN, "  rail %s has %.3g%% of %s, and needs %.3g%%\n", rail, percent,
                     reply_is(check, "name", "min_link_ratio") ? "its link rate"
                                                               : "the best other rail's bandwidth",
                     100 * reply_number(check, "limit"));
    else if (isnan(percent))
        output_print(STYLE_PLAIN, "  rail %s against the baseline: nothing to compare\n", rail);
    else
        output_print(STYLE_PLAIN, "  rail %s against the baseline: %+.1f%%\n", rail, -percent);
}

static void print_checks_and_warnings(const json_t *sweep)
{
    size_t index = 0;
    json_t *item = NULL;
    json_array_foreach (reply_get(sweep, "checks"), index, item)
        print_check(item);
    json_array_foreach (reply_get(sweep, "warnings"), index, item)
        output_print(STYLE_WARNING, "warning: %s\n", reply_text(item, "detail", ""));
}

static void print_plan(const json_t *plan)
{
    char time[UNITS_TEXT_BYTES] = "an unknown time";
    if (reply_get(plan, "estimated_s"))
        units_format(reply_number(plan, "estimated_s"), UNIT_SECONDS, time);
    output_print(STYLE_BOLD, "Plan: %.0f links from %.0f tests in %.0f rounds, in about %s\n",
                 reply_number(plan, "links"), reply_number(plan, "tests"),
                 reply_number(plan, "rounds"), time);
}

void sweep_print_error(const json_t *sweep)
{
    if (reply_get(sweep, "error")) {
        output_print(STYLE_BAD, "%s: %s\n", reply_text(sweep, "error.code", "?"),
                     reply_text(sweep, "error.detail", ""));
        output_print(STYLE_PLAIN, "%s\n", reply_text(sweep, "error.hint", ""));
    }
}

static void print_verdict(const struct http *http, const json_t *sweep)
{
    const json_t *summary = reply_get(sweep, "summary");
    const char *verdict = reply_text(sweep, "verdict", "no verdict yet");
    char time[UNITS_TEXT_BYTES];
    output_print(output_verdict_style(verdict), "%s", verdict);
    if (!reply_is(sweep, "state", "completed"))
        output_print(STYLE_PLAIN, " (%s)", reply_text(sweep, "state", "?"));
    if (summary)
        output_print(STYLE_PLAIN,
                     ": %.0f links passed, %.0f failed, %.0f untested; %.0f hosts in %s",
                     reply_number(summary, "passed"), reply_number(summary, "failed"),
                     reply_number(summary, "inconclusive"), reply_number(summary, "hosts"),
                     units_format(reply_number(summary, "duration_s"), UNIT_SECONDS, time));
    output_print(STYLE_PLAIN, "\n");
    sweep_print_error(sweep);
    if (!http_is_temporary())
        output_print(STYLE_DIM, "sweep %s on %s\n", reply_text(sweep, "id", "?"), http->origin);
}

void sweep_print_report(struct http *http, const json_t *sweep)
{
    /* Scripts for nccl-tests take every line that is no comment for a row of its table. */
    output_set_commented(reply_get(sweep, "summary.collectives") != NULL);
    if (reply_get(sweep, "summary"))
        suspect_print_all(reply_get(sweep, "suspects"));
    sweep_print_lost_hosts(sweep);
    fabric_drawing_print(reply_get(sweep, "topology"), reply_get(sweep, "suspects"));
    print_rails(http, sweep);
    print_incast(sweep);
    print_leaves(sweep);
    sweep_print_workloads(sweep);
    output_print(STYLE_PLAIN, "\n");
    print_checks_and_warnings(sweep);
    print_coverage(sweep);
    if (reply_get(sweep, "plan"))
        print_plan(reply_get(sweep, "plan"));
    else
        print_verdict(http, sweep);
}
