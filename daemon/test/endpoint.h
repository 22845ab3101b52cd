/* The blocking half of one side of a test: its opened port, its probe and its engine. The initiator
 * drives both stations through the same named operations, whose arguments and results are the peer
 * protocol. A station stays on one thread until it is closed. */
#pragma once

#include <jansson.h>

#include "engine/engine.h"
#include "rdma/path_probe.h"
#include "request/request.h"
#include "test/counter_window.h"
#include "test/traffic_watch.h"

enum station_stage {
    STATION_CLOSED, /* it holds nothing of the device */
    STATION_ATTACHED,
    STATION_PROBING,
    STATION_PREPARED,
    STATION_CONNECTED, /* between runs */
    STATION_ARMED,
    STATION_STARTED,
    STATION_FAILED, /* or it has ceased */
};

/* Zero it, and set the first four members, which are lent. Initialise its `watch`. */
struct station {
    enum role role;
    const struct config *config;
    const struct interrupt *interrupt;
    struct gauges *gauges; /* may be NULL */

    bool streams;    /* it is a bandwidth test */
    int64_t threads; /* that `gauges` was made for */
    enum station_stage stage;
    bool unreported;        /* a run has started and not settled */
    bool moved;             /* its thread is on the test's CPUs */
    int64_t earlier_cpu_ns; /* what that thread had spent before, on other tests */
    struct link link;
    struct meter meter;
    struct traffic_watch watch;
    struct fault port_fault; /* what the device has told, which it tells only once */
    struct probe *probe;
    struct engine *engine;
};

/* The result, a new reference; or NULL and a fault. */
json_t *station_perform(struct station *station, const char *op, const json_t *args,
                        struct fault *fault);

/* Waits, while the other side is still measuring, for a fault or the interrupt. */
void station_watch(struct station *station, struct fault *fault);

/* Frees everything that it holds. It can attach again. */
void station_close(struct station *station);

/* request_parse_echo, with the refusal as a fault. */
bool station_read_request(const json_t *echo, const struct config *config, struct request *request,
                          struct fault *fault);
