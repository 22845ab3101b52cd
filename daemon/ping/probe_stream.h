/* Counts the mesh probes that one peer sends, and those that never arrive. No I/O.
 *
 * Probes come in numbered bursts, small and full-sized in turn, and each burst has one flow label.
 * A burst is counted when a later one arrives, so a probe that is only late is not lost. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/loss_count.h"

#define PROBE_BURST 10
/* With fewer, one lost probe could not be told from a path that drops the full-sized ones. */
#define PROBE_SMALLEST_BURST 4
/* A link carries a burst in each direction at least this often. */
#define PROBE_INTERVAL_NS (800 * NS_PER_MS)

enum probe_size {
    PROBE_SMALL,
    PROBE_FULL,
};

struct probe_place {
    uint32_t first; /* how many probes were sent before its burst */
    uint8_t count;  /* in its burst: 1 to PROBE_BURST */
    uint8_t index;
};

/* Zeroed, nothing has arrived. */
struct probe_stream {
    struct probe_place burst; /* the latest */
    unsigned arrived;         /* a bit for each of its probes */
    int64_t begun_ns;
    struct loss_count total;
};

static inline enum probe_size probe_size_at(unsigned index)
{
    return index % 2 ? PROBE_FULL : PROBE_SMALL;
}

/* Bursts that began by `excused_until_ns` are not counted, nor are those missing after them. */
void probe_stream_add(struct probe_stream *stream, struct probe_place place, int64_t now_ns,
                      int64_t excused_until_ns);

/* For a sender that numbers its probes anew. */
void probe_stream_restart(struct probe_stream *stream);
