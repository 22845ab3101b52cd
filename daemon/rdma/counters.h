/* A port's counters, from sysfs and ethtool. Reading blocks. A counter that cannot be read is left
 * out and hides no other. */
#pragma once

#include <infiniband/verbs.h>
#include <net/if.h>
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

/* Sent, then received. Some NICs count only RDMA for the port, and only the rest for its netdev. */
struct traffic {
    uint64_t port_words[2];
    uint64_t netdev_bytes[2];
};

/* What has been on the wire so far, cheaply. False when neither the port nor its netdev tells. */
bool counters_traffic(struct ibv_device *device, int port, const char *netdev,
                      struct traffic *traffic);

/* The same, with the port's part taken from `counters`. */
bool counters_traffic_in(const struct counters *counters, const char *netdev,
                         struct traffic *traffic);

/* The bytes sent and received between two readings, by whichever count rose more. */
void counters_traffic_between(const struct traffic *before, const struct traffic *after,
                              double bytes[2]);

/* The port's own interface, since a VLAN on it has no statistics; else `fallback`, the GID's. */
void counters_port_netdev(struct ibv_device *device, int port, const char *fallback,
                          char out[IF_NAMESIZE]);
