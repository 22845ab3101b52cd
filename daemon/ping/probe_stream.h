/* Counts the mesh probes that one peer sends, and those that never arrive. No I/O.
 *
 * Probes come in numbered bursts, small and full-sized in turn, and each burst has one flow label.
 * A burst is counted when a later one arrives, so a probe that is only late is not lost. The
 * receiver echoes what became of the last bursts, and so the sender learns which flows lose. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/loss_count.h"

#define PROBE_BURST 10
/* With fewer, one lost probe could not be told from a path that drops the full-sized ones. */
#define PROBE_SMALLEST_BURST 4
/* A link carries a burst in each direction at least this often. */
#define PROBE_INTERVAL_NS (800 * NS_PER_MS)
/* A link's bursts take its flows in turn, so one bad path of several does not silence it. */
#define PROBE_FEWEST_FLOWS 4
#define PROBE_MOST_FLOWS 16
#define PROBE_ECHOED_BURSTS 16

enum probe_size {
    PROBE_SMALL,
    PROBE_FULL,
};

struct probe_place {
    uint32_t first; /* how many probes were sent before its burst */
    uint8_t count;  /* in its burst: 1 to PROBE_BURST */
    uint8_t index;
    uint16_t burst; /* how many bursts were sent before */
};

struct burst_echo {
    uint64_t fates; /* four bits for each burst, the latest lowest */
    uint16_t next;  /* the burst after those */
};

/* Zeroed, nothing has arrived. */
struct probe_stream {
    struct probe_place burst; /* the latest */
    unsigned arrived;         /* a bit for each of its probes */
    int64_t begun_ns;
    struct loss_count total;
    struct burst_echo echo;
};

/* What became of some bursts of one flow. */
struct flow_tally {
    uint16_t bursts;
    uint16_t lost_bursts; /* wholly, or but for their small probes; */
    bool keeps_small;     /* it was the second */
    uint16_t probes;      /* these two are of the other bursts */
    uint16_t lost;
};

/* The sender's side of a stream. Zeroed, nothing has been sent. */
struct sent_bursts {
    uint16_t next;
    uint16_t unsettled; /* how many of the last ones have yet to be echoed */
    struct sent_burst {
        uint8_t flow;
        uint8_t count; /* 0 once its flow has been replaced */
    } last[2 * PROBE_ECHOED_BURSTS];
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

/* How many flows a link needs on RoCE, if it has a burst so often. Fewer peers mean more flows for
 * each, so that a port has about as many in all. */
unsigned probe_flows_for(int64_t interval_ns);

/* Records the burst numbered `sent->next`. */
void sent_bursts_add(struct sent_bursts *sent, unsigned flow, unsigned count);
void sent_bursts_forget(struct sent_bursts *sent, unsigned flow);

/* Adds the bursts that `echo` is the first to tell of to `tallies`, which go by flow. */
void sent_bursts_settle(struct sent_bursts *sent, struct burst_echo echo,
                        struct flow_tally *tallies);
