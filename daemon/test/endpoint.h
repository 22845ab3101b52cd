/* The blocking half of one side of a test: its opened port, its probe and its engines. It stays on
 * one thread until it is closed. */
#pragma once

#include "test/operation.h"

enum endpoint_stage {
    ENDPOINT_CLOSED, /* it holds nothing of the device */
    ENDPOINT_ATTACHED,
    ENDPOINT_PROBING,
    ENDPOINT_PREPARED,
    ENDPOINT_CONNECTED, /* between runs */
    ENDPOINT_ARMED,
    ENDPOINT_STARTED,
    ENDPOINT_FAILED, /* or it has ceased */
};

/* Zero it, and set the first four members, which are lent. Initialise its `watch`. */
struct endpoint {
    enum role role;
    const struct config *config;
    const struct interrupt *interrupt;
    struct interval_counts *live_counts; /* may be NULL */

    bool streams;    /* it is a bandwidth test, or has a load */
    int64_t threads; /* that `live_counts` was made for */
    enum endpoint_stage stage;
    enum endpoint_stage load_stage; /* closed until a load is prepared */
    bool unreported[2];             /* as `engines`: a run has started and not settled */
    bool moved;                     /* its thread is on the test's CPUs */
    int64_t earlier_cpu_ns;         /* what that thread had spent before, on other tests */
    struct open_port nic;
    struct open_port load_nic; /* a copy, in the load's class */
    struct counter_window counting;
    struct traffic_watch watch;
    struct fault port_fault; /* what the device has told, which it tells only once */
    struct probed_labels labels;
    struct path_probe *probe;
    struct engine *engines[2]; /* the test's own, and its load's */
};

/* Fills in `outcome`, which is new. Not for `acquire` and `close`, which are the main thread's. */
void endpoint_perform(struct endpoint *endpoint, const struct operation *operation,
                      struct outcome *outcome);

/* Whether it may be sending although no operation is in hand. */
bool endpoint_needs_watching(const struct endpoint *endpoint);

/* Waits, while that is so, for a fault or the interrupt. */
void endpoint_watch(struct endpoint *endpoint, struct fault *fault);

/* Frees everything that it holds. It can attach again. */
void endpoint_close(struct endpoint *endpoint);
