/* The peer calls from a sweep's coordinator to the agent on each host. Any of them may be repeated.
 * Each body and reply is one of these structs; an agent that refuses a call sends a fault instead.
 */
#pragma once

#include "base/clock.h"
#include "collective/messages.h"
#include "localize/flow_labels.h"
#include "path/trace.h"
#include "ping/pinger.h"
#include "sweep/fields.h"
#include "sweep/host_class.h"
#include "test/tests.h"

#define PROTOCOL_HELLO "sweep_hello" /* takes a struct hello_order, gives a struct hello */
#define PROTOCOL_ROUND "sweep_round" /* takes a struct round_order, gives a struct round_status */
#define PROTOCOL_PINGS "sweep_pings" /* takes a struct ping_order, gives a struct ping_outcomes */
#define PROTOCOL_TRACE "sweep_trace" /* takes flows, gives a trace for each */
#define PROTOCOL_FETCH "sweep_fetch" /* takes a stored_test's `id`, gives its `document` */
#define PROTOCOL_COLLECTIVE "sweep_collective" /* a collective_order, and a collective_status */

#define PROTOCOL_HOLD_NS (2 * NS_PER_S)
#define PROTOCOL_TIMEOUT_NS (8 * NS_PER_S)
#define PROTOCOL_LEASE_NS (10 * NS_PER_S)
#define PROTOCOL_PINGS_NS (5 * NS_PER_S)
#define PROTOCOL_TRACES_NS (5 * NS_PER_S)
#define PROTOCOL_MAX_TRACES 128 /* in one call */
#define PROTOCOL_MAX_PATIENCE_S 3600
#define PROTOCOL_MAX_PINGS 32 /* from one port in one call */

struct hello_order {
    bool brief; /* without the ports' rates and counters, so that no device is woken */
    bool detailed;
};

struct hello {
    char name[HOSTLIST_NAME_BYTES];
    char version[64];
    char instance[64];
    struct host_class class;
    json_t *ports;   /* for port_facts_read */
    json_t *details; /* for host_details_read, if the order is `detailed` */
};

/* What one test of a round changes in the round's request. A member that is zero changes nothing.
 */
struct trial_order {
    char peer[HOSTLIST_NAME_BYTES];
    struct trial_port {
        char device[REQUEST_NAME_BYTES];
        int port;
    } ports[2]; /* by enum role */
    struct flow_labels labels;
    bool pinned; /* it has one queue pair */
};

/* One host's part of a round. The first call starts the tests, which connect and then wait until a
 * call has `open`. They are cancelled when a call has `stop`, or none comes within the lease. */
struct round_order {
    char sweep[SWEEP_ID_BYTES];
    int64_t round;
    json_t *test;   /* from request_to_body */
    json_t *trials; /* an array of trial_order */
    enum test_keep keep;
    bool shared;       /* the round's tests may use one port at the same time */
    bool together;     /* a test that connects after `open` is cancelled */
    double patience_s; /* how long a test may queue for a port that others use */
    bool open;
    bool stop;
};

/* The agent replies when this has changed, or after PROTOCOL_HOLD_NS. */
struct round_status {
    bool ready;      /* every test is connected */
    json_t *reports; /* once all have ended: an array, with a report for each trial */
};

/* How one trial went. */
struct report {
    struct test_summary summary;
    struct fault error;
    char test_id[TEST_ID_BYTES]; /* empty when no test was kept */
    bool late;                   /* it connected after the others had started */
    int64_t started_ago_ns;      /* counted back from the reply, so that clocks need not agree */
    int64_t ended_ago_ns;
    struct congestion_end congestion[2]; /* by enum role; zeroed unless the round is `shared` */

    /* Not sent; protocol_read_report works these out. */
    struct link_outcome outcome;
    int64_t start_ns; /* its measured windows on this host's clock, or both 0 */
    int64_t end_ns;
};

/* One host's part in one run of a collective. Its ranks are made by a call that has `test`. They
 * end when a call has `leave`, or none comes within the lease. */
struct collective_order {
    char sweep[SWEEP_ID_BYTES];
    int64_t round;
    enum collective_kind kind;
    json_t *test;
    int64_t sequence; /* `ranks` counts only when this has risen */
    struct rank_order ranks;
    int64_t seen; /* the last `version` that the coordinator got */
    bool stop;
    bool leave;
};

/* The agent replies when `version` is not the one that was seen, or else after PROTOCOL_HOLD_NS and
 * without `ranks`. */
struct collective_status {
    int64_t version;
    struct rank_status ranks;
};

/* A fleet has millions of pings, so each travels as these two records, in network order, and not as
 * a JSON object. */
struct packed_target {
    struct ping_address address;
    uint32_t peer;        /* an index of the order's `peers` */
    uint32_t flow_labels; /* the first, plus PACKED_NEXT_LABEL for each that follows it */
};

#define PACKED_NEXT_LABEL (UINT32_C(1) << 24)

struct packed_figures {
    uint32_t p50_ns;
    uint32_t p99_ns;
    uint32_t waited_ns[2];
    uint32_t lost_trip;
};

struct port_order {
    char device[PORT_NAME_BYTES];
    int port;
    struct packed_target *targets;
    size_t target_count;
};

/* As struct ping_outcome. */
struct port_outcome {
    struct ping_address address;
    struct packed_figures *figures;
    size_t figure_count;
};

/* Opens the endpoints of the ports that have a number, and runs their pings, for up to
 * PROTOCOL_PINGS_NS. Hosts that ping each other make no call that allow_peers could refuse. So a
 * host with such a list takes part only if the coordinator, which has called them all, has the same
 * one. */
struct ping_order {
    struct ping_terms terms;
    uint64_t allow_peers; /* from allowlist_digest */
    char (*peers)[HOSTLIST_NAME_BYTES];
    size_t peer_count;
    struct port_order *ports;
    size_t port_count;
};

struct ping_outcomes {
    struct port_outcome *ports; /* as in the order */
    size_t port_count;
};

struct stored_test {
    char id[TEST_ID_BYTES];
    json_t *document; /* NULL when the agent's history lacks it */
};

extern const struct codec_member hello_order_members[];
extern const struct codec_member hello_members[];
extern const struct codec_member trial_order_members[];
extern const struct codec_member round_order_members[];
extern const struct codec_member round_status_members[];
extern const struct codec_member report_members[];
extern const struct codec_member collective_order_members[];
extern const struct codec_member collective_status_members[];
extern const struct codec_member ping_order_members[];
extern const struct codec_member ping_outcomes_members[];
extern const struct codec_member stored_test_members[];

/* A new reference. */
json_t *protocol_refusal(enum fault_code code, const char *detail);

/* Reads a call's reply into the zeroed `value`; call codec_clear either way. False and `fault` when
 * the call failed, was refused, or gave something else. */
bool protocol_read_reply(const json_t *reply, const struct fault *call_fault,
                         const struct codec_member *members, void *value, struct fault *fault);

/* Fills `pings` from one of the order's ports, with `targets` as its list. False when that port has
 * no number, too many targets, or one that is out of range. */
bool protocol_unpack_pings(const struct ping_order *order, size_t index,
                           struct ping_target targets[PROTOCOL_MAX_PINGS],
                           struct port_pings *pings);

/* One of a reply's `ports`. A new reference, or NULL when out of memory. */
json_t *protocol_write_outcome(const struct ping_outcome *outcome);

/* Figures that are out of range are those of a ping that did not pass. */
struct ping_figures protocol_unpack_figures(const struct packed_figures *packed);

/* The body and the reply of PROTOCOL_TRACE, as new references, for up to PROTOCOL_MAX_TRACES. A
 * flow's source port is not sent; it follows from its label. */
json_t *protocol_write_flows(const struct trace_flow *flows, size_t count, uint64_t allow_peers);
json_t *protocol_write_traces(const struct trace *traces, size_t count);

/* Both take anything. False when it cannot be read, or the reply has not exactly `count`. */
bool protocol_read_flows(const json_t *json, struct trace_flow flows[PROTOCOL_MAX_TRACES],
                         size_t *count, uint64_t *allow_peers);
bool protocol_read_traces(const json_t *json, struct trace *traces, size_t count);

/* For a trial that gave no result. */
void protocol_fail_report(struct report *report, const struct fault *fault);

/* Takes anything, NULL too. What cannot be read is reported as peer_incompatible. */
void protocol_read_report(const json_t *json, int64_t received_ns, struct report *report);
