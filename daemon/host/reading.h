/* One reading of this host, which tests, sweeps, the node check, /metrics and /v1/host all work
 * from. It holds no device open, and its users take it as const, so several can share one. */
#pragma once

#include "host/findings.h"
#include "host/port_record.h"

/* What to read beyond the inventory. Each takes time, so a ping asks for none. */
enum host_part {
    HOST_RATES = 1 << 0, /* this and the findings may wake a device */
    HOST_COUNTERS = 1 << 1,
    HOST_FINDINGS = 1 << 2,
    HOST_NEIGHBOURS = 1 << 3,       /* what is at the other end of each cable, as lately seen */
    HOST_FRESH_NEIGHBOURS = 1 << 4, /* the same as it is now, which it waits a moment for */
};

struct host_reading {
    struct inventory *inventory; /* NULL when memory ran out */
    struct port **ports;         /* those that are not excluded, in PCI order */
    size_t port_count;

    /* With HOST_FINDINGS. */
    struct memlock memlock;
    struct findings findings;

    /* Only in a reading by host/known_ports.h. */
    struct port_record record;
    char record_error[512]; /* why its file cannot be read or written; else empty */
};

/* `parts` is a set of enum host_part. Blocks. False, with `reading` empty, when out of memory. */
bool host_read(const struct config *config, unsigned parts, struct host_reading *reading);
void host_reading_clear(struct host_reading *reading);
