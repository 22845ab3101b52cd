#include "test/peer_session.h"

#include "peer/peers.h"
#include "test/protocol.h"

/* With their pauses, enough to outlast a reset of the connections. */
#define RETRIES 10
#define GIVEN_UP_AFTER_NS (TETHER_SILENCE_NS - 2 * NS_PER_S)
/* Calls that waited out a pause can renew a lease once more. */
#define LATELY_NS (TETHER_LEASE_NS + 2 * NS_PER_S)

void tether_init(struct tether *tether)
{
    tether->heard_ns = clock_now_ns();
    tether->quickest_ns = INT64_MAX;
}

void tether_drop(struct tether *tether)
{
    if (tether->call)
        peer_call_cancel(tether->call);
    tether->call = NULL;
}

bool tether_blame_pause(struct pulse *pulse, struct fault *fault)
{
    int64_t pause_ns = pulse_pause_ns(pulse, clock_now_ns() - LATELY_NS);
    if (pause_ns < GIVEN_UP_AFTER_NS || fault->code != FAULT_NONE)
        return false;
    fault_set(fault, FAULT_PEER_LOST,
              "the daemon did not run for %.0f s, and the other host gave the test up",
              clock_seconds(pause_ns));
    fault_hint(fault, PULSE_HINT);
    return true;
}

static void lose(struct tether *tether, const struct fault *cause)
{
    tether_drop(tether);
    if (tether->ever_heard)
        fault_set(&tether->lost, FAULT_PEER_LOST, "%s", cause->detail);
    else
        tether->lost = *cause;
    tether->lost.side = FAULT_SIDE_REMOTE;
    tether->on_lost(tether);
}

static void lose_forgetful_peer(struct tether *tether)
{
    if (!tether_blame_pause(tether->pulse, &tether->lost)) {
        fault_set(&tether->lost, FAULT_PEER_LOST,
                  "%s no longer runs this test: it restarted, or heard nothing from this host for "
                  "too long",
                  tether->peer);
        tether->lost.side = FAULT_SIDE_REMOTE;
    }
    tether->on_lost(tether);
}

void tether_check(struct tether *tether, int64_t patience_ns)
{
    int64_t silence_ns =
        clock_now_ns() - tether->heard_ns - pulse_pause_ns(tether->pulse, tether->heard_ns);
    if (tether->lost.code != FAULT_NONE || silence_ns <= patience_ns)
        return;
    struct fault fault = {0};
    if (!tether->call || !peer_call_blame_lookup(tether->call, silence_ns, &fault))
        fault_set(&fault, FAULT_PEER_UNREACHABLE, "%s has not answered for %.1f s", tether->peer,
                  clock_seconds(silence_ns));
    lose(tether, &fault);
}

/* The quickest call tells best when, by this host's clock, the peer read its own. */
static void compare_clocks(struct tether *tether, const json_t *reply)
{
    int64_t took_ns = tether->heard_ns - tether->called_ns;
    if (took_ns < tether->quickest_ns && wire_integer(reply, "now_ns") > 0) {
        tether->quickest_ns = took_ns;
        tether->clock_offset_ns = tether->heard_ns - took_ns / 2 - wire_integer(reply, "now_ns");
    }
}

static void on_call_done(json_t *reply, const struct fault *fault, void *arg)
{
    struct tether *tether = arg;
    tether->call = NULL;
    if (fault) {
        bool doubtful = tether->ever_heard || pulse_pause_ns(tether->pulse, tether->called_ns);
        if (doubtful && tether->retries++ < RETRIES)
            tether->on_reply(tether, NULL);
        else
            lose(tether, fault);
    } else if (wire_flag(reply, "unknown")) {
        lose_forgetful_peer(tether);
    } else {
        tether->heard_ns = clock_now_ns();
        tether->ever_heard = true;
        tether->retries = 0;
        compare_clocks(tether, reply);
        tether->on_reply(tether, reply);
    }
}

void tether_send(struct tether *tether, const json_t *message)
{
    tether->called_ns = clock_now_ns();
    tether->call = peers_call(tether->peers, tether->peer, TETHER_METHOD, message,
                              TETHER_SILENCE_NS, on_call_done, tether);
}
