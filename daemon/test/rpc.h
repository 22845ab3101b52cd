/* The initiator's line to the two sides of a test. It lives on the main thread, where it repeats
 * calls, renews the peer's lease, collects intervals and keeps the deadline. The test's conductor,
 * on its own thread, uses it through calls that block. */
#pragma once

#include <jansson.h>

#include "engine/plan.h"
#include "test/side.h"
#include "test/tests.h"

struct relay;

/* All lent, for the relay's life. */
struct relay_setup {
    struct side_host *host;
    struct peers *peers;
    struct side *local;
    const char *id;
    const struct request *request;
    /* On the main thread: TEST_EVENT_STATE, TEST_EVENT_READY and TEST_EVENT_INTERVAL. */
    void (*notify)(void *arg, enum test_event event, json_t *data);
    void *arg;
};

/* The local side shares its arguments and its result, so neither may be changed afterwards. */
struct relay_call {
    const char *op;
    json_t *args[2];    /* by enum role; NULL skips that side. The call takes the references. */
    json_t *results[2]; /* the caller's; NULL for a side that gave none */
    bool cleans_up;     /* goes on after a stop, and waits for each side whatever the other does */
};

/* ---- On the main thread ---- */

/* NULL when out of memory. */
struct relay *relay_new(const struct relay_setup *setup);

/* Once the conductor has returned: it makes no more calls. */
void relay_retire(struct relay *relay);

/* Once the local side owes it no reply. */
void relay_free(struct relay *relay);

/* Makes the conductor's calls fail with `cause` from now on, but for those that clean up. */
void relay_stop(struct relay *relay, const struct fault *cause);

void relay_open_gate(struct relay *relay);

/* For test_past_intervals. */
json_t *relay_past_intervals(const struct relay *relay);

/* relay_ask for a conductor that has given up its thread. `done` gets the setup's `arg`, and never
 * runs before this returns. */
void relay_ask_later(struct relay *relay, struct relay_call *call, struct fault *fault,
                     void (*done)(void *arg));

/* ---- On the conductor's thread ---- */

/* False at the first fault, whose side is filled in. */
bool relay_ask(struct relay *relay, struct relay_call *call, struct fault *fault);
void relay_call_clear(struct relay_call *call);

/* Has the next call show a copy of `document`, here and on the peer. */
void relay_publish(struct relay *relay, const json_t *document);

bool relay_await_gate(struct relay *relay, struct fault *fault);

/* The intervals since the last call, as {"forward": [...], "reverse": [...]}; those that follow are
 * of `next_size`. A new reference. */
json_t *relay_take_intervals(struct relay *relay, const struct plan *outline, int64_t next_size);

/* Of the request's timeout_s. */
double relay_time_left_s(const struct relay *relay);

/* What to add to a time on the peer's clock to have it on this host's. */
int64_t relay_clock_offset(const struct relay *relay);

/* Why the test was stopped or the peer given up, if it was. */
struct fault relay_stop_cause(struct relay *relay);

/* Lets calls go on after a stop for others' traffic, once both sides have halted. */
void relay_resume(struct relay *relay);
