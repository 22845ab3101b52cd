/* What one test's result means for the contact that made it. */
#include <string.h>

#include "monitor/node_check.h"

/* A peer that lacks the rail offers another port, which may be on another fabric. Subnets say
 * nothing here, since on a routed fabric they differ along one rail. */
static bool crossed_rails(const struct test_summary *summary)
{
    const char *own = summary->ends[ROLE_LOCAL].rail;
    const char *theirs = summary->ends[ROLE_REMOTE].rail;
    return *own && *theirs && !strchr(own, '/') && !strchr(theirs, '/') && strcmp(own, theirs) != 0;
}

bool node_check_summary_has(const struct test_summary *summary, enum fault_code code)
{
    return summary->fault == code;
}

static bool warned(const struct test_summary *summary, enum warning_code code)
{
    return summary->warnings >> code & 1;
}

struct test_summary node_check_count_overrun(const struct contact *contact,
                                             struct test_summary summary)
{
    if (contact->port->stage == NODE_CHECK_PING &&
        node_check_summary_has(&summary, FAULT_TIMEOUT) && !summary.stood_aside &&
        (warned(&summary, WARNING_RETRANSMISSIONS) || warned(&summary, WARNING_LOSS)) &&
        !warned(&summary, WARNING_DAEMON_PAUSED) && !warned(&summary, WARNING_CPU_THROTTLED) &&
        !warned(&summary, WARNING_FOREIGN_TRAFFIC)) {
        summary.verdict = VERDICT_FAIL;
        summary.side = FAULT_SIDE_PATH;
    }
    return summary;
}

enum contact_state node_check_state_after(const struct contact *contact,
                                          const struct test_summary *summary)
{
    if (summary->loopback)
        return CONTACT_SELF;
    if (summary->verdict == VERDICT_PASS)
        return CONTACT_PASSED;
    if (summary->verdict != VERDICT_FAIL)
        return CONTACT_UNTESTED;
    if (summary->side == FAULT_SIDE_REMOTE)
        return CONTACT_PEER_FAULT;
    if (summary->side == FAULT_SIDE_PATH && crossed_rails(summary))
        return CONTACT_UNTESTED;
    /* A bandwidth test is too long to repeat; the next peer is its second try. */
    bool repeats = contact->port->stage == NODE_CHECK_PING && contact->state != CONTACT_FAILED_ONCE;
    return repeats ? CONTACT_FAILED_ONCE : CONTACT_FAILED;
}

/* A doubtful port is no rail when two peers cannot reach each other on it either. For a likely
 * NVSwitch bridge, it is enough that the only peer that gave a result is unreachable. */
bool node_check_port_is_no_rail(const struct node_check_port *port)
{
    bool confirmed = false;
    int failures = 0;
    for (size_t i = 0; port->doubt && i < port->check->peer_count; i++) {
        const struct contact *contact = &port->contacts[NODE_CHECK_PING][i];
        bool failed = contact->state == CONTACT_FAILED || contact->state == CONTACT_FAILED_ONCE;
        if (contact->state == CONTACT_PASSED || contact->healthy ||
            (failed && !fault_means_unreached(contact->summary.fault)))
            return false;
        confirmed |= failed && contact->unreached;
        failures += failed;
    }
    return confirmed || (port->doubt == DOUBT_BRIDGE && failures == 1);
}
