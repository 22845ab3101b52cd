/* Choosing the retests that tell a bad port from a bad path, and both from noise. No I/O. */
#pragma once

#include "localize/evidence.h"
#include "localize/fabric_map.h"

struct retest_context {
    const struct port_matrix *matrix;
    bool (*can_use)(uint32_t port, const void *arg); /* whether a port can take part in a test */
    /* Whether a known fault of the fabric may lie between two ports. */
    bool (*are_parted)(const uint32_t ends[2], const void *arg);
    const void *arg;
    const struct fabric_map *map; /* may be NULL */
    struct evidence *evidence;
    bool reverse_only; /* a test's one link runs towards the host that starts it */
    bool cross_rails;  /* partners may be on any rail */
    uint32_t max_concurrent;
};

/* Fills `round` with a few trials, no two on one host or, for bandwidth, on one leaf's uplinks. It
 * stays empty when no retest could add anything. False when out of memory. */
bool retest_plan(const struct retest_context *context, struct round *round);
