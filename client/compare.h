/* What `rdmabench compare` does with two tests, or with two sweeps. */
#pragma once

#include <jansson.h>

#include "table.h"

struct comparer {
    /* Adds `figures` and more to `comparison`. It may change the second's `request`, so that its
     * settings line up with the first's. False after printing why they cannot be compared. */
    bool (*compare)(json_t *const pair[2], json_t *comparison);
    void (*print)(json_t *const pair[2], const json_t *comparison);
};

extern const struct comparer compare_tests;
extern const struct comparer compare_sweeps;

/* {a, b, ratio}, a new reference. The two are lent, and may be NULL. */
json_t *compare_values(json_t *a, json_t *b);

/* Three cells for such a row. */
void compare_add_change(struct table *table, const json_t *row, enum unit unit);
