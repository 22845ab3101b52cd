/* The initiator's calls to the two sides of a test. It repeats them, renews the peer's lease, and
 * keeps the test's deadline. Main thread only. */
#pragma once

#include "test/side.h"

struct peers;
struct rpc;

/* All lent, for as long as the `rpc` lives. */
struct rpc_setup {
    struct event_base *base;
    struct peers *peers;
    struct side *local;
    const char *id;
    const struct request *request;
    /* The end of rpc_ask or rpc_await_gate, and never before that returns. `outcomes` are by enum
     * role, and NULL for a side that gave none or failed; the listener takes their references.
     * `fault` is the first, with its side. */
    void (*answered)(struct outcome *outcomes[2], const struct fault *fault, void *arg);
    void (*sampled)(enum role role, const struct interval_sample *sample, void *arg);
    void *arg;
};

/* NULL when out of memory. */
struct rpc *rpc_new(const struct rpc_setup *setup);

/* Once the driver has made its last call. */
void rpc_retire(struct rpc *rpc);

/* Once the local side owes it no reply. Takes NULL. */
void rpc_free(struct rpc *rpc);

/* Takes the references. A side whose operation is NULL is skipped. A call that `cleans_up` is made
 * even after a stop, and waits for each side whatever the other does. */
void rpc_ask(struct rpc *rpc, struct operation *operations[2], bool cleans_up);

/* Is answered once rpc_open_gate has been called. Returns whether that is yet to come. */
bool rpc_await_gate(struct rpc *rpc);
void rpc_open_gate(struct rpc *rpc);

/* Keeps `document` for the peer. It goes with the next call, or unless it is `urgent` with the
 * first one after the next heartbeat. */
void rpc_share(struct rpc *rpc, json_t *document, bool urgent);

/* Has an interval's event, which is lent and never changes, go to the peer with the next call. */
void rpc_share_interval(struct rpc *rpc, json_t *event);

/* Makes calls fail with `cause` from now on. */
void rpc_stop(struct rpc *rpc, const struct fault *cause);

/* Lets calls go on after a stop for others' traffic, once both sides have halted. */
void rpc_resume(struct rpc *rpc);

/* Why the test was stopped or the peer given up, if it was. */
const struct fault *rpc_stop_cause(const struct rpc *rpc);

/* Of the request's timeout_s. */
double rpc_time_left_s(const struct rpc *rpc);

/* What to add to a time on the peer's clock to have it on this host's. */
int64_t rpc_clock_offset(const struct rpc *rpc);
