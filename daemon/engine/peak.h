/* The peak of a stream: its best rate from a post to a later completion. Only messages that were
 * both posted and completed in a span count, so completions that come in a bunch cannot raise it
 * above what the link carried. */
#pragma once

#include <stdint.h>

#define PEAK_MARKS 256

struct peak_mark {
    int64_t at_ns;
    uint64_t posted;    /* no more had been posted by then */
    uint64_t completed; /* and no fewer had completed */
};

/* One lane's marks, spread over its window however long that lasts. */
struct peak_log {
    unsigned count;
    int64_t gap_ns;
    struct peak_mark marks[PEAK_MARKS];
};

void peak_clear(struct peak_log *log);

/* Returns the time from which the next mark is wanted. */
int64_t peak_add(struct peak_log *log, struct peak_mark mark);

/* Of these lanes together, in messages a second; 0 when no span has any. */
double peak_rate(const struct peak_log *const *logs, unsigned count);
