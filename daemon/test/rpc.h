/* The initiator's line to the two sides of a test. It lives on the main thread, where it repeats
 * calls, renews the peer's lease, collects intervals and keeps the deadline. The test's driver,
 * on its own thread, uses it through calls that block. */
#pragma once

#include <jansson.h>

#include "engine/plan.h"
#include "test/side.h"
#include "test/tests.h"

struct rpc;

/* All lent, for as long as the `rpc` lives. */
struct rpc_setup {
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
struct rpc_call {
    const char *op;
    json_t *args[2];    /* by enum role; NULL skips that side. The call takes the references. */
    json_t *results[2]; /* the caller's; NULL for a side that gave none */
    bool cleans_up;     /* goes on after a stop, and waits for each side whatever the other does */
};

/* ---- On the main thread ---- */

/* NULL when out of memory. */
struct rpc *rpc_new(const struct rpc_setup *setup);

/* Once the driver has returned: it makes no more calls. */
void rpc_retire(struct rpc *rpc);

/* Once the local side owes it no reply. */
void rpc_free(struct rpc *rpc);

/* Makes the driver's calls fail with `cause` from now on, but for those that clean up. */
void rpc_stop(struct rpc *rpc, const struct fault *cause);

void rpc_open_gate(struct rpc *rpc);

/* For test_past_intervals. */
json_t *rpc_past_intervals(const struct rpc *rpc);

/* rpc_ask for a driver that has given up its thread. `done` gets the setup's `arg`, and never
 * runs before this returns. */
void rpc_ask_later(struct rpc *rpc, struct rpc_call *call, struct fault *fault,
                   void (*done)(void *arg));

/* ---- On the driver's thread ---- */

/* False at the first fault, whose side is filled in. */
bool rpc_ask(struct rpc *rpc, struct rpc_call *call, struct fault *fault);
void rpc_call_clear(struct rpc_call *call);

/* Has the next call show a copy of `document`, here and on the peer. */
void rpc_publish(struct rpc *rpc, const json_t *document);

bool rpc_await_gate(struct rpc *rpc, struct fault *fault);

/* The intervals since the last call, as {"forward": [...], "reverse": [...]}; those that follow are
 * of `next_size`. A new reference. */
json_t *rpc_take_intervals(struct rpc *rpc, const struct plan *outline, int64_t next_size);

/* Of the request's timeout_s. */
double rpc_time_left_s(const struct rpc *rpc);

/* What to add to a time on the peer's clock to have it on this host's. */
int64_t rpc_clock_offset(const struct rpc *rpc);

/* Why the test was stopped or the peer given up, if it was. */
struct fault rpc_stop_cause(struct rpc *rpc);

/* Lets calls go on after a stop for others' traffic, once both sides have halted. */
void rpc_resume(struct rpc *rpc);
