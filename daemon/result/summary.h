/* What monitoring needs of a test that has ended. Plain data; what was not measured is NaN. */
#pragma once

#include "base/fault.h"
#include "base/verdict.h"
#include "request/request.h"

struct summary_flow {
    double bits_per_s; /* of a bandwidth test only */
    double p50_ns;
    double p99_ns;
    double loss_ratio;
};

struct summary_end {
    char device[REQUEST_NAME_BYTES]; /* empty when no path was chosen */
    int port;
    char rail[REQUEST_NAME_BYTES];
};

struct test_summary {
    enum verdict verdict;
    char code[32]; /* the error's, "cancelled", or for an expectation "expectation_..." */
    enum fault_side side;
    char detail[320];
    bool stood_aside; /* other traffic or another test had the port */
    bool loopback;

    char peer[HOSTLIST_NAME_BYTES];
    char kind[16];
    struct summary_end ends[2]; /* by enum role */
    double link_bits_per_s;     /* the slower port's */

    double size_bytes; /* the last size; the figures are its */
    char latency_definition[24];
    struct summary_flow flows[2]; /* by enum direction */
};

/* `document` may have come from another host, and may be NULL. */
void summary_from_test(struct test_summary *summary, const json_t *document);

/* For a test that gave no result. */
void summary_from_fault(struct test_summary *summary, const struct fault *fault);
