/* The calling half of a leased call: one call at a time to one daemon, which holds it for a while
 * and renews a lease; see peer/lease.h. A call that breaks is made again, so the method must take
 * repeats. Main thread only. */
#pragma once

#include "base/pause_detector.h"
#include "base/timer.h"
#include "peer/peers.h"

struct long_poll_terms {
    const char *method;
    int64_t timeout_ns;
    /* It is one of a fleet's: its calls take turns, and even the first is retried. Otherwise a peer
     * that has never answered is given up at once. */
    bool of_fleet;
    /* The body of the next call. A new reference, or NULL when out of memory. */
    json_t *(*write)(void *arg);
    /* A fault means that the peer is given up. It may make the next call, or free the poll. */
    peer_reply_fn *replied;
};

struct long_poll {
    const struct long_poll_terms *terms;
    struct peers *peers;
    const char *peer;
    void *arg;
    int64_t retry_ns;              /* the pause after a broken call; the owner may change it */
    struct pause_detector *pauses; /* the owner may set it, to excuse the peer for these */

    struct peer_call *call; /* NULL when none is in flight */
    struct timer next_call;
    int64_t called_ns;
    int64_t heard_ns;
    bool ever_heard;
    int retries;
};

/* All of these must outlive the poll, which is not moved, and is stopped before it is freed. */
void long_poll_init(struct long_poll *poll, const struct long_poll_terms *terms,
                    struct peers *peers, const char *peer, void *arg);

/* Each replaces the call that is in flight or due. */
void long_poll_call(struct long_poll *poll);
void long_poll_call_after(struct long_poll *poll, int64_t pause_ns);

/* Drops that call. Also takes a zeroed poll. */
void long_poll_stop(struct long_poll *poll);

/* Gives the peer up if it has been silent for longer than `patience_ns`. */
void long_poll_limit_silence(struct long_poll *poll, int64_t patience_ns);
