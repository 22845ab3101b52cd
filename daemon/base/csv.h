/* Rows of a table as a spreadsheet saves it: RFC 4180, with any separator and any line ends. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CSV_MAX_COLUMNS 64
#define CSV_CELL_BYTES 272

struct csv {
    const char *rest;
    char separator;
    int lines_read;
};

/* Further columns and longer cells are cut off. Cells have no outer white space. */
struct csv_row {
    int line; /* on which it begins */
    size_t count;
    char cells[CSV_MAX_COLUMNS][CSV_CELL_BYTES];
};

/* Reads one while `*csv->rest` is not the end. False when a quote is not closed. */
bool csv_next_row(struct csv *csv, struct csv_row *row);
