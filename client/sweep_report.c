/* A sweep, for people. */
#include <math.h>
#include <string.h>

#include "follow.h"
#include "reply.h"
#include "sweep.h"
#include "table.h"

#define MAX_HOSTS_WITH_FIGURES 12
#define MAX_MATRIX_HOSTS "128"
#define MAX_MATRICES 16
#define MAX_LOST_HOSTS 20

enum unit sweep_unit(const json_t *sweep)
{
    return reply_is(sweep, "summary.metric", "p50_ns") ? UNIT_NS : UNIT_BITS_PER_S;
}

static void print_suspects(const json_t *sweep)
{
    const json_t *suspects = reply_get(sweep, "suspects");
    output_print(json_array_size(suspects) ? STYLE_BAD : STYLE_BOLD, "%s\n",
                 json_array_size(suspects) ? "Suspects" : "No suspects");
    for (size_t i = 0; i < json_array_size(suspects); i++) {
        const json_t *suspect = json_array_get(suspects, i);
        output_print(STYLE_BAD, "  %s (%s)", reply_text(suspect, "scope", "?"),
                     reply_text(suspect, "direction", "?"));
        output_print(STYLE_PLAIN, "  %s\n", reply_text(suspect, "evidence.detail", ""));
        if (reply_get(suspect, "evidence.error")) {
            output_print(STYLE_PLAIN, "    %s\n", reply_text(suspect, "evidence.error.detail", ""));
            output_print(STYLE_DIM, "    %s\n", reply_text(suspect, "evidence.error.hint", ""));
        }
    }
}

static void print_lost_hosts(const json_t *sweep)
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

static enum style style_of(char verdict)
{
    static const char letters[] = "pfi";
    static const enum style styles[] = {STYLE_GOOD, STYLE_BAD, STYLE_WARNING, STYLE_DIM};
    return styles[strchrnul(letters, verdict) - letters];
}

static const char *text_at(const json_t *matrix, const char *key, size_t index)
{
    const char *text = json_string_value(json_array_get(reply_get(matrix, key), index));
    return text ? text : "";
}

static void add_figure(struct table *table, const json_t *figure, char verdict, double scale)
{
    if (json_is_number(figure))
        table_cell(table, style_of(verdict), "%.4g%s", json_number_value(figure) / scale,
                   verdict == 'f' ? "*" : "");
    else
        table_cell(table, style_of(verdict), "%s",
                   verdict == 'f'   ? "X"
                   : verdict == 'i' ? "?"
                   : verdict == 'd' ? "d"
                                    : ".");
}

static void print_figures(const json_t *matrix, enum unit unit, double median)
{
    static const char *const names[][4] = {{"bit/s", "kbit/s", "Mbit/s", "Gbit/s"},
                                           {"ns", "us", "ms", "s"}};
    int thousands = (int)fmin(floor(log10(fmax(median, 1)) / 3), 3);
    size_t count = json_array_size(reply_get(matrix, "from_hosts"));
    struct table table = {0};
    char headings[128];
    text_copy(headings, sizeof headings, names[unit == UNIT_NS][thousands]);
    for (size_t x = 0; x < count; x++)
        text_append(headings, sizeof headings, "|>to %zu", x + 1);
    table_headings(&table, headings);
    for (size_t y = 0; y < count; y++) {
        const json_t *figures = json_array_get(reply_get(matrix, "figures"), y);
        const char *verdicts = text_at(matrix, "verdicts", y);
        table_row(&table);
        table_cell(&table, STYLE_PLAIN, "%2zu %s", y + 1, text_at(matrix, "from_hosts", y));
        for (size_t x = 0; x < count && verdicts[x]; x++)
            add_figure(&table, json_array_get(figures, x), verdicts[x], pow(1000, thousands));
    }
    table_print(&table);
}

/* One character a link, the columns in the order of the rows. */
static void print_marks(const json_t *matrix)
{
    static const char *const marks[] = {
        [STYLE_GOOD] = "o", [STYLE_BAD] = "X", [STYLE_WARNING] = "?", [STYLE_DIM] = "."};
    for (size_t y = 0; y < json_array_size(reply_get(matrix, "from_hosts")); y++) {
        for (const char *verdict = text_at(matrix, "verdicts", y); *verdict; verdict++)
            output_print(style_of(*verdict), "%s",
                         *verdict == 'd' ? "d" : marks[style_of(*verdict)]);
        output_print(STYLE_PLAIN, " %s\n", text_at(matrix, "from_hosts", y));
    }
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

static bool print_matrix(struct http *http, const json_t *sweep, const json_t *rail)
{
    char path[HTTP_PATH_BYTES];
    follow_path(path, SWEEPS_PATH, reply_text(sweep, "id", ""), "/matrix");
    http_path_query(path, "rail", reply_text(rail, "rail", NULL));
    http_path_query(path, "to_rail", reply_text(rail, "to_rail", NULL));
    http_path_query(path, "size", MAX_MATRIX_HOSTS);
    json_t *matrix = http_get(http, path);
    if (!matrix)
        return false;
    size_t shown = json_array_size(reply_get(matrix, "from_hosts"));
    if (shown <= MAX_HOSTS_WITH_FIGURES)
        print_figures(matrix, sweep_unit(sweep), reply_number(rail, "median"));
    else
        print_marks(matrix);
    if (json_array_size(reply_get(matrix, "dropped")) > 1)
        output_print(STYLE_DIM, "d: the history has dropped this link's result.\n");
    if ((double)shown < reply_number(sweep, "summary.hosts"))
        output_print(STYLE_DIM, "These are the first %zu hosts; --csv has every link.\n", shown);
    json_decref(matrix);
    return true;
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
                print_matrix(http, sweep, rail) || output_error("no matrix: %s", http->error);
    }
    if (drawn > 0 && has_matrices)
        output_print(STYLE_DIM,
                     "Rows send and columns receive. * and X failed, ? was not tested.\n");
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

/* The default checks show only when they are missed. */
static void print_check(const json_t *check)
{
    const char *verdict = reply_text(check, "verdict", "?");
    const char *rail = reply_text(check, "rail", "?");
    bool baseline = reply_is(check, "name", "max_drop_ratio");
    double percent = 100 * reply_number(check, "measured");
    if (!baseline && reply_is(check, "verdict", "pass"))
        return;
    output_print(output_verdict_style(verdict), "%s", verdict);
    if (!baseline)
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
    if (reply_get(sweep, "error")) {
        output_print(STYLE_BAD, "%s: %s\n", reply_text(sweep, "error.code", "?"),
                     reply_text(sweep, "error.detail", ""));
        output_print(STYLE_PLAIN, "%s\n", reply_text(sweep, "error.hint", ""));
    }
    output_print(STYLE_DIM, "sweep %s on %s\n", reply_text(sweep, "id", "?"), http->origin);
}

void sweep_print_report(struct http *http, const json_t *sweep)
{
    if (reply_get(sweep, "summary"))
        print_suspects(sweep);
    print_lost_hosts(sweep);
    print_rails(http, sweep);
    print_incast(sweep);
    output_print(STYLE_PLAIN, "\n");
    print_checks_and_warnings(sweep);
    if (reply_get(sweep, "plan"))
        print_plan(reply_get(sweep, "plan"));
    else
        print_verdict(http, sweep);
}
