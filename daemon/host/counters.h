/* A set of a port's counters, or of their changes, under the driver's names. No I/O. */
#pragma once

#include <jansson.h>
#include <math.h>

#include "host/counter_table.h"

enum counter_place {
    COUNTER_IN_STANDARD, /* these three are directories in sysfs */
    COUNTER_IN_DRIVER,
    COUNTER_IN_DEVICE,
    COUNTER_IN_NETLINK,
    COUNTER_IN_ETHTOOL,
    COUNTER_IN_NETDEV,
};

struct counter {
    char name[64];
    uint64_t value;
    bool saturated; /* stuck at its maximum, so a change of zero means nothing */
    enum counter_place place;
};

/* Zeroed, it is empty. Release it with counters_free. */
struct counters {
    struct counter *items;
    size_t count;
};

/* Its value. NaN if it is NULL, or is the zero change of a saturated counter. */
static inline double counter_figure(const struct counter *counter)
{
    return !counter || (counter->saturated && !counter->value) ? NAN : (double)counter->value;
}

/* Lent until the next is added; NULL when there is none. */
struct counter *counters_find(const struct counters *counters, const char *name);

/* Adds a copy, unless the set already has that name or memory runs out. */
void counters_add(struct counters *counters, const struct counter *counter);
void counters_free(struct counters *counters);

/* What changed from `before` to `after`, allowing for 32-bit counters that wrap. */
struct counters counters_delta(const struct counters *before, const struct counters *after);

/* The RDMA bytes sent and received, by `which`. False when one of its counters is missing. */
bool counters_sum_bytes(const struct counters *counters, const struct byte_counters *which,
                        uint64_t bytes[2]);

/* The same with the best byte counters that the set has. Returns them, or NULL if it has none. */
const struct byte_counters *counters_find_bytes(const struct counters *counters, uint64_t bytes[2]);

/* The same under names that suit every driver. What the port has no counter for is NaN. */
struct common_counters {
    double bytes[2]; /* sent, then received */
    double counts[COUNTER_KIND_COUNT];
};

struct common_counters common_counters_of(const struct counters *counters);

/* For listing them: the name of number `index`, with its value in `count`. NULL past the last. */
const char *common_counters_at(const struct common_counters *common, size_t index, double *count);

/* A new reference. */
json_t *common_counters_to_json(const struct common_counters *common);
