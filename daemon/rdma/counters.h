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

/* Only the driver's own, which cost less to read. */
struct counters counters_read_drivers(struct ibv_device *device, int port);

/* Reads those of the driver's that `names` has, and adds them up. */
uint64_t counters_sum_drivers(struct ibv_device *device, int port, const struct counters *names);

/* NICs count only RDMA for the port, and only the rest for its netdev. */
enum traffic_counter {
    TRAFFIC_OF_PORT,
    TRAFFIC_OF_NETDEV,
    TRAFFIC_COUNTERS,
};

struct traffic {
    bool known[TRAFFIC_COUNTERS];
    uint64_t bytes[TRAFFIC_COUNTERS][2]; /* sent, then received */
};

/* What has been on the wire so far, cheaply. */
void counters_traffic(struct ibv_device *device, int port, const char *netdev,
                      struct traffic *traffic);

/* The same, with the port's part taken from `counters`. */
void counters_traffic_in(const struct counters *counters, const char *netdev,
                         struct traffic *traffic);

/* The bytes between two readings, by whichever counter and direction rose most. */
double counters_traffic_between(const struct traffic *before, const struct traffic *after);

/* How often the interface has lost its link. */
bool counters_carrier_downs(const char *netdev, uint64_t *count);

/* The port's own interface, since a VLAN on it has no statistics; else `fallback`, the GID's. */
void counters_port_netdev(struct ibv_device *device, int port, const char *fallback,
                          char out[IF_NAMESIZE]);
