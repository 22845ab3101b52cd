#include "report.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "reply.h"

static const char *const sides[] = {"local", "remote"};
static const char *const directions[] = {"forward", "reverse"};

const char *report_kind(const json_t *test, char *out, size_t size)
{
    text_format(out, size, "%s %s/%s", reply_text(test, "request.kind", "?"),
                reply_text(test, "request.verb", "?"), reply_text(test, "request.transport", "?"));
    return out;
}

const char *report_host(const json_t *test, const char *side)
{
    const char *otherwise =
        strcmp(side, "remote") == 0 ? reply_text(test, "request.peer", side) : side;
    return reply_text(reply_get(test, side), "host", otherwise);
}

static void print_sides(const json_t *test)
{
    struct table table = {0};
    table_headings(&table, "side|host|port|rail|address|>mtu|>link|>cpu|gpu");
    for (size_t i = 0; i < ARRAY_LENGTH(sides); i++) {
        const json_t *side = reply_get(test, sides[i]);
        const char *gid = reply_text(side, "gid", "-");
        table_row(&table);
        table_cell(&table, STYLE_PLAIN, "%s", sides[i]);
        table_cell(&table, STYLE_PLAIN, "%s", report_host(test, sides[i]));
        if (reply_get(side, "device"))
            table_cell(&table, STYLE_PLAIN, "%s/%.0f", reply_text(side, "device", ""),
                       reply_number(side, "port"));
        else
            table_cell(&table, STYLE_PLAIN, "-");
        table_cell(&table, STYLE_PLAIN, "%s", reply_text(side, "rail", "-"));
        table_cell(&table, STYLE_PLAIN, "%s", strncmp(gid, "::ffff:", 7) == 0 ? gid + 7 : gid);
        table_count(&table, reply_number(side, "mtu"));
        table_quantity(&table, reply_number(side, "link_bits_per_s"), UNIT_BITS_PER_S);
        table_quantity(&table, reply_number(side, "cpu_s"), UNIT_SECONDS);
        const char *registration = reply_text(side, "gpu_registration", "");
        table_cell(&table, STYLE_PLAIN, "%s%s%s", reply_text(side, "gpu", "-"),
                   *registration ? " by " : "", registration);
    }
    table_print(&table);
}

static void add_bandwidth(struct table *table, const json_t *figures)
{
    char text[UNITS_TEXT_BYTES];
    double rate = reply_number(figures, "bits_per_s");
    table_cell(table, STYLE_BOLD, "%s",
               isnan(rate) ? "-" : units_format(rate, UNIT_BITS_PER_S, text));
    table_quantity(table, isnan(rate) ? reply_number(figures, "offered_bits_per_s") : NAN,
                   UNIT_BITS_PER_S);
    table_quantity(table, reply_number(figures, "messages_per_s"), UNIT_COUNT);
    table_count(table, reply_number(figures, "messages"));
    table_count(table, reply_number(figures, "lost"));
    table_quantity(table, reply_number(figures, "window_s"), UNIT_SECONDS);
}

static void add_latency(struct table *table, const json_t *figures)
{
    static const char *const times[] = {"min_ns", "p50_ns",  "mean_ns",
                                        "p99_ns", "p999_ns", "max_ns"};
    /* A flow label's figures have a mean of their own, and no distribution. */
    const json_t *latency = reply_get(figures, "latency");
    latency = latency ? latency : figures;
    for (size_t i = 0; i < ARRAY_LENGTH(times); i++)
        table_quantity(table, reply_number(latency, times[i]), UNIT_NS);
    table_count(table, reply_number(latency, "samples"));
    table_count(table, reply_number(figures, "lost"));
}

/* A row for each flow label, and in a bandwidth test for each thread, where there are several. */
static void add_parts(struct table *table, const json_t *figures, bool bandwidth)
{
    const json_t *labels = reply_get(figures, "flow_labels");
    const json_t *threads = bandwidth ? reply_get(figures, "threads") : NULL;
    for (size_t i = 0; json_array_size(labels) > 1 && i < json_array_size(labels); i++) {
        table_row(table);
        table_cell(table, STYLE_PLAIN, "%s", "");
        table_cell(table, STYLE_DIM, "  flow label %.0f",
                   reply_number(json_array_get(labels, i), "flow_label"));
        (bandwidth ? add_bandwidth : add_latency)(table, json_array_get(labels, i));
    }
    for (size_t i = 0; json_array_size(threads) > 1 && i < json_array_size(threads); i++) {
        table_row(table);
        table_cell(table, STYLE_PLAIN, "%s", "");
        table_cell(table, STYLE_DIM, "  thread %zu", i);
        add_bandwidth(table, json_array_get(threads, i));
    }
}

/* The headings of add_size's rows. */
static void add_headings(struct table *table, bool bandwidth)
{
    table_headings(
        table, bandwidth ? ">size|direction|>bandwidth|>offered|>messages/s|>messages|>lost|>window"
                         : ">size|direction|>min|>median|>mean|>p99|>p99.9|>max|>samples|>lost");
}

/* `note` follows the direction's hosts. */
static void begin_row(struct table *table, const json_t *test, const json_t *result, size_t way,
                      const char *note)
{
    table_row(table);
    table_quantity(table, reply_number(result, "size_bytes"), UNIT_BYTES);
    table_cell(table, STYLE_PLAIN, "%s  %s -> %s%s", directions[way], report_host(test, sides[way]),
               report_host(test, sides[1 - way]), note);
}

static void add_size(struct table *table, const json_t *test, const json_t *result, bool bandwidth)
{
    bool loaded = reply_get(result, "load");
    for (size_t i = 0; i < ARRAY_LENGTH(directions); i++) {
        const json_t *figures = reply_get(result, directions[i]);
        if (!figures)
            continue;
        if (loaded) {
            begin_row(table, test, result, i, "  idle");
            add_latency(table, reply_get(figures, "idle_latency"));
        }
        begin_row(table, test, result, i, loaded ? "  loaded" : "");
        (bandwidth ? add_bandwidth : add_latency)(table, figures);
        add_parts(table, figures, bandwidth);
    }
    if (bandwidth && reply_get(result, "forward") && reply_get(result, "reverse") &&
        reply_get(result, "total.bits_per_s")) {
        table_row(table);
        table_quantity(table, reply_number(result, "size_bytes"), UNIT_BYTES);
        table_cell(table, STYLE_PLAIN, "total");
        table_quantity(table, reply_number(result, "total.bits_per_s"), UNIT_BITS_PER_S);
    }
}

static void print_load(const json_t *test, const json_t *results)
{
    const json_t *load = reply_get(test, "request.load");
    struct table table = {0};
    output_print(STYLE_PLAIN, "\n");
    output_print(STYLE_BOLD, "load %s/%s", reply_text(load, "verb", "?"),
                 reply_text(load, "transport", "?"));
    output_print(
        STYLE_PLAIN, "  traffic class %.0f, service level %.0f; the test's are %.0f and %.0f\n",
        reply_number(load, "traffic_class"), reply_number(load, "service_level"),
        reply_number(test, "request.traffic_class"), reply_number(test, "request.service_level"));
    add_headings(&table, true);
    for (size_t i = 0; i < json_array_size(results); i++)
        add_size(&table, test, reply_get(json_array_get(results, i), "load"), true);
    table_print(&table);
}

static void print_results(const json_t *test)
{
    const json_t *results = reply_get(test, "results");
    const json_t *first = json_array_get(results, 0);
    if ((!reply_get(first, "forward") && !reply_get(first, "reverse")) ||
        reply_is(test, "error.stage", "probe"))
        return;
    struct table table = {0};
    bool bandwidth = reply_is(test, "request.kind", "bandwidth");
    add_headings(&table, bandwidth);
    for (size_t i = 0; i < json_array_size(results); i++)
        add_size(&table, test, json_array_get(results, i), bandwidth);
    output_print(STYLE_PLAIN, "\n");
    table_print(&table);

    const char *definition = reply_text(first, "forward.latency.definition",
                                        reply_text(first, "reverse.latency.definition", NULL));
    if (definition)
        output_print(STYLE_DIM, "Each time is %s round trip.\n",
                     strcmp(definition, "round_trip") == 0 ? "a whole" : "half a");
    if (reply_get(first, "load"))
        print_load(test, results);
}

static void add_path(struct table *table, const char *direction, const json_t *label)
{
    const json_t *hops = reply_get(label, "hops");
    bool blocked = json_is_true(reply_get(label, "blocked"));
    char text[512] = "";
    for (size_t i = 0; i < json_array_size(hops); i++) {
        const char *address = json_string_value(json_array_get(hops, i));
        text_append(text, sizeof text, "%s%s", i ? " > " : "", address ? address : "*");
    }
    table_row(table);
    table_cell(table, STYLE_PLAIN, "%s", direction);
    table_cell(table, STYLE_PLAIN, "%.0f", reply_number(label, "flow_label"));
    table_cell(table, blocked ? STYLE_BAD : STYLE_PLAIN, "%s", blocked ? "blocked" : "passes");
    table_cell(table, STYLE_PLAIN, "%s", *text ? text : hops ? "no router" : "-");
}

/* The labels that were traced or are blocked. Every size has the same. */
static void print_paths(const json_t *test)
{
    const json_t *first = json_array_get(reply_get(test, "results"), 0);
    struct table table = {0};
    bool any = false;
    for (size_t way = 0; way < ARRAY_LENGTH(directions); way++) {
        const json_t *labels = reply_get(reply_get(first, directions[way]), "flow_labels");
        for (size_t i = 0; i < json_array_size(labels); i++) {
            const json_t *label = json_array_get(labels, i);
            if (!reply_get(label, "hops") && !json_is_true(reply_get(label, "blocked")))
                continue;
            if (!any)
                table_headings(&table, "direction|>flow label|probe|hops");
            any = true;
            add_path(&table, directions[way], label);
        }
    }
    if (!any)
        return;
    output_print(STYLE_PLAIN, "\n");
    table_print(&table);
}

static enum unit unit_of_check(const char *name)
{
    if (strstr(name, "bits_per_s"))
        return UNIT_BITS_PER_S;
    if (strstr(name, "_ratio"))
        return UNIT_RATIO;
    return strstr(name, "p99_ns") ? UNIT_NS : UNIT_COUNT;
}

static void print_checks(const json_t *checks)
{
    if (json_array_size(checks) == 0)
        return;
    struct table table = {0};
    table_headings(&table, "check|of|counter|>size|>limit|>measured|verdict");
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        const char *name = reply_text(check, "name", "-");
        const char *verdict = reply_text(check, "verdict", "-");
        table_row(&table);
        table_cell(&table, STYLE_PLAIN, "%s%s", name,
                   json_is_true(reply_get(check, "default")) ? " (default)" : "");
        table_cell(&table, STYLE_PLAIN, "%s%s", reply_get(check, "load") ? "load " : "",
                   reply_text(check, "direction", reply_text(check, "side", "-")));
        table_cell(&table, STYLE_PLAIN, "%s", reply_text(check, "counter", "-"));
        table_quantity(&table, reply_number(check, "size_bytes"), UNIT_BYTES);
        table_quantity(&table, reply_number(check, "limit"), unit_of_check(name));
        table_quantity(&table, reply_number(check, "measured"), unit_of_check(name));
        table_cell(&table, output_verdict_style(verdict), "%s", verdict);
    }
    output_print(STYLE_PLAIN, "\n");
    table_print(&table);
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        if (reply_get(check, "detail") && (!reply_is(check, "reason", "not_measured") ||
                                           json_is_true(reply_get(check, "default"))))
            output_print(output_verdict_style(reply_text(check, "verdict", "")), "%s\n",
                         reply_text(check, "detail", ""));
    }
}

static void print_outcome(const json_t *test)
{
    const json_t *warnings = reply_get(test, "warnings");
    const json_t *error = reply_get(test, "error");
    const char *verdict = reply_text(test, "verdict", NULL);
    output_print(STYLE_PLAIN, "\n");
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const json_t *warning = json_array_get(warnings, i);
        output_print(STYLE_WARNING,
                     "warning (%s): ", report_host(test, reply_text(warning, "side", "path")));
        output_print(STYLE_PLAIN, "%s\n", reply_text(warning, "detail", ""));
    }
    if (error) {
        output_print(STYLE_BAD, "error: %s", reply_text(error, "code", "?"));
        output_print(STYLE_PLAIN, " (side: %s, stage: %s)\n", reply_text(error, "side", "?"),
                     reply_text(error, "stage", "?"));
        output_print(STYLE_PLAIN, "  %s\n", reply_text(error, "detail", ""));
        output_print(STYLE_PLAIN, "  hint: %s\n", reply_text(error, "hint", ""));
    }
    if (!verdict) {
        output_print(STYLE_PLAIN, "no verdict yet: %s\n", reply_text(test, "state", "?"));
        return;
    }
    output_print(STYLE_PLAIN, "verdict: ");
    output_print(output_verdict_style(verdict), "%s", verdict);
    output_print(STYLE_PLAIN, "%s\n", reply_is(test, "state", "cancelled") ? " (cancelled)" : "");
}

void report_test(const json_t *test)
{
    char kind[96];
    output_print(STYLE_BOLD, "%s", report_kind(test, kind, sizeof kind));
    output_print(STYLE_PLAIN, "  test %s", reply_text(test, "id", "?"));
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (reply_get(test, "request.labels"), name, value)
        output_print(STYLE_PLAIN, "  %s=%s", name,
                     json_is_string(value) ? json_string_value(value) : "");
    output_print(STYLE_PLAIN, "\n");
    output_print(STYLE_PLAIN, "\n");
    print_sides(test);
    print_results(test);
    print_paths(test);
    print_checks(reply_get(test, "checks"));
    print_outcome(test);
}
