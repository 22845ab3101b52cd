/* The initiator's calls to the responder of one test, one at a time: when the peer counts as lost,
 * whose fault that is, and how the two clocks differ. Main thread only. */
#pragma once

#include "test/pause_detector.h"
#include "test/protocol.h"

/* A responder that says nothing for this long is lost. */
#define PEER_SESSION_SILENCE_NS (7 * NS_PER_S)
/* The responder waits a little longer for its initiator. */
#define PEER_SESSION_LEASE_NS (PEER_SESSION_SILENCE_NS + NS_PER_S)

#define PEER_SESSION_RETRY_NS (50 * NS_PER_MS)

/* Set the members up to `on_lost`, which are lent, and call peer_session_init. */
struct peer_session {
    struct peers *peers;
    const char *peer;
    struct pause_detector *pauses;
    /* `reply` is lent; NULL when the call failed and is worth repeating after
     * PEER_SESSION_RETRY_NS. */
    void (*on_reply)(struct peer_session *session, const struct side_reply *reply);
    void (*on_lost)(struct peer_session *session);

    struct peer_call *call; /* NULL when none is in flight */
    struct fault lost;
    int64_t clock_offset_ns; /* to add to the peer's times */
    int64_t called_ns;
    int64_t heard_ns;
    int64_t quickest_ns;
    bool ever_heard;
    int retries;
};

void peer_session_init(struct peer_session *session);

/* `call` is lent. Does nothing when out of memory, and the silence then counts. */
void peer_session_send(struct peer_session *session, const struct side_call *call);

/* Forgets the call in flight, if any. */
void peer_session_drop(struct peer_session *session);

/* Gives the peer up if it has been silent for longer than `patience_ns`. */
void peer_session_check(struct peer_session *session, int64_t patience_ns);

/* Sets peer_lost against this daemon, if it was lately paused for so long that the other one may
 * have given it up. */
bool peer_session_blame_pause(struct pause_detector *pauses, struct fault *fault);
