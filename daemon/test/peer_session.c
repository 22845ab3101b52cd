#include "test/peer_session.h"

#include "peer/peers.h"

/* With their pauses, enough to outlast a reset of the connections. */
#define RETRIES 10
#define GIVEN_UP_AFTER_NS (PEER_SESSION_SILENCE_NS - 2 * NS_PER_S)
/* Calls that waited out a pause can renew a lease once more. */
#define LATELY_NS (PEER_SESSION_LEASE_NS + 2 * NS_PER_S)

void peer_session_init(struct peer_session *session)
{
    session->heard_ns = clock_now_ns();
    session->quickest_ns = INT64_MAX;
}

void peer_session_drop(struct peer_session *session)
{
    if (session->call)
        peer_call_cancel(session->call);
    session->call = NULL;
}

bool peer_session_blame_pause(struct pause_detector *pauses, struct fault *fault)
{
    int64_t pause_ns = pause_detector_longest_ns(pauses, clock_now_ns() - LATELY_NS);
    if (pause_ns < GIVEN_UP_AFTER_NS || fault->code != FAULT_NONE)
        return false;
    fault_set(fault, FAULT_PEER_LOST,
              "the daemon did not run for %.0f s, and the other host gave the test up",
              clock_seconds(pause_ns));
    fault_hint(fault, PAUSE_HINT);
    return true;
}

static void lose(struct peer_session *session, const struct fault *cause)
{
    peer_session_drop(session);
    if (session->ever_heard)
        fault_set(&session->lost, FAULT_PEER_LOST, "%s", cause->detail);
    else
        session->lost = *cause;
    session->lost.side = FAULT_SIDE_REMOTE;
    session->on_lost(session);
}

static void lose_forgetful_peer(struct peer_session *session)
{
    if (!peer_session_blame_pause(session->pauses, &session->lost)) {
        fault_set(&session->lost, FAULT_PEER_LOST,
                  "%s no longer runs this test: it restarted, or heard nothing from this host for "
                  "too long",
                  session->peer);
        session->lost.side = FAULT_SIDE_REMOTE;
    }
    session->on_lost(session);
}

void peer_session_check(struct peer_session *session, int64_t patience_ns)
{
    int64_t silence_ns = clock_now_ns() - session->heard_ns -
                         pause_detector_longest_ns(session->pauses, session->heard_ns);
    if (session->lost.code != FAULT_NONE || silence_ns <= patience_ns)
        return;
    struct fault fault = {0};
    if (!session->call || !peer_call_blame_lookup(session->call, silence_ns, &fault))
        fault_set(&fault, FAULT_PEER_UNREACHABLE, "%s has not answered for %.1f s", session->peer,
                  clock_seconds(silence_ns));
    lose(session, &fault);
}

/* The quickest call tells best when, by this host's clock, the peer read its own. */
static void compare_clocks(struct peer_session *session, const struct side_reply *reply)
{
    int64_t took_ns = session->heard_ns - session->called_ns;
    if (took_ns < session->quickest_ns && reply->now_ns > 0) {
        session->quickest_ns = took_ns;
        session->clock_offset_ns = session->heard_ns - took_ns / 2 - reply->now_ns;
    }
}

static void take_reply(struct peer_session *session, const json_t *json)
{
    struct side_reply reply;
    if (!test_protocol_read_reply(json, &reply)) {
        struct fault fault = {0};
        fault_set(&fault, FAULT_PEER_INCOMPATIBLE, "the reply of %s cannot be read", session->peer);
        lose(session, &fault);
    } else if (reply.unknown) {
        lose_forgetful_peer(session);
    } else {
        session->heard_ns = clock_now_ns();
        session->ever_heard = true;
        session->retries = 0;
        compare_clocks(session, &reply);
        session->on_reply(session, &reply);
    }
    test_protocol_clear_reply(&reply);
}

static void on_call_done(json_t *reply, const struct fault *fault, void *arg)
{
    struct peer_session *session = arg;
    session->call = NULL;
    if (!fault)
        take_reply(session, reply);
    else if ((session->ever_heard ||
              pause_detector_longest_ns(session->pauses, session->called_ns)) &&
             session->retries++ < RETRIES)
        session->on_reply(session, NULL);
    else
        lose(session, fault);
}

void peer_session_send(struct peer_session *session, const struct side_call *call)
{
    json_t *body = test_protocol_write_call(call);
    session->called_ns = clock_now_ns();
    session->call = body ? peers_call(session->peers, session->peer, TEST_PROTOCOL_METHOD, body,
                                      PEER_SESSION_SILENCE_NS, on_call_done, session)
                         : NULL;
    json_decref(body);
}
