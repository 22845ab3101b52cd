#include "peer/lease.h"

#include "base/number.h"

/* The caller gives up a second before the lease ends, and its last reply may be two seconds old. */
#define GIVEN_UP_EARLY_NS (3 * NS_PER_S)
/* Calls that waited out a pause can renew a lease once more. */
#define RENEWED_LATE_NS (2 * NS_PER_S)

static void on_hold_over(void *lease)
{
    lease_reply(lease);
}

void lease_init(struct lease *lease, const struct lease_terms *terms, struct event_base *base,
                void *arg)
{
    *lease = (struct lease){.terms = terms, .arg = arg, .deadline_ns = INT64_MAX};
    timer_init(&lease->hold, base, on_hold_over, lease);
    timer_init(&lease->expiry, base, terms->expired, arg);
}

void lease_renew(struct lease *lease)
{
    if (!lease->ending)
        timer_start(&lease->expiry,
                    number_min(lease->terms->span_ns, lease->deadline_ns - clock_now_ns()));
}

void lease_end_after(struct lease *lease, int64_t span_ns)
{
    lease->ending = true;
    timer_start(&lease->expiry, span_ns);
}

void lease_hold(struct lease *lease, struct peer_request *request)
{
    lease_reply(lease);
    lease->held = request;
    if (lease->terms->hold_ns)
        timer_start(&lease->hold, lease->terms->hold_ns);
}

void lease_reply(struct lease *lease)
{
    struct peer_request *request = lease->held;
    lease->held = NULL;
    timer_stop(&lease->hold);
    if (request)
        peer_request_reply(request, lease->terms->status(lease->arg));
}

void lease_close(struct lease *lease)
{
    lease_reply(lease);
    lease->ending = true;
    timer_stop(&lease->expiry);
}

bool lease_blame_pause(int64_t span_ns, struct pause_detector *pauses, struct fault *fault)
{
    int64_t pause_ns =
        pause_detector_longest_ns(pauses, clock_now_ns() - span_ns - RENEWED_LATE_NS);
    if (pause_ns < span_ns - GIVEN_UP_EARLY_NS || fault->code != FAULT_NONE)
        return false;
    fault_set(fault, FAULT_PEER_LOST,
              "the daemon did not run for %.0f s, and the other host gave the test up",
              clock_seconds(pause_ns));
    fault_hint(fault, PAUSE_HINT);
    return true;
}
