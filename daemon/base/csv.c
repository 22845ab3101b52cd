#include "base/csv.h"

#include <string.h>

#include "base/textfile.h"

#define NO_BREAK_SPACE "\xc2\xa0"

static bool ends_line(const char *at)
{
    return *at == '\n' || (*at == '\r' && at[1] != '\n');
}

static bool take_cell(struct csv *csv, char cell[CSV_CELL_BYTES])
{
    const char *at = csv->rest + strspn(csv->rest, " ");
    bool quoted = *at == '"';
    size_t length = 0;
    for (at += quoted; *at && (quoted || (*at != csv->separator && *at != '\r' && *at != '\n'));
         at++) {
        if (quoted && *at == '"' && at[1] != '"') {
            quoted = false;
            continue;
        }
        at += quoted && *at == '"';
        csv->lines_read += ends_line(at);
        bool is_space = strncmp(at, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0;
        at += is_space;
        if (length < CSV_CELL_BYTES - 1)
            cell[length++] = is_space ? ' ' : *at;
    }
    cell[length] = '\0';
    const char *trimmed = textfile_trim(cell);
    memmove(cell, trimmed, strlen(trimmed) + 1);
    csv->rest = at;
    return !quoted;
}

bool csv_next_row(struct csv *csv, struct csv_row *row)
{
    char unwanted[CSV_CELL_BYTES];
    row->line = ++csv->lines_read;
    row->count = 0;
    csv->rest = textfile_skip_bom(csv->rest);
    for (;; csv->rest++) {
        if (!take_cell(csv, row->count < CSV_MAX_COLUMNS ? row->cells[row->count++] : unwanted))
            return false;
        if (*csv->rest != csv->separator)
            break;
    }
    csv->rest += *csv->rest == '\r';
    csv->rest += *csv->rest == '\n';
    return true;
}
