/* An acceptance, for people. */
#include <math.h>

#include "accept.h"
#include "accept/fields.h"
#include "reply.h"
#include "suspect.h"
#include "sweep.h"
#include "table.h"

bool accept_is_plan(const json_t *acceptance)
{
    return json_is_true(reply_get(acceptance, "request.dry_run"));
}

const char *accept_rough_time(double seconds, char out[UNITS_TEXT_BYTES])
{
    double minutes = round(seconds / 60);
    if (isnan(seconds))
        text_copy(out, UNITS_TEXT_BYTES, "-");
    else if (seconds < 100)
        text_format(out, UNITS_TEXT_BYTES, "%.0f s", ceil(seconds));
    else if (minutes < 60)
        text_format(out, UNITS_TEXT_BYTES, "%.0f min", minutes);
    else
        text_format(out, UNITS_TEXT_BYTES, "%.0f h %02.0f min", floor(minutes / 60),
                    fmod(minutes, 60));
    return out;
}

static void add_stage(struct table *table, const json_t *acceptance, const json_t *stage)
{
    char time[UNITS_TEXT_BYTES];
    bool is_plan = accept_is_plan(acceptance);
    const char *state = reply_text(stage, "state", "?");
    if (reply_is(stage, "state", "pending") && reply_is_finished(acceptance))
        state = is_plan ? "planned" : "not run";
    const char *verdict = reply_text(stage, "verdict", NULL);
    bool skipped = reply_is(stage, "state", "skipped");
    table_row(table);
    table_cell(table, STYLE_PLAIN, "%s", reply_text(stage, "name", "?"));
    if (verdict && !skipped)
        table_cell(table, output_verdict_style(verdict), "%s", verdict);
    else
        table_cell(table, STYLE_DIM, "%s", state);
    table_cell(
        table, STYLE_PLAIN, "%s",
        accept_rough_time(is_plan && !skipped ? reply_number(stage, "estimated_s") : NAN, time));
    table_cell(table, STYLE_PLAIN, "%s", reply_text(stage, "detail", ""));
}

static void print_stages(const json_t *acceptance)
{
    struct table table = {0};
    size_t index = 0;
    json_t *stage = NULL;
    table_headings(&table, "stage|outcome|>estimate|detail");
    json_array_foreach (reply_get(acceptance, "stages"), index, stage)
        add_stage(&table, acceptance, stage);
    table_print(&table);
}

/* Lent; NULL when no item of `list` has that text. */
static const json_t *find(const json_t *list, const char *member, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (reply_is(json_array_get(list, i), member, text))
            return json_array_get(list, i);
    return NULL;
}

static double figure_of(const json_t *acceptance, const char *stage, const json_t *rail,
                        const char *figure)
{
    const json_t *rails = reply_get(find(reply_get(acceptance, "stages"), "name", stage), "rails");
    return reply_number(find(rails, "rail", reply_text(rail, "rail", "")), figure);
}

static void add_rail(struct table *table, const json_t *acceptance, const json_t *rail)
{
    table_row(table);
    table_cell(table, STYLE_PLAIN, "%s", reply_text(rail, "rail", "?"));
    table_count(table, reply_number(rail, "ports"));
    table_cell(table, STYLE_PLAIN, "%s", reply_text(rail, "firmware", "-"));
    table_count(table, reply_number(rail, "mtu"));
    table_quantity(table, reply_number(rail, "link_bits_per_s"), UNIT_BITS_PER_S);
    table_quantity(table, reply_number(rail, "floor_bits_per_s"), UNIT_BITS_PER_S);
    table_quantity(table, figure_of(acceptance, "bandwidth", rail, "min"), UNIT_BITS_PER_S);
    table_quantity(table, figure_of(acceptance, "bandwidth", rail, "median"), UNIT_BITS_PER_S);
    table_quantity(table, figure_of(acceptance, "bandwidth", rail, "baseline"), UNIT_BITS_PER_S);
    table_quantity(table, figure_of(acceptance, "latency", rail, "median"), UNIT_NS);
    table_quantity(table, 8 * figure_of(acceptance, "all_to_all", rail, "bus_bytes_per_s"),
                   UNIT_BITS_PER_S);
}

static void print_rails(const json_t *acceptance)
{
    const json_t *rails = reply_get(acceptance, "rails");
    struct table table = {0};
    if (json_array_size(rails) == 0)
        return;
    table_headings(&table, "rail|>ports|firmware|>MTU|>link rate|>needs|>slowest|>median|>baseline|"
                           ">latency|>all-to-all");
    for (size_t i = 0; i < json_array_size(rails); i++)
        add_rail(&table, acceptance, json_array_get(rails, i));
    output_print(STYLE_PLAIN, "\n");
    table_print(&table);
}

/* With their units, so that 400 given for 400 Gb/s stands out. */
static void print_limits(const json_t *limits)
{
    const char *before = "Limits: ";
    for (const struct field *field = fields_find(accept_fields, "limits")->members; field->name;
         field++) {
        const json_t *limit = reply_get(limits, field->name);
        char figure[UNITS_TEXT_BYTES];
        if (!limit)
            continue;
        units_format(json_number_value(limit), field->unit, figure);
        output_print(STYLE_PLAIN, "%s%s %s", before, field->name,
                     reply_text(limits, field->name, figure));
        before = ", ";
    }
    if (*before == ',')
        output_print(STYLE_PLAIN, "\n");
}

static void print_plan(const json_t *acceptance)
{
    char time[UNITS_TEXT_BYTES];
    output_print(STYLE_BOLD, "Plan: %.0f ports of %.0f hosts, in about %s\n",
                 reply_number(acceptance, "summary.ports"),
                 reply_number(acceptance, "summary.hosts"),
                 accept_rough_time(reply_number(acceptance, "progress.estimated_s"), time));
}

static void print_verdict(const json_t *acceptance)
{
    char time[UNITS_TEXT_BYTES];
    const json_t *summary = reply_get(acceptance, "summary");
    const char *verdict = reply_text(acceptance, "verdict", "no verdict yet");
    bool finished = reply_is_finished(acceptance);
    output_print(output_verdict_style(verdict), "%s", verdict);
    if (!reply_is(acceptance, "state", "completed"))
        output_print(STYLE_PLAIN, " (%s)", reply_text(acceptance, "state", "?"));
    if (reply_get(acceptance, "started_at") && finished)
        output_print(STYLE_PLAIN, ": %.0f of %.0f ports passed, %.0f failed; %.0f hosts in %s",
                     reply_number(summary, "ports_passed"), reply_number(summary, "ports"),
                     reply_number(summary, "ports_failed"), reply_number(summary, "hosts"),
                     accept_rough_time(reply_number(summary, "duration_s"), time));
    else if (reply_get(acceptance, "started_at"))
        output_print(STYLE_PLAIN, ": about %s left",
                     accept_rough_time(reply_number(acceptance, "progress.remaining_s"), time));
    output_print(STYLE_PLAIN, "\n");

    bool explained =
        reply_is(acceptance, "verdict", "pass") || reply_get(acceptance, "error") ||
        (reply_is(acceptance, "verdict", "fail") && reply_number(summary, "suspects") > 0);
    if (finished && !explained)
        output_print(STYLE_PLAIN, "%s\n", reply_text(summary, "detail", ""));
}

static void print_findings(const json_t *acceptance)
{
    size_t index = 0;
    json_t *warning = NULL;
    const json_t *suspects = reply_get(acceptance, "suspects");
    if (json_array_size(suspects) || reply_is(acceptance, "verdict", "pass")) {
        suspect_print_all(suspects);
        output_print(STYLE_PLAIN, "\n");
    }
    print_stages(acceptance);
    print_rails(acceptance);
    output_print(STYLE_PLAIN, "\n");
    json_array_foreach (reply_get(acceptance, "warnings"), index, warning)
        output_print(STYLE_WARNING, "warning in %s: %s\n", reply_text(warning, "stage", "?"),
                     reply_text(warning, "detail", ""));
    print_limits(reply_get(acceptance, "request.limits"));
}

void accept_print(const struct http *http, const json_t *acceptance)
{
    if (reply_get(acceptance, "started_at") || json_array_size(reply_get(acceptance, "suspects")))
        print_findings(acceptance);
    sweep_print_lost_hosts(acceptance);
    if (accept_is_plan(acceptance) && reply_is(acceptance, "state", "completed"))
        print_plan(acceptance);
    else
        print_verdict(acceptance);
    sweep_print_error(acceptance);
    if (!http_is_temporary())
        output_print(STYLE_DIM, "acceptance %s on %s\n", reply_text(acceptance, "id", "?"),
                     http->origin);
}
