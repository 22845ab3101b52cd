/* Choosing the retests that tell a bad port from a bad path, and both from noise. No I/O. */
#pragma once

#include "fleet/evidence.h"
#include "fleet/schedule.h"

struct retest_context {
    const struct roster *roster;
    const struct schedule *schedule;
    struct evidence *evidence;
    bool reverse_only; /* a test's one link runs towards the host that starts it */
    bool cross_rails;  /* partners may be on any rail */
    uint32_t max_concurrent;
};

/* Fills `round` with a few trials, no two on one host. It stays empty when no retest could add
 * anything. False when out of memory. */
bool retest_plan(const struct retest_context *context, struct round *round);
