/* Columns that line up. */
#pragma once

#include "base/units.h"
#include "output.h"

#define TABLE_MAX_COLUMNS 16

/* Starts zeroed. */
struct table {
    json_t *rows;
};

void table_row(struct table *table);

/* Starts a row of headings, given with "|" between them. One that starts with ">" has its column
 * aligned to the right. */
void table_headings(struct table *table, const char *headings);

void table_cell(struct table *table, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* A figure in readable units, or "-" for NaN. */
void table_quantity(struct table *table, double value, enum unit unit);

/* A whole number with all its digits, or "-" for NaN. */
void table_count(struct table *table, double value);

/* Prints and empties the table. A column with a heading and nothing but "-" is left out. */
void table_print(struct table *table);
