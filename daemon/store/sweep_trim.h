/* Making an ended sweep smaller, a stage at a time, on the store's thread. */
#pragma once

#include "store/internal.h"

/* Files hold these numbers. A sweep's `stage` is the next that it would go through. */
enum trim_stage {
    TRIM_PASSED_LINKS, /* their rows become cells; retests stay, as evidence */
    TRIM_MAP,          /* the cells go */
    TRIM_ALL_LINKS,
    TRIM_SWEEP,
};

/* A sweep's `dropped` has a bit for each stage that found something to drop. */
enum {
    DROPPED_PASSED_LINKS = 1 << TRIM_PASSED_LINKS,
    DROPPED_MAP = 1 << TRIM_MAP,
    DROPPED_UNPASSED_LINKS = 1 << TRIM_ALL_LINKS,
};

/* Does one slice of the sweep's stage. `next_link` is 0 again once the stage is through. Adds what
 * went to `gone`, and leaves a line for the log in `news` when it began to drop something. */
void sweep_trim(struct sql *sql, int64_t sweep, struct store_tally *gone, char *news, size_t size);

/* Gives `object` the member `dropped`, unless nothing was. */
void dropped_describe(json_t *object, int64_t dropped);
