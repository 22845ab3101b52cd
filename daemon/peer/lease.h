/* The serving half of a leased call: work that goes on only while its caller keeps calling; see
 * peer/long_poll.h. A call is held until there is news. Main thread only. */
#pragma once

#include "base/pause_detector.h"
#include "base/timer.h"
#include "peer/peers.h"

struct lease_terms {
    int64_t span_ns;              /* that a renewal gives */
    int64_t hold_ns;              /* after which a call is answered anyway; 0 for never */
    json_t *(*status)(void *arg); /* the reply to a held call; a new reference */
    void (*expired)(void *arg);   /* may free the lease */
};

struct lease {
    const struct lease_terms *terms;
    void *arg;
    int64_t deadline_ns; /* no renewal reaches past it; the owner may set it */
    bool ending;
    struct peer_request *held;
    struct timer hold;
    struct timer expiry;
};

/* It runs from the first renewal. It is not moved, and is closed before it is freed. */
void lease_init(struct lease *lease, const struct lease_terms *terms, struct event_base *base,
                void *arg);

void lease_renew(struct lease *lease);

/* Has it expire after `span_ns`, whatever calls come. */
void lease_end_after(struct lease *lease, int64_t span_ns);

/* Takes `request`, and first answers the one that was held. */
void lease_hold(struct lease *lease, struct peer_request *request);

/* Answers the held call, if there is one. */
void lease_reply(struct lease *lease);

/* The same, and it no longer expires. Also takes a zeroed lease. */
void lease_close(struct lease *lease);

/* For either half. Sets peer_lost against this daemon, if it was lately paused for so long that the
 * other one may have given it up. */
bool lease_blame_pause(int64_t span_ns, struct pause_detector *pauses, struct fault *fault);
