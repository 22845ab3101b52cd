/* rdmabench list: a host's history. */
#include <math.h>
#include <string.h>

#include "accept.h"
#include "http.h"
#include "local_time.h"
#include "reply.h"
#include "report.h"

#define CURSOR_BYTES 128

/* Each is a parameter of the same name. */
static const struct flag list_flags[] = {
    {"peer", "HOST", "Only those with this host"},
    {"state", "WORD", "queued, connecting, running, completed, failed or cancelled"},
    {"verdict", "WORD", "pass, fail or inconclusive"},
    {"label", "NAME[=VALUE]", "Only those with this label"},
    {"since", "TIME", "From this time on: a local date or time, RFC 3339, or an age such as 2h"},
    {"until", "TIME", "Before this time"},
    {"limit", "N", "At most this many of each kind, up to 1000; by default 50"},
    {"cursor", "TEXT", "Go on where an earlier page ended"},
    {0},
};

static void add_figure(struct table *table, const json_t *test, const char *direction)
{
    const json_t *figures = reply_get(json_array_get(reply_get(test, "results"), 0), direction);
    if (reply_is(test, "request.kind", "bandwidth"))
        table_quantity(table, reply_number(figures, "bits_per_s"), UNIT_BITS_PER_S);
    else
        table_quantity(table, reply_number(figures, "latency.p50_ns"), UNIT_NS);
}

static void begin_row(struct table *table, const json_t *document)
{
    char time[CLOCK_TEXT_BYTES];
    table_row(table);
    table_cell(table, STYLE_PLAIN, "%s", reply_text(document, "id", "?"));
    table_cell(table, STYLE_PLAIN, "%s",
               local_time_show(reply_text(document, "created_at", ""), time));
}

static void end_row(struct table *table, const json_t *document)
{
    const char *verdict = reply_text(document, "verdict", "");
    bool plain_end =
        reply_is(document, "state", "completed") || reply_is(document, "state", "failed");
    table_cell(table, output_verdict_style(verdict), "%s",
               plain_end ? verdict : reply_text(document, "state", "?"));
    table_cell(table, STYLE_PLAIN, "%s", reply_text(document, "error.code", ""));
}

static void add_test(struct table *table, const json_t *test)
{
    char kind[96];
    table_cell(table, STYLE_PLAIN, "%s -> %s", report_host(test, "local"),
               report_host(test, "remote"));
    table_cell(table, STYLE_PLAIN, "%s", report_kind(test, kind, sizeof kind));
    add_figure(table, test, "forward");
    add_figure(table, test, "reverse");
}

static void add_sweep(struct table *table, const json_t *sweep)
{
    static const char *const counts[] = {"hosts", "passed", "failed", "inconclusive", "suspects"};
    const char *repeated = reply_text(sweep, "request.failed_links_of", "");
    const char *resumed = reply_text(sweep, "request.resume", "");
    const char *prefix = json_is_true(reply_get(sweep, "request.dry_run")) ? "plan of " : "";
    /* A repeat's pass is not its pattern's. */
    table_cell(table, STYLE_PLAIN, "%s%s%s%s%s", prefix, *repeated ? "repeat of " : "",
               *repeated ? repeated : reply_text(sweep, "request.pattern", "?"),
               *resumed ? ", resuming " : "", resumed);
    table_cell(table, STYLE_PLAIN, "%s", reply_text(sweep, "request.test.kind", "?"));
    for (size_t i = 0; i < ARRAY_LENGTH(counts); i++)
        table_count(table, reply_number(reply_get(sweep, "summary"), counts[i]));
}

static void add_acceptance(struct table *table, const json_t *acceptance)
{
    static const char *const counts[] = {"hosts", "ports", "ports_passed", "ports_failed",
                                         "suspects"};
    double burn_in_s = reply_number(acceptance, "request.burn_in_s");
    table_cell(table, STYLE_PLAIN, "%s", accept_is_plan(acceptance) ? "plan" : "run");
    table_quantity(table, burn_in_s > 0 ? burn_in_s : NAN, UNIT_SECONDS);
    for (size_t i = 0; i < ARRAY_LENGTH(counts); i++)
        table_count(table, reply_number(reply_get(acceptance, "summary"), counts[i]));
}

static const struct collection {
    const char *path;
    const char *key;
    const char *headings;
    void (*add)(struct table *table, const json_t *document);
} collections[] = {
    {TESTS_PATH, "tests", "id|created|hosts|test|>forward|>reverse|outcome|error", add_test},
    {SWEEPS_PATH, "sweeps",
     "sweep|created|pattern|test|>hosts|>passed|>failed|>untested|>suspects|outcome|error",
     add_sweep},
    {ACCEPTANCES_PATH, "acceptances",
     "acceptance|created|kind|>burn-in|>hosts|>ports|>passed|>failed|>suspects|outcome|error",
     add_acceptance},
};

static void print_page(const json_t *page)
{
    bool printed = false;
    for (const struct collection *kind = collections;
         kind < collections + ARRAY_LENGTH(collections); kind++) {
        const json_t *items = reply_get(page, kind->key);
        if (json_array_size(items) == 0)
            continue;
        if (printed)
            output_print(STYLE_PLAIN, "\n");
        printed = true;
        struct table table = {0};
        table_headings(&table, kind->headings);
        for (size_t i = 0; i < json_array_size(items); i++) {
            begin_row(&table, json_array_get(items, i));
            kind->add(&table, json_array_get(items, i));
            end_row(&table, json_array_get(items, i));
        }
        table_print(&table);
    }
    if (!printed)
        output_error("no tests, sweeps or acceptances match");
    if (reply_get(page, "next_cursor"))
        output_error("there are more: add --cursor %s", reply_text(page, "next_cursor", ""));
}

static json_t *fetch(struct http *http, const struct invocation *invocation, const char *collection,
                     const char *cursor)
{
    char path[HTTP_PATH_BYTES];
    text_copy(path, sizeof path, collection);
    for (const struct flag *flag = list_flags; flag->name; flag++) {
        char zoned[CLOCK_TEXT_BYTES];
        const char *value =
            strcmp(flag->name, "cursor") == 0 ? cursor : invocation_flag(invocation, flag->name);
        bool is_time = strcmp(flag->value, "TIME") == 0;
        http_path_query(path, flag->name, is_time ? local_time_read(value, zoned) : value);
    }
    return http_get(http, path);
}

/* A cursor is each collection's own, with "+" between them. A list that has ended has none. */
static bool fetch_all(struct http *http, const struct invocation *invocation, json_t *page)
{
    const char *given = invocation_flag(invocation, "cursor");
    char cursors[CURSOR_BYTES];
    char next[CURSOR_BYTES] = "";
    size_t length = 0;
    char *rest = cursors;
    text_copy(cursors, sizeof cursors, given);
    for (size_t i = 0; i < ARRAY_LENGTH(collections); i++) {
        const char *cursor = strsep(&rest, "+");
        json_t *part = given && !(cursor && *cursor)
                           ? json_pack("{s[]}", collections[i].key)
                           : fetch(http, invocation, collections[i].path, given ? cursor : NULL);
        if (!part)
            return false;
        json_object_set(page, collections[i].key, reply_get(part, collections[i].key));
        text_append(next, sizeof next, "%s%s", i ? "+" : "", reply_text(part, "next_cursor", ""));
        if (reply_get(part, "next_cursor"))
            length = strlen(next);
        json_decref(part);
    }
    json_object_set_new(page, "next_cursor", length ? json_stringn(next, length) : json_null());
    return true;
}

static int run_list(struct invocation *invocation)
{
    struct http http;
    const char *host = invocation->arguments[0] ? invocation->arguments[0] : http_own_host();
    json_t *page = json_object();
    bool fetched = http_open_for(&http, host, invocation) && fetch_all(&http, invocation, page);
    if (fetched)
        (invocation_flag(invocation, "json") ? output_json : print_page)(page);
    json_decref(page);
    return fetched ? STATUS_OK : http_report(&http);
}

const struct command command_list = {
    "list",     "[HOST]",        0, 1, "List a host's tests, sweeps and acceptances, newest first",
    list_flags, .run = run_list,
};
