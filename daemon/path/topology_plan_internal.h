/* The header of a cabling plan, and what its columns mean. */
#pragma once

#include "base/csv.h"

enum plan_column {
    PLAN_HOST,
    PLAN_ADAPTER,
    PLAN_HOST_PORT,
    PLAN_RAIL,
    PLAN_SWITCH,
    PLAN_SWITCH_PORT,
    /* In the other layout, either end of a cable may be a host or a switch. */
    PLAN_START,
    PLAN_START_PORT,
    PLAN_END,
    PLAN_END_PORT,
    PLAN_COLUMN_COUNT,
};

struct plan_header {
    int columns[PLAN_COLUMN_COUNT]; /* -1 for those that it lacks */
    bool by_ends;
    const char *flaw; /* why it cannot be used, or NULL */
};

/* Whether the row is a header, which it is when it names both ends of a cable. */
bool plan_header_read(struct plan_header *header, const struct csv_row *row);

/* Looks below any titles, and leaves `csv` after the header. */
bool plan_header_find(struct plan_header *header, struct csv *csv, const char *text);
