/* What probes, the node check and sweeps need of a test that has ended. Plain data; what was not
 * measured is NaN. */
#pragma once

#include "base/codec.h"
#include "result/result.h"

/* The check that decides a direction's verdict: a failed one before an inconclusive one, and the
 * request's own before a default. */
struct summary_check {
    enum check_name name; /* CHECK_NONE when all passed */
    enum verdict verdict;
    bool by_default;
    enum disturbance_cause excuse; /* why a miss is inconclusive */
};

struct summary_flow {
    double bits_per_s; /* of a bandwidth test only */
    double worst_second_bits_per_s;
    double p50_ns;
    double p99_ns;
    double idle_p50_ns; /* these three are of a latency test with a load */
    double idle_p99_ns;
    double load_bits_per_s;
    double loss_ratio;
    double lost;
    double messages; /* in the window */
    double round;    /* the messages that complete in one go */
    double window_s;
    double lead_s;
    struct summary_check check;
    struct disturbance disturbance;
    /* A bit for each of the request's flow labels that was blocked, slow or lossy while others were
     * not. It is set after an error too. */
    uint64_t failed_labels;
};

/* Of the counters of one kind, the one that rose most. */
struct summary_rise {
    char counter[48];
    double count; /* 0 when none rose */
};

struct summary_end {
    char device[REQUEST_NAME_BYTES]; /* empty when no path was chosen */
    int port;
    char rail[REQUEST_NAME_BYTES];
    bool counted; /* its counters were read */
    bool busy;    /* its counters also saw others' traffic, or may have */
    struct summary_rise rises[COUNTER_FAULT_KINDS];
};

struct test_summary {
    enum verdict verdict;
    enum fault_code fault;      /* what ended it early; or else */
    struct summary_check check; /* the check that decided its verdict */
    enum fault_side side;
    char detail[400];
    bool stood_aside; /* others had the port, or a disturbance accounts for a miss */
    bool loopback;
    bool shared_port;       /* so its figures are not the link's */
    bool some_label_passed; /* of a test that ended as flow_label_blocked: there and back */
    uint32_t warnings;      /* a bit for each enum warning_code */

    char peer[HOSTLIST_NAME_BYTES];
    enum kind kind;
    struct summary_end ends[2]; /* by enum role */
    double link_bits_per_s;     /* the slower port's */
    double mtu;

    double size_bytes; /* the last size; the figures are its */
    char latency_definition[24];
    double load_packets;          /* in both directions, roughly; 0 without a load */
    struct summary_flow flows[2]; /* by enum direction */
};

/* Inconclusive, with nothing measured. */
void summary_init(struct test_summary *summary);

void summary_from_result(struct test_summary *summary, const struct test_result *result);

void summary_take_path(struct test_summary *summary, const struct path_end *local,
                       const struct path_end *remote);

/* `changes` is NULL when the port's counters were not read. */
void summary_take_readings(struct summary_end *end, const struct counters *changes,
                           double others_bits_per_s);

/* For a test that gave no result. */
void summary_from_fault(struct test_summary *summary, const struct fault *fault);

/* Why it did not pass, as users see it: the fault's code, "expectation_missed",
 * "expectation_unmeasured", or the disturbance that excuses a miss. Otherwise "". */
const char *summary_code(const struct test_summary *summary);

extern const struct codec_member summary_members[];
extern const struct codec_member summary_end_members[];

/* Takes anything, NULL too. What cannot be read gives the same as summary_init. */
void summary_from_json(struct test_summary *summary, const json_t *json);
