/* Follows a port's counters of loss, damage, flaps and congestion, without opening its device.
 * Calls block. */
#pragma once

#include "host/port_counters.h"

struct counter_rises {
    uint64_t totals[COUNTER_KIND_COUNT];
    char names[COUNTER_FAULT_KINDS][64]; /* of the counter of that kind that rose last */
};

/* Zeroed, it is closed. */
struct counter_watch {
    struct ibv_device **list;
    struct counted_port port;
    struct counters cheap; /* both as last read */
    struct counters costly;
    unsigned readings;
    struct counter_rises rises;
};

/* Brings `rises` up to date; the first call only notes the values. It is meant for each second. An
 * interface's statistics take a lock of the whole host, so only every tenth call reads them.
 * `netdev` may be empty. */
void counter_watch_read(struct counter_watch *watch, const char *device, int port,
                        const char *netdev);

void counter_watch_close(struct counter_watch *watch);
