/* The fleet and its history of suspects, for people. */
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "fabric_drawing.h"
#include "fleet.h"
#include "local_time.h"
#include "reply.h"
#include "suspect.h"

/* A fleet with more hosts shows only those that are not ok, and at most this many. */
#define MAX_ROWS 40
#define MAX_UNKNOWN_LINES 20
#define NO_RAIL "none"

/* Worst first. */
static const struct look {
    const char *status;
    const char *mark;
    enum style style;
} looks[] = {
    {"critical", "X", STYLE_BAD},
    {"warning", "!", STYLE_WARNING},
    {"unknown", "?", STYLE_WARNING},
    {"ok", "o", STYLE_GOOD},
};

static const struct look *look_of(const char *status)
{
    for (size_t i = 0; i < ARRAY_LENGTH(looks); i++)
        if (strcmp(status, looks[i].status) == 0)
            return &looks[i];
    return look_of("unknown");
}

enum style fleet_style(const char *status)
{
    return look_of(status)->style;
}

static size_t count_hosts(const json_t *fleet, const char *status)
{
    const json_t *hosts = reply_get(fleet, "hosts");
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(hosts); i++)
        count += reply_is(json_array_get(hosts, i), "status", status);
    return count;
}

void fleet_print_status(const json_t *fleet)
{
    const char *status = reply_text(fleet, "status", "unknown");
    size_t hosts = json_array_size(reply_get(fleet, "hosts"));
    size_t suspects = json_array_size(reply_get(fleet, "suspects"));
    output_print(fleet_style(status), "%s", status);
    if (hosts == 0) {
        output_print(STYLE_PLAIN, ": %s\n", reply_text(fleet, "detail", "no hosts"));
        return;
    }
    output_print(STYLE_PLAIN, ": %zu suspect%s; %zu of %zu hosts ok", suspects,
                 suspects == 1 ? "" : "s", count_hosts(fleet, "ok"), hosts);
    for (const struct look *look = looks; look != look_of("ok"); look++)
        if (count_hosts(fleet, look->status) > 0)
            output_print(STYLE_PLAIN, ", %zu %s", count_hosts(fleet, look->status), look->status);
    output_print(STYLE_PLAIN, "\n");
}

void fleet_print_suspect_name(const json_t *suspect)
{
    suspect_print_name(suspect);
    output_print(STYLE_PLAIN, " (%s): %s\n", reply_text(suspect, "direction", "?"),
                 reply_text(suspect, "reason", "?"));
}

static void print_suspect(const json_t *suspect)
{
    const char *severity = reply_text(suspect, "severity", "?");
    char time[CLOCK_TEXT_BYTES];
    output_print(STYLE_PLAIN, "\n");
    output_print(fleet_style(severity), "%-10s", severity);
    fleet_print_suspect_name(suspect);
    output_print(STYLE_PLAIN, "  %s %s", reply_get(suspect, "until") ? "from" : "since",
                 local_time_show(reply_text(suspect, "since", ""), time));
    if (reply_get(suspect, "until"))
        output_print(STYLE_PLAIN, " until %s (%s)",
                     local_time_show(reply_text(suspect, "until", ""), time),
                     reply_text(suspect, "ended", "unknown"));
    output_print(STYLE_PLAIN, "\n");
    output_print(STYLE_PLAIN, "  %s\n", reply_text(suspect, "evidence.detail", ""));
    suspect_print_places(suspect, 2);
}

static void print_suspects(const json_t *document)
{
    const json_t *suspects = reply_get(document, "suspects");
    for (size_t i = 0; i < json_array_size(suspects); i++)
        print_suspect(json_array_get(suspects, i));
}

static size_t count_on_rail(const json_t *host, const char *rail)
{
    const json_t *ports = reply_get(host, "ports");
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(ports); i++)
        count += strcmp(reply_text(json_array_get(ports, i), "rail", NO_RAIL), rail) == 0;
    return count;
}

/* The hosts to show. A new reference. */
static json_t *choose_rows(const json_t *fleet)
{
    json_t *hosts = reply_get(fleet, "hosts");
    if (json_array_size(hosts) <= MAX_ROWS)
        return json_incref(hosts);
    json_t *rows = json_array();
    for (const struct look *look = looks; look != look_of("ok"); look++)
        for (size_t i = 0; i < json_array_size(hosts) && json_array_size(rows) < MAX_ROWS; i++)
            if (reply_is(json_array_get(hosts, i), "status", look->status))
                json_array_append(rows, json_array_get(hosts, i));
    return rows;
}

static void add_column(json_t *columns, const json_t *rows, const char *rail, bool even_if_empty)
{
    size_t most = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        most = MAX(most, count_on_rail(json_array_get(rows, i), rail));
    if (most > 0 || even_if_empty)
        json_object_set_new(columns, rail, json_integer((json_int_t)MAX(most, output_width(rail))));
}

/* Each rail's name and width. A new reference. */
static json_t *choose_columns(const json_t *fleet, const json_t *rows)
{
    const json_t *rails = reply_get(fleet, "rails");
    json_t *columns = json_object();
    for (size_t i = 0; i < json_array_size(rails); i++)
        if (json_is_string(json_array_get(rails, i)))
            add_column(columns, rows, json_string_value(json_array_get(rails, i)), true);
    add_column(columns, rows, NO_RAIL, false);
    return columns;
}

/* Spaces that put `used` columns at the right of `width`, after a gap. */
static void pad(size_t used, size_t width)
{
    output_print(STYLE_PLAIN, "%*s", (int)(width - used + 2), "");
}

static void print_cell(const json_t *host, const char *rail, size_t width)
{
    const json_t *ports = reply_get(host, "ports");
    size_t count = count_on_rail(host, rail);
    pad(MAX(count, 1), width);
    if (json_array_size(ports) == 0)
        output_print(STYLE_WARNING, "?");
    else if (count == 0)
        output_print(STYLE_DIM, ".");
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i);
        const struct look *look = look_of(reply_text(port, "status", ""));
        bool unused = look == look_of("ok") && reply_number(port, "peers") == 0;
        if (strcmp(reply_text(port, "rail", NO_RAIL), rail) == 0)
            output_print(unused ? STYLE_DIM : look->style, "%s", unused ? "-" : look->mark);
    }
}

static void print_rows(const json_t *rows, json_t *columns)
{
    size_t name_width = strlen("rail");
    size_t index = 0;
    json_t *host = NULL;
    json_array_foreach (rows, index, host)
        name_width = MAX(name_width, output_width(reply_text(host, "host", "?")));

    const char *rail = NULL;
    json_t *width = NULL;
    output_print(STYLE_DIM, "%-*s", (int)name_width, "rail");
    json_object_foreach (columns, rail, width) {
        pad(output_width(rail), (size_t)json_integer_value(width));
        output_print(STYLE_DIM, "%s", rail);
    }
    output_print(STYLE_PLAIN, "\n");
    json_array_foreach (rows, index, host) {
        const char *name = reply_text(host, "host", "?");
        output_print(STYLE_PLAIN, "%s%*s", name, (int)(name_width - output_width(name)), "");
        json_object_foreach (columns, rail, width)
            print_cell(host, rail, (size_t)json_integer_value(width));
        output_print(STYLE_PLAIN, "\n");
    }
}

static void print_grid(const json_t *fleet)
{
    json_t *rows = choose_rows(fleet);
    json_t *columns = choose_columns(fleet, rows);
    size_t left_out = json_array_size(reply_get(fleet, "hosts")) - json_array_size(rows);
    size_t ok = count_hosts(fleet, "ok");
    if (json_array_size(rows) > 0 && json_object_size(columns) > 0) {
        output_print(STYLE_PLAIN, "\n");
        print_rows(rows, columns);
        if (left_out > ok)
            output_print(STYLE_PLAIN, "and %zu more that are not ok\n", left_out - ok);
        if (left_out > 0 && ok > 0)
            output_print(STYLE_PLAIN, "and %zu that are ok\n", ok);
        output_print(STYLE_DIM,
                     "o ok, ! warning, X critical, ? unknown, - not in use, . no port\n");
    }
    json_decref(columns);
    json_decref(rows);
}

/* `port` is NULL for the whole host. */
static void print_unknown(const json_t *host, const json_t *port, size_t *lines)
{
    if (++*lines > MAX_UNKNOWN_LINES)
        return;
    if (*lines == 1)
        output_print(STYLE_PLAIN, "\n");
    output_print(STYLE_WARNING, "%-10s", "unknown");
    output_print(STYLE_BOLD, "%s", reply_text(host, "host", "?"));
    if (port)
        output_print(STYLE_BOLD, " %s/%.0f", reply_text(port, "device", "?"),
                     reply_number(port, "port"));
    output_print(STYLE_PLAIN, ": %s\n", reply_text(port ? port : host, "detail", "?"));
}

static void print_unknowns(const json_t *fleet)
{
    size_t lines = 0;
    size_t index = 0;
    json_t *host = NULL;
    json_array_foreach (reply_get(fleet, "hosts"), index, host) {
        const json_t *ports = reply_get(host, "ports");
        if (json_array_size(ports) == 0 && reply_is(host, "status", "unknown"))
            print_unknown(host, NULL, &lines);
        for (size_t i = 0; i < json_array_size(ports); i++)
            if (reply_is(json_array_get(ports, i), "status", "unknown"))
                print_unknown(host, json_array_get(ports, i), &lines);
    }
    if (lines > MAX_UNKNOWN_LINES)
        output_print(STYLE_PLAIN, "and %zu more; --json has them all\n", lines - MAX_UNKNOWN_LINES);
}

void fleet_print_report(const json_t *fleet)
{
    fleet_print_status(fleet);
    print_suspects(fleet);
    fabric_drawing_print(reply_get(fleet, "topology"), reply_get(fleet, "suspects"));
    print_grid(fleet);
    print_unknowns(fleet);
}

void fleet_print_history(const json_t *history)
{
    const json_t *unanswered = reply_get(history, "unanswered");
    size_t silent = json_array_size(unanswered);
    size_t count = json_array_size(reply_get(history, "suspects"));
    output_print(STYLE_BOLD, "%zu suspect%s in that time%s\n", count, count == 1 ? "" : "s",
                 count > 1 ? ", newest first" : "");
    if (json_is_true(reply_get(history, "truncated")))
        output_print(STYLE_WARNING, "There were more than these.\n");
    if (silent > 0) {
        output_print(STYLE_WARNING, "Hosts that did not answer, whose suspects are missing:");
        for (size_t i = 0; i < MIN(silent, MAX_UNKNOWN_LINES); i++)
            if (json_is_string(json_array_get(unanswered, i)))
                output_print(STYLE_PLAIN, " %s", json_string_value(json_array_get(unanswered, i)));
        if (silent > MAX_UNKNOWN_LINES)
            output_print(STYLE_PLAIN, " and %zu more", silent - MAX_UNKNOWN_LINES);
        output_print(STYLE_PLAIN, "\n");
    }
    print_suspects(history);
}
