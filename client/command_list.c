/* rdmabench list: a host's history. */
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "http.h"
#include "reply.h"
#include "report.h"

/* Each is a parameter of the same name. */
static const struct flag list_flags[] = {
    {"peer", "HOST", "Only tests with this host"},
    {"state", "WORD", "queued, connecting, running, completed, failed or cancelled"},
    {"verdict", "WORD", "pass, fail or inconclusive"},
    {"label", "NAME[=VALUE]", "Only tests with this label"},
    {"since", "TIME", "From this time on: a local date or time, RFC 3339, or an age such as 2h"},
    {"until", "TIME", "Before this time"},
    {"limit", "N", "At most this many, up to 1000; by default 50"},
    {"cursor", "TEXT", "Go on where an earlier page ended"},
    {0},
};

static void add_time(struct table *table, const char *text)
{
    char local_text[32] = "-";
    int64_t wall_ms = 0;
    struct tm local;
    if (units_parse_time(text, &wall_ms) && localtime_r(&(time_t){wall_ms / 1000}, &local))
        strftime(local_text, sizeof local_text, "%F %T", &local);
    table_cell(table, STYLE_PLAIN, "%s", local_text);
}

static void add_figure(struct table *table, const json_t *test, const char *direction)
{
    const json_t *figures = reply_get(json_array_get(reply_get(test, "results"), 0), direction);
    if (reply_is(test, "request.kind", "bandwidth"))
        table_quantity(table, reply_number(figures, "bits_per_s"), UNIT_BITS_PER_S);
    else
        table_quantity(table, reply_number(figures, "latency.p50_ns"), UNIT_NS);
}

static void add_test(struct table *table, const json_t *test)
{
    char kind[96];
    const char *verdict = reply_text(test, "verdict", "");
    bool plain_end = reply_is(test, "state", "completed") || reply_is(test, "state", "failed");
    table_row(table);
    table_cell(table, STYLE_PLAIN, "%s", reply_text(test, "id", "?"));
    add_time(table, reply_text(test, "created_at", ""));
    table_cell(table, STYLE_PLAIN, "%s -> %s", report_host(test, "local"),
               report_host(test, "remote"));
    table_cell(table, STYLE_PLAIN, "%s", report_kind(test, kind, sizeof kind));
    add_figure(table, test, "forward");
    add_figure(table, test, "reverse");
    table_cell(table, output_verdict_style(verdict), "%s",
               plain_end ? verdict : reply_text(test, "state", "?"));
    table_cell(table, STYLE_PLAIN, "%s", reply_text(test, "error.code", ""));
}

static void print_page(const json_t *page)
{
    const json_t *tests = reply_get(page, "tests");
    if (json_array_size(tests) == 0) {
        output_error("no tests match");
        return;
    }
    struct table table = {0};
    table_headings(&table, "id|created|hosts|test|>forward|>reverse|outcome|error");
    for (size_t i = 0; i < json_array_size(tests); i++)
        add_test(&table, json_array_get(tests, i));
    table_print(&table);
    if (reply_get(page, "next_cursor"))
        output_error("there are more: add --cursor %s", reply_text(page, "next_cursor", ""));
}

/* The table shows local times, so one without a zone is local. Other text is the daemon's to judge.
 */
static const char *with_zone(const char *text, char out[CLOCK_TEXT_BYTES])
{
    static const char *const formats[] = {"%F ", "%F %R ", "%F %T ", "%FT%R ", "%FT%T "};
    for (size_t i = 0; text && strspn(text, "0123456789") == 4 && i < ARRAY_LENGTH(formats); i++) {
        struct tm local = {.tm_isdst = -1};
        const char *rest = strptime(text, formats[i], &local);
        int day = local.tm_mday;
        time_t seconds = rest && !*rest ? mktime(&local) : -1;
        if (seconds >= 0 && local.tm_mday == day) {
            clock_format((int64_t)seconds * 1000, out);
            return out;
        }
    }
    return text;
}

static int run_list(struct invocation *invocation)
{
    char path[HTTP_PATH_BYTES] = "/v1/tests";
    for (const struct flag *flag = list_flags; flag->name; flag++) {
        char zoned[CLOCK_TEXT_BYTES];
        const char *value = invocation_flag(invocation, flag->name);
        bool is_time = strcmp(flag->value, "TIME") == 0;
        http_path_query(path, flag->name, is_time ? with_zone(value, zoned) : value);
    }
    struct http http;
    const char *host = invocation->arguments[0] ? invocation->arguments[0] : http_own_host();
    json_t *page = http_open_for(&http, host, invocation) ? http_get(&http, path) : NULL;
    if (!page)
        return http_report(&http);
    (invocation_flag(invocation, "json") ? output_json : print_page)(page);
    json_decref(page);
    return STATUS_OK;
}

const struct command command_list = {
    "list", "[HOST]", 0, 1, "List a host's tests, newest first", list_flags, .run = run_list,
};
