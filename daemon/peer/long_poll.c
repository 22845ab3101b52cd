#include "peer/long_poll.h"

#include "peer/internal.h"

/* With their pauses, enough to outlast a reset of the connections. */
#define RETRIES 10
#define RETRY_NS (100 * NS_PER_MS)

static void on_next_call(void *poll)
{
    long_poll_call(poll);
}

void long_poll_init(struct long_poll *poll, const struct long_poll_terms *terms,
                    struct peers *peers, const char *peer, void *arg)
{
    *poll = (struct long_poll){terms, peers, peer, arg, RETRY_NS, .heard_ns = clock_now_ns()};
    timer_init(&poll->next_call, peers->base, on_next_call, poll);
}

void long_poll_stop(struct long_poll *poll)
{
    timer_stop(&poll->next_call);
    if (poll->call)
        peer_call_cancel(poll->call);
    poll->call = NULL;
}

void long_poll_call_after(struct long_poll *poll, int64_t pause_ns)
{
    long_poll_stop(poll);
    timer_start(&poll->next_call, pause_ns);
}

static int64_t paused_ns(const struct long_poll *poll, int64_t since_ns)
{
    return poll->pauses ? pause_detector_longest_ns(poll->pauses, since_ns) : 0;
}

/* A call that hung until about its timeout is not made again, unless this daemon was the cause. */
static bool is_worth_retrying(const struct long_poll *poll)
{
    bool hung = clock_now_ns() - poll->called_ns > poll->terms->timeout_ns * 3 / 4;
    return poll->retries < RETRIES && (paused_ns(poll, poll->called_ns) ||
                                       (!hung && (poll->ever_heard || poll->terms->of_fleet)));
}

static void on_reply(json_t *reply, const struct fault *fault, void *arg)
{
    struct long_poll *poll = arg;
    poll->call = NULL;
    if (fault && is_worth_retrying(poll)) {
        poll->retries++;
        long_poll_call_after(poll, poll->retry_ns);
        return;
    }
    if (reply) {
        poll->heard_ns = clock_now_ns();
        poll->ever_heard = true;
        poll->retries = 0;
    }
    poll->terms->replied(reply, fault, poll->arg);
}

void long_poll_call(struct long_poll *poll)
{
    const struct long_poll_terms *terms = poll->terms;
    json_t *body = terms->write(poll->arg);
    long_poll_stop(poll);
    poll->called_ns = clock_now_ns();
    if (body && terms->of_fleet)
        poll->call = peers_call_in_turn(poll->peers, poll->peer, terms->method, body,
                                        terms->timeout_ns, on_reply, poll);
    else if (body)
        poll->call = peers_call(poll->peers, poll->peer, terms->method, body, terms->timeout_ns,
                                on_reply, poll);
    json_decref(body);
    if (!poll->call) /* out of memory */
        long_poll_call_after(poll, RETRY_NS);
}

void long_poll_limit_silence(struct long_poll *poll, int64_t patience_ns)
{
    int64_t silence_ns = clock_now_ns() - poll->heard_ns - paused_ns(poll, poll->heard_ns);
    struct fault fault = {0};
    if (silence_ns <= patience_ns)
        return;
    if (!poll->call || !peer_call_blame_lookup(poll->call, silence_ns, &fault))
        fault_set(&fault, FAULT_PEER_UNREACHABLE, "%s has not answered for %.1f s", poll->peer,
                  clock_seconds(silence_ns));
    long_poll_stop(poll);
    poll->terms->replied(NULL, &fault, poll->arg);
}
