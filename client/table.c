#include "table.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

struct column {
    size_t width;
    bool right;
    bool used;
};

void table_row(struct table *table)
{
    if (!table->rows)
        table->rows = json_array();
    json_array_append_new(table->rows, json_array());
}

static void add_cell(struct table *table, const char *text, enum style style, bool heading)
{
    json_t *row = json_array_get(table->rows, json_array_size(table->rows) - 1);
    if (json_array_size(row) < TABLE_MAX_COLUMNS)
        json_array_append_new(row, json_pack("[sib]", text, style, heading));
}

void table_headings(struct table *table, const char *headings)
{
    table_row(table);
    for (const char *next = headings; next;
         next = strchr(next, '|') ? strchr(next, '|') + 1 : NULL) {
        char heading[64];
        text_format(heading, sizeof heading, "%.*s", (int)strcspn(next, "|"), next);
        add_cell(table, heading, STYLE_DIM, true);
    }
}

void table_cell(struct table *table, enum style style, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    text_vformat(text, sizeof text, format, args);
    va_end(args);
    add_cell(table, text, style, false);
}

void table_quantity(struct table *table, double value, enum unit unit)
{
    char text[UNITS_TEXT_BYTES];
    add_cell(table, isnan(value) ? "-" : units_format(value, unit, text), STYLE_PLAIN, false);
}

void table_count(struct table *table, double value)
{
    char text[UNITS_TEXT_BYTES];
    text_format(text, sizeof text, "%.0f", value);
    add_cell(table, isnan(value) ? "-" : text, STYLE_PLAIN, false);
}

struct cell {
    const char *text;
    int style;
    int heading;
    bool right;
};

static struct cell cell_at(const json_t *row, size_t index)
{
    struct cell cell = {.text = ""};
    json_unpack(json_array_get(row, index), "[sib]", &cell.text, &cell.style, &cell.heading);
    cell.right = cell.heading && cell.text[0] == '>';
    cell.text += cell.right;
    return cell;
}

static void print_row(const json_t *row, const struct column *columns)
{
    size_t gap = 0;
    for (size_t i = 0; i < json_array_size(row); i++) {
        struct cell cell = cell_at(row, i);
        size_t padding = columns[i].width - output_width(cell.text);
        if (!columns[i].used)
            continue;
        gap += columns[i].right ? padding : 0;
        if (*cell.text) {
            output_print(STYLE_PLAIN, "%*s", (int)gap, "");
            output_print((enum style)cell.style, "%s", cell.text);
            gap = 0;
        }
        gap += (columns[i].right ? 0 : padding) + 2;
    }
    output_print(STYLE_PLAIN, "\n");
}

void table_print(struct table *table)
{
    struct column columns[TABLE_MAX_COLUMNS] = {0};
    size_t index = 0;
    json_t *row = NULL;
    json_array_foreach (table->rows, index, row) {
        for (size_t i = 0; i < json_array_size(row); i++) {
            struct cell cell = cell_at(row, i);
            columns[i].width = MAX(columns[i].width, output_width(cell.text));
            columns[i].right |= cell.right;
            columns[i].used |= !cell.heading && *cell.text && strcmp(cell.text, "-") != 0;
        }
    }
    json_array_foreach (table->rows, index, row)
        print_row(row, columns);
    json_decref(table->rows);
    table->rows = NULL;
}
