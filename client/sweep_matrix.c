/* One rail of a sweep as a matrix, with its hosts in the order of their leaves. */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "follow.h"
#include "reply.h"
#include "sweep.h"
#include "table.h"

#define MAX_HOSTS_WITH_FIGURES 12
#define MAX_MATRIX_HOSTS 128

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

/* Whether the host at `index` of "from_leaves" or "to_leaves" is the first on its leaf. */
static bool begins_leaf(const json_t *matrix, const char *key, size_t index)
{
    return strcmp(text_at(matrix, key, index), index ? text_at(matrix, key, index - 1) : "") != 0;
}

/* The name to put beside a row: its leaf's, on the first row of each. */
static const char *leaf_label(const json_t *matrix, size_t y)
{
    if (!begins_leaf(matrix, "from_leaves", y))
        return "";
    return *text_at(matrix, "from_leaves", y) ? text_at(matrix, "from_leaves", y) : "unknown leaf";
}

/* Gaps between leaves of one or two hosts would hide more than they show. */
static bool has_room_for_gaps(const json_t *matrix)
{
    size_t hosts = json_array_size(reply_get(matrix, "to_hosts"));
    size_t leaves = 0;
    for (size_t x = 0; x < hosts; x++)
        leaves += begins_leaf(matrix, "to_leaves", x);
    return 2 * leaves < hosts;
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
    text_format(headings, sizeof headings, "leaf|%s", names[unit == UNIT_NS][thousands]);
    for (size_t x = 0; x < count; x++)
        text_append(headings, sizeof headings, "|>to %zu", x + 1);
    table_headings(&table, headings);
    for (size_t y = 0; y < count; y++) {
        const json_t *figures = json_array_get(reply_get(matrix, "figures"), y);
        const char *verdicts = text_at(matrix, "verdicts", y);
        table_row(&table);
        table_cell(&table, STYLE_BOLD, "%s", leaf_label(matrix, y));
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
    bool gaps = has_room_for_gaps(matrix);
    for (size_t y = 0; y < json_array_size(reply_get(matrix, "from_hosts")); y++) {
        const char *verdicts = text_at(matrix, "verdicts", y);
        const char *leaf = leaf_label(matrix, y);
        if (gaps && y > 0 && *leaf)
            output_print(STYLE_PLAIN, "\n");
        for (size_t x = 0; verdicts[x]; x++)
            output_print(style_of(verdicts[x]), "%s%s",
                         gaps && x > 0 && begins_leaf(matrix, "to_leaves", x) ? " " : "",
                         verdicts[x] == 'd' ? "d" : marks[style_of(verdicts[x])]);
        output_print(STYLE_PLAIN, " %s", text_at(matrix, "from_hosts", y));
        if (*leaf)
            output_print(STYLE_BOLD, "  %s", leaf);
        output_print(STYLE_PLAIN, "\n");
    }
}

/* Of a fleet too large to show, the part with the first suspect. Its place in the request stands
 * for its place by leaf, since racks are numbered in order. */
static size_t choose_first_host(const json_t *sweep)
{
    const json_t *ends = reply_get(json_array_get(reply_get(sweep, "suspects"), 0), "endpoints");
    const char *name = reply_text(json_array_get(ends, 0), "host", "");
    const json_t *hosts = reply_get(sweep, "hosts");
    size_t count = json_array_size(hosts);
    for (size_t i = 0; count > MAX_MATRIX_HOSTS && i < count; i++)
        if (reply_is(json_array_get(hosts, i), "host", name))
            return MIN(i - i % MAX_MATRIX_HOSTS, count - MAX_MATRIX_HOSTS);
    return 0;
}

bool sweep_print_matrix(struct http *http, const json_t *sweep, const json_t *rail)
{
    char path[HTTP_PATH_BYTES];
    follow_path(path, SWEEPS_PATH, reply_text(sweep, "id", ""), "/matrix");
    http_path_query(path, "rail", reply_text(rail, "rail", NULL));
    http_path_query(path, "to_rail", reply_text(rail, "to_rail", NULL));
    http_path_query(path, "order", "leaf");
    http_path_query(path, "size", TEXT_OF(MAX_MATRIX_HOSTS));
    char first[24];
    text_format(first, sizeof first, "%zu", choose_first_host(sweep));
    http_path_query(path, "from_index", first);
    http_path_query(path, "to_index", first);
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
        output_print(STYLE_DIM, "These are %zu of the %.0f hosts; --csv has every link.\n", shown,
                     reply_number(sweep, "summary.hosts"));
    json_decref(matrix);
    return true;
}
