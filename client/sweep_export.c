/* A sweep's links as JSON and as CSV, a page at a time. */
#include <stdlib.h>
#include <string.h>

#include "follow.h"
#include "output.h"
#include "reply.h"
#include "sweep.h"

#define PAGE_LINKS "10000"
#define JSON_FLAGS JSON_REAL_PRECISION(15)
#define EXACT_DIGITS 15

/* Scripts count on their places, so a new one goes last. web/sweep_export.js has the same. */
static const char *const columns[] = {
    "from.host",
    "from.device",
    "from.port",
    "from.rail",
    "to.host",
    "to.device",
    "to.port",
    "to.rail",
    "round",
    "retest",
    "late",
    "bits_per_s",
    "p50_ns",
    "p99_ns",
    "loss_ratio",
    "verdict",
    "reason",
    "test_id",
    "flow_labels",
    "failed_flow_labels",
    "from.switch",
    "to.switch",
    "measured_at",
    "link_bits_per_s",
    "from_counters.loss",
    "from_counters.damage",
    "from_counters.flaps",
    "to_counters.loss",
    "to_counters.damage",
    "to_counters.flaps",
    "idle_p50_ns",
    "idle_p99_ns",
    "load_bits_per_s",
};

/* `dropped` gets what the last page said of that, a new reference or NULL. */
static bool each_link(struct http *http, const json_t *sweep,
                      void (*print)(const json_t *link, bool first), json_t **dropped)
{
    json_t *fetched = NULL;
    bool first = true;
    for (const json_t *page = sweep; page; page = fetched) {
        const json_t *links = reply_get(page, "links");
        for (size_t i = 0; i < json_array_size(links); i++, first = false)
            print(json_array_get(links, i), first);
        /* A sweep that a crash cut short has links, but none in its document. */
        bool cut_short = page == sweep && !reply_get(sweep, "summary");
        const char *cursor = reply_text(page, "next_cursor", cut_short ? "0" : NULL);
        char path[HTTP_PATH_BYTES];
        follow_path(path, SWEEPS_PATH, reply_text(sweep, "id", ""), "/links");
        http_path_query(path, "limit", PAGE_LINKS);
        http_path_query(path, "cursor", cursor);
        if (!cursor && (*dropped = json_incref(reply_get(page, "dropped"))))
            output_error("these are not all of the sweep's links: the history has dropped some "
                         "to stay within max_bytes");
        json_decref(fetched);
        if (!cursor)
            return true;
        fetched = http_get(http, path);
    }
    return false;
}

static void print_json_link(const json_t *link, bool first)
{
    fputs(first ? "\n    " : ",\n    ", stdout);
    json_dumpf(link, stdout, JSON_FLAGS);
}

/* The links are spliced in, since millions would not fit in memory. */
bool sweep_print_json(struct http *http, json_t *sweep)
{
    json_t *rest = json_copy(sweep);
    json_object_del(rest, "links");
    json_object_del(rest, "dropped");
    json_object_set_new(rest, "next_cursor", json_null());
    json_object_set_new(rest, "links", json_array());
    char *text = json_dumps(rest, JSON_FLAGS | JSON_INDENT(2));
    json_decref(rest);
    if (!text)
        return output_error("out of memory");
    const char *tail = strrchr(text, ']');
    fwrite(text, 1, (size_t)(tail - text), stdout);
    json_t *dropped = NULL;
    bool whole = each_link(http, sweep, print_json_link, &dropped);
    if (whole) {
        fputs(dropped ? "\n  ],\n  \"dropped\": " : "\n  ]", stdout);
        json_dumpf(dropped, stdout, JSON_FLAGS);
        puts("\n}");
    }
    json_decref(dropped);
    free(text);
    return whole;
}

/* Whether a spreadsheet would run it as a formula, or turn it into another number or a date. */
static bool would_be_changed(const char *text)
{
    size_t length = strlen(text);
    if (length == 0)
        return false;
    if (strchr("=+-@\t\r\n '", text[0]))
        return true;
    if (strspn(text, "0123456789") == length)
        return length > EXACT_DIGITS || (text[0] == '0' && length > 1);
    bool is_address = strchr(text, '.') != strrchr(text, '.');
    return strspn(text, "0123456789eE+-./:") == length && !is_address;
}

static void print_text_cell(const char *text)
{
    fputs(would_be_changed(text) ? "\"'" : "\"", stdout);
    for (; *text; text++) {
        if (*text == '"')
            putchar('"');
        putchar((unsigned char)*text < ' ' ? '?' : *text);
    }
    putchar('"');
}

/* With spaces between, since a spreadsheet may read "1,234" as one number. */
static void print_list_cell(const json_t *numbers)
{
    for (size_t i = 0; i < json_array_size(numbers); i++)
        printf("%s%" JSON_INTEGER_FORMAT, i ? " " : "",
               json_integer_value(json_array_get(numbers, i)));
}

static void print_csv_link(const json_t *link, bool first)
{
    (void)first;
    for (size_t i = 0; i < ARRAY_LENGTH(columns); i++) {
        const json_t *value = reply_get(link, columns[i]);
        if (json_is_string(value))
            print_text_cell(json_string_value(value));
        else if (json_is_array(value))
            print_list_cell(value);
        else if (value)
            json_dumpf(value, stdout, JSON_FLAGS | JSON_ENCODE_ANY);
        putchar(i + 1 < ARRAY_LENGTH(columns) ? ',' : '\n');
    }
}

bool sweep_print_csv(struct http *http, const json_t *sweep)
{
    for (size_t i = 0; i < ARRAY_LENGTH(columns); i++) {
        for (const char *letter = columns[i]; *letter; letter++)
            putchar(*letter == '.' ? '_' : *letter);
        putchar(i + 1 < ARRAY_LENGTH(columns) ? ',' : '\n');
    }
    if (reply_get(sweep, "error"))
        output_error("%s", reply_text(sweep, "error.detail", "the sweep failed"));
    json_t *dropped = NULL;
    bool whole = each_link(http, sweep, print_csv_link, &dropped);
    json_decref(dropped);
    return whole;
}
