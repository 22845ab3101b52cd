/* A port's counters, from sysfs and ethtool. Reading blocks. A counter that cannot be read is left
 * out and hides no other. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

struct counter {
    char name[64];
    uint64_t value;
    bool saturated; /* stuck at its maximum, so a change of zero means nothing */
};

struct counters {
    struct counter *items;
    size_t count;
};

/* `netdev` may be empty. Release the result with counters_free. */
struct counters counters_read(struct ibv_device *device, int port, const char *netdev);
void counters_free(struct counters *counters);

/* What changed from `before` to `after`, allowing for 32-bit counters that wrap. */
struct counters counters_delta(const struct counters *before, const struct counters *after);

/* Whether a rise of this counter means that packets were lost, damaged or sent again. */
bool counters_means_loss(const char *name);

struct traffic {
    uint64_t sent_bytes;
    uint64_t received_bytes;
};

/* Bytes on the wire so far, cheaply: the port's data counters, else its netdev's. False when it
 * has neither. */
bool counters_traffic(struct ibv_device *device, int port, const char *netdev,
                      struct traffic *traffic);
