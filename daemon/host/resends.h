/* Follows a port's counters of lost and repeated packets while a test runs. Calls block. */
#pragma once

#include "host/port_usage.h"

/* Zeroed, it is closed. */
struct resends {
    struct counted_port port;
    struct counters wanted;
    bool counted; /* false if the driver counts no RoCE retransmissions */
    uint64_t sum;
};

/* `counters` are all of the port's, and were just read. */
void resends_open(struct resends *resends, const struct counted_port *port,
                  const struct counters *counters);
void resends_close(struct resends *resends);

/* The losses since the last call. Lowers `known_ns` to the time up to which they are counted. The
 * tests on a port share their readings through `usage`. */
double resends_count(struct resends *resends, struct port_usage *usage, int64_t *known_ns);
