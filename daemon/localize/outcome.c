#include "localize/outcome.h"

#include <math.h>

#include "result/rules.h"

/* The least that counts as a rise: so many events, and so many for each packet. */
#define FEWEST_ERRORS 8
#define LEAST_ERROR_RATIO 1e-4
/* A sound cable damages nothing, so this many count however fast the link is. */
#define FEWEST_DAMAGED 10
#define LOWEST_RATIO 1e-7
#define TOP_LEVEL 31
/* A host that lost this share of its time may have let timeouts pass by itself. */
#define STALLED_RATIO 0.1

/* fmax makes NaN 0. */
static struct link_reading read_flow(const struct summary_flow *flow)
{
    return (struct link_reading){
        .figure = fmax(isnan(flow->bits_per_s) ? flow->p50_ns : flow->bits_per_s, 0),
        .lost = fmax(flow->lost, 0),
        .comparable = flow->bits_per_s > 0 && rules_enough_to_compare(flow->messages, flow->round),
        .held_up = flow->lead_s > flow->window_s / 2,
        .dip = rules_enough_to_compare(flow->messages / flow->window_s, flow->round)
                   ? fmax(1 - flow->worst_second_bits_per_s / flow->bits_per_s, 0)
                   : 0,
        .check = flow->check,
        .disturbance = flow->disturbance,
        .failed_labels = flow->failed_labels,
    };
}

static bool warned(const struct test_summary *summary, enum warning_code code)
{
    return summary->warnings >> code & 1;
}

/* Every lost packet is waited for, so a short ping on a bad link can run out of time before it has
 * sent enough for a verdict. That is a failure of the path, whichever host's clock ended it. */
static bool overran_by_loss(const struct test_summary *summary)
{
    return summary->kind == KIND_PING && summary->fault == FAULT_TIMEOUT && !summary->stood_aside &&
           (warned(summary, WARNING_RETRANSMISSIONS) || warned(summary, WARNING_LOSS)) &&
           !warned(summary, WARNING_DAEMON_PAUSED) && !warned(summary, WARNING_CPU_THROTTLED) &&
           !warned(summary, WARNING_FOREIGN_TRAFFIC);
}

void outcome_read_summary(struct link_outcome *outcome, const struct test_summary *summary)
{
    double packets_each = fmax(ceil(summary->size_bytes / summary->mtu), 1);
    outcome->overran_by_loss = overran_by_loss(summary);
    outcome->packets = summary->load_packets;
    for (int i = 0; i < 2; i++) {
        outcome->readings[i] = read_flow(&summary->flows[i]);
        outcome->packets += fmax(summary->flows[i].messages, 0) * packets_each;
        outcome->ports[i].busy = summary->ends[i].busy;
        for (int kind = 0; kind < COUNTER_FAULT_KINDS; kind++)
            outcome->ports[i].rises[kind] = summary->ends[i].rises[kind];
    }
}

unsigned outcome_culprits(const struct link_outcome *outcome)
{
    /* The side that saw a completion error or a stall need not be the side that caused it. */
    bool own = outcome->fault == FAULT_NO_DEVICE || outcome->fault == FAULT_PORT_DOWN ||
               outcome->fault == FAULT_DEVICE_LOST || outcome->fault == FAULT_NO_COMMON_NETWORK;
    return own && outcome->side != FAULT_SIDE_PATH ? 1U << outcome->side : 3;
}

static bool was_stalled(const struct link_outcome *outcome)
{
    for (int i = 0; i < 2; i++) {
        const struct disturbance *disturbance = &outcome->readings[i].disturbance;
        if (disturbance->ratio >= STALLED_RATIO &&
            (disturbance->cause == DISTURBANCE_CPU_THROTTLED ||
             disturbance->cause == DISTURBANCE_DAEMON_PAUSED))
            return true;
    }
    return false;
}

/* Whether a rise of loss counters at `end` is this test's. Its lost packets are counted at both
 * ends, so a rise at one end alone is others' traffic. Where a driver counts at one end only, that
 * port must have been otherwise idle. */
static bool lost_its_own(const struct port_reading ports[2], int end)
{
    const struct summary_rise *rise = &ports[end].rises[COUNTER_LOSS];
    if (rise->count <= 0)
        return false;
    if (!ports[end].busy && counter_is_one_ended(rise->counter))
        return true;
    return rise->count <= ports[!end].rises[COUNTER_LOSS].count &&
           !(ports[0].busy && ports[1].busy);
}

/* Damage counts whoever's packets it hit, since it comes from the cable. */
const struct summary_rise *outcome_errors(const struct link_outcome *outcome, int *end)
{
    const struct port_reading *ports = outcome->ports;
    const struct summary_rise *most = NULL;
    for (int i = 0; i < 2 && !was_stalled(outcome); i++) {
        if (lost_its_own(ports, i) && (!most || ports[i].rises[COUNTER_LOSS].count > most->count)) {
            most = &ports[i].rises[COUNTER_LOSS];
            *end = i;
        }
    }
    for (int i = 0; i < 2; i++) {
        if (ports[i].rises[COUNTER_DAMAGE].count > (most ? most->count : 0)) {
            most = &ports[i].rises[COUNTER_DAMAGE];
            *end = i;
        }
    }
    return most;
}

unsigned outcome_level_of(double ratio)
{
    return ratio > 0 ? (unsigned)fmin(fmax(1 + log2(ratio / LOWEST_RATIO), 1), TOP_LEVEL) : 0;
}

static double error_count(const struct link_outcome *outcome)
{
    int end;
    const struct summary_rise *errors = outcome_errors(outcome, &end);
    return errors ? errors->count : 0;
}

unsigned outcome_error_level(const struct link_outcome *outcome)
{
    return outcome_level_of(error_count(outcome) / fmax(outcome->packets, 1));
}

bool outcome_has_errors(const struct link_outcome *outcome)
{
    return error_count(outcome) >= fmax(FEWEST_ERRORS, LEAST_ERROR_RATIO * outcome->packets) ||
           outcome->ports[0].rises[COUNTER_DAMAGE].count >= FEWEST_DAMAGED ||
           outcome->ports[1].rises[COUNTER_DAMAGE].count >= FEWEST_DAMAGED;
}
