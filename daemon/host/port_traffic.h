/* The bytes that have been on a port's wire, by the best counters that it has. */
#pragma once

#include "base/clock.h"
#include "host/port_counters.h"

/* Drivers serve counters from a cache of this age, by default. */
#define TRAFFIC_CACHE_NS (11 * NS_PER_MS)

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

/* Zeroed, it is closed. */
struct port_traffic {
    struct counted_port port;
    const struct byte_counters *bytes; /* NULL when the port has none */
    struct counters wanted;
    int64_t read_ns;    /* how often they are worth reading */
    int64_t refresh_ns; /* how often the device brings them up to date; 0 for whenever asked */
};

/* Chooses the byte counters among `counters`, which are all of the port's. The choice is final,
 * since the totals of two different counters cannot be compared. */
void port_traffic_open(struct port_traffic *traffic, const struct counted_port *port,
                       const struct counters *counters);
void port_traffic_close(struct port_traffic *traffic);

/* These two block. The second takes the port's part from `counters`. */
struct traffic port_traffic_read(const struct port_traffic *traffic);
struct traffic port_traffic_in(const struct port_traffic *traffic, const struct counters *counters);

/* The bytes between two readings, by whichever counter and direction rose most. */
double port_traffic_between(const struct traffic *before, const struct traffic *after);
