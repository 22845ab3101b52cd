/* Reads a port's counters, wherever its driver keeps them, even after the device has been renamed.
 * Calls block. A counter that cannot be read is left out. */
#pragma once

#include <infiniband/verbs.h>
#include <net/if.h>

#include "host/counters.h"

struct counted_port {
    struct ibv_device *device; /* lent */
    int number;
    char netdev[IF_NAMESIZE]; /* may be empty */
};

/* `netdev` is the interface of one of the port's addresses, or empty. */
struct counted_port port_counters_locate(struct ibv_device *device, int number, const char *netdev);

/* All of them, sorted by name. */
struct counters port_counters_read(const struct counted_port *port);

/* The same, past the cache that sysfs keeps of the driver's counters. False, with nothing read,
 * where the kernel has no way past it. */
bool port_counters_read_uncached(const struct counted_port *port, struct counters *counters);

/* Only those that `wanted` has, which came from port_counters_read. It costs less. */
struct counters port_counters_read_again(const struct counted_port *port,
                                         const struct counters *wanted);

/* The same, added up. */
uint64_t port_counters_read_sum(const struct counted_port *port, const struct counters *wanted);
