/* What the host that runs a sweep, the coordinator, and the agent on every host say to each other.
 * All calls are to the peer method "sweep", carry `protocol`, and may be repeated. A refusal is
 * {error: {code, detail}}.
 *
 * {op: "hello"} gives {name, version, instance, class, ports}.
 *
 * {op: "round", sweep, round, test, trials: [{peer, local, remote}], introductions: {PEER: ...},
 * keep, shared, together, patience_s, open, stop} starts the trials unless the agent has that round
 * already. They wait at a gate until a call says `open`, and are cancelled when one says `stop` or
 * none comes within the lease. The reply comes when something has changed, or after the hold:
 * {ready}, and at the end {reports}, each with its test's `summary` or an `error` or both.
 *
 * {op: "test", id} gives {test}, from the agent's history. */
#pragma once

#include <jansson.h>

#include "base/clock.h"
#include "base/wire_values.h"
#include "localize/link.h"

#define PROTOCOL_METHOD "sweep"
#define PROTOCOL_VERSION 2
#define PROTOCOL_HOLD_NS (2 * NS_PER_S)
#define PROTOCOL_TIMEOUT_NS (8 * NS_PER_S)
#define PROTOCOL_LEASE_NS (10 * NS_PER_S)

/* How one trial went. */
struct report {
    struct test_summary summary;
    struct link_outcome outcome;
    const char *test_id; /* NULL when no test was kept */
    const json_t *error; /* {code, side, stage, detail, hint}, or NULL */
    bool late;           /* it connected after the others had started */
    int64_t start_ns;    /* its measured windows on the coordinator's clock, or both 0 */
    int64_t end_ns;
};

/* These give new references. */
json_t *protocol_request(const char *op);
json_t *protocol_refusal(enum fault_code code, const char *detail);
json_t *protocol_report(const struct test_result *result, bool kept);

/* The fault of a call that failed or was refused; false when it did neither. */
bool protocol_failed(const json_t *reply, const struct fault *call_fault, struct fault *fault);

/* `report` borrows from `json`. A report's times count back from when it was sent, so clocks need
 * not agree. */
void protocol_read_report(const json_t *json, int64_t received_ns, struct report *report);
