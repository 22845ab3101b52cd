#include "localize/judge.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "result/rules.h"

/* A link's errors stand out when they are about ten times its rail's. */
#define OUTSTANDING_ERROR_LEVELS 4
/* A ping sleeps between replies, and waking it can take this long even on a quiet host. */
#define WAKE_UP_NS 200e3
#define DISTURBED_STEPS 127
/* What each packet adds on the wire: headers, checksums, and on Ethernet the preamble and gap. */
#define INFINIBAND_PACKET_BYTES 26
#define ETHERNET_PACKET_BYTES 82
/* What PCIe's own headers leave, where a card's ports share its link. */
#define SHARED_PCIE_RATIO 0.8

double judge_ratio(const struct judge_rules *rules, double figure, double standard)
{
    return rules->round_trip ? standard / figure : figure / standard;
}

double judge_undisturbed(const struct judge_rules *rules, const struct link *link)
{
    if (!link->disturbed)
        return link->figure;
    double left = 1 - (double)link->disturbed / DISTURBED_STEPS;
    return rules->round_trip ? link->figure * left : fmin(link->figure / left, FLT_MAX / 2);
}

bool judge_shares_uplinks(const struct judge_rules *rules, const struct link *link)
{
    const struct fabric_map *map = rules->map;
    if (!map || (rules->round_trip && !rules->loaded) || rules->shared || link->retest ||
        !fabric_map_crosses(map, link->ends))
        return false;
    return map->switches[map->ports[link->ends[0]].leaf].port_count > 1 ||
           map->switches[map->ports[link->ends[1]].leaf].port_count > 1;
}

bool judge_reason_is_rate(unsigned reason)
{
    return reason == REASON_BELOW_MEDIAN || reason == REASON_BELOW_LINK_RATE ||
           reason == REASON_SLOW_FLOW_LABEL || reason == REASON_COLLAPSED;
}

bool judge_may_be_crowded_out(const struct judge_rules *rules, const struct link *link)
{
    return judge_reason_is_rate(link->reason) && judge_shares_uplinks(rules, link);
}

/* Up to FDR, InfiniBand's rates count the bits of the line code too. */
static double line_code_ratio(const struct port_facts *port)
{
    if (port->fabric != FABRIC_INFINIBAND)
        return 1;
    if (port->bits_per_s == 56e9)
        return 64.0 / 66;
    return port->bits_per_s <= 40e9 && port->bits_per_s != 25e9 ? 0.8 : 1;
}

double judge_payload_rate(const struct port_facts *port)
{
    double added =
        port->fabric == FABRIC_INFINIBAND ? INFINIBAND_PACKET_BYTES : ETHERNET_PACKET_BYTES;
    double on_wire = port->bits_per_s * line_code_ratio(port) * port->mtu / (port->mtu + added);
    return port->usable_bits_per_s < port->bits_per_s
               ? fmin(on_wire, SHARED_PCIE_RATIO * port->usable_bits_per_s)
               : on_wire;
}

double judge_required_rate(const struct judge_rules *rules, const struct port_facts *port)
{
    return fmax(rules->min_bits_per_s,
                port ? rules->min_payload_ratio * judge_payload_rate(port) : 0);
}

double judge_link_required_rate(const struct judge_rules *rules, const struct port_matrix *matrix,
                                const struct link *link)
{
    if (rules->min_payload_ratio <= 0)
        return rules->min_bits_per_s;
    return fmin(judge_required_rate(rules, matrix->slots[link->ends[WAY_SEND]].facts),
                judge_required_rate(rules, matrix->slots[link->ends[WAY_RECEIVE]].facts));
}

double judge_rail_required_rate(const struct judge_rules *rules, const struct port_matrix *matrix,
                                uint32_t rail)
{
    double lowest = NAN;
    for (uint32_t host = 0; host < matrix->host_count; host++) {
        const struct slot *slot = &matrix->slots[port_matrix_port(matrix, host, rail)];
        if (slot->state == SLOT_ACTIVE)
            lowest = fmin(lowest, judge_required_rate(rules, slot->facts));
    }
    return fmax(lowest, 0);
}

/* A round trip takes longer with each switch, so a distant pair is always far from the median. */
double judge_link_baseline(const struct judge_rules *rules, const struct rail_pair *rail_pair)
{
    return rules->round_trip ? fmax(rail_pair->baseline, rail_pair->baseline_max)
                             : rail_pair->baseline;
}

static void fail(struct link *link, unsigned reason, bool near_miss)
{
    link->verdict = VERDICT_FAIL;
    link->reason = reason;
    link->near_miss = near_miss;
    link->tentative = link->excused = false;
}

static void fail_tentatively(struct link *link, unsigned reason)
{
    fail(link, reason, true);
    link->tentative = true;
}

/* A disturbed miss is retested. If it was itself a retest, it is inconclusive. */
static void excuse(struct link *link, unsigned reason, enum disturbance_cause cause)
{
    fail_tentatively(link, reason);
    link->excused = true;
    link->disturbance = cause;
    if (link->retest) {
        link->verdict = VERDICT_INCONCLUSIVE;
        link->reason = link_disturbance_reason(cause);
    }
}

/* Whether another rule may still find it worse. */
static bool is_open(const struct link *link)
{
    return link->verdict == VERDICT_PASS || link->excused;
}

static void miss(const struct judge_rules *rules, double standard, double floor, enum reason reason,
                 struct link *link)
{
    double at_best = judge_ratio(rules, judge_undisturbed(rules, link), standard);
    if (at_best < floor)
        fail(link, reason, at_best >= floor - JUDGE_NEAR_MISS_MARGIN);
    else if (!link->excused)
        excuse(link, reason, link->disturbance);
}

static inline void fail_if_below(const struct judge_rules *rules, double standard, double floor,
                                 enum reason reason, struct link *link)
{
    if (standard > 0 && is_open(link) && judge_ratio(rules, link->figure, standard) < floor)
        miss(rules, standard, floor, reason, link);
}

static void fail_if_below_reference(const struct judge_rules *rules,
                                    const struct rail_pair *rail_pair, struct link *link)
{
    const struct link before = *link;
    bool crosses = rail_pair->crossing_reference > 0 && fabric_map_crosses(rules->map, link->ends);
    fail_if_below(rules, crosses ? rail_pair->crossing_reference : rail_pair->reference,
                  rules->min_ratio_to_median, REASON_BELOW_MEDIAN, link);
    if (!rules->confirm_by_retest || before.verdict != VERDICT_PASS ||
        link->verdict == VERDICT_PASS)
        return;
    if (!link->excused)
        fail_tentatively(link, REASON_BELOW_MEDIAN);
    else if (link->figure < WAKE_UP_NS)
        *link = before;
}

/* For a link whose test missed the default floor. If the whole rail did, the rail is named instead.
 */
static void fail_if_under_floor(const struct judge_rules *rules, const struct rail_pair *rail_pair,
                                double floor, struct link *link)
{
    if (link->under_floor && !rail_pair->trouble)
        fail_if_below(rules, floor, 1, REASON_BELOW_LINK_RATE, link);
}

/* What the senders of an incast deliver together should fill the port that they share. */
static void fail_if_unfilled(const struct judge_rules *rules, const struct rail_pair *rail_pair,
                             double floor, struct link *link)
{
    if (rules->shared && !link->retest && rail_pair->peak_total > 0 &&
        rail_pair->peak_total < floor)
        fail_if_below(rules, link->figure * floor / rail_pair->peak_total, 1,
                      REASON_BELOW_LINK_RATE, link);
}

static double usable_rate(const struct judge_rules *rules, const struct port_matrix *matrix,
                          const struct link *link)
{
    double usable = INFINITY;
    for (enum way way = WAY_SEND; way <= WAY_RECEIVE; way++) {
        const struct port_facts *port = matrix->slots[link->ends[way]].facts;
        const struct rail *rail = &matrix->rails[port_matrix_rail_of(matrix, link->ends[way])];
        /* A resumed sweep may have links of a port that is gone. */
        usable = fmin(usable, port ? rules_usable_rate(rules->flows, port->usable_bits_per_s,
                                                       port->bits_per_s, port->bond_members)
                                   : rules_usable_rate(rules->flows, rail->usable_bits_per_s,
                                                       rail->bits_per_s, rail->bond_members));
    }
    return usable;
}

/* The links of a shared port, or of a repeat, may all touch one bad port. Their usual level of
 * errors then means nothing, so a fixed limit applies too, and retests with other partners decide.
 */
static bool errors_stand_out(const struct judge_rules *rules, const struct rail_pair *rail_pair,
                             const struct link *link)
{
    unsigned least = rail_pair->usual_error_level + OUTSTANDING_ERROR_LEVELS;
    if (rules->shared || rules->coverage == COVERAGE_REPEAT)
        least = (unsigned)number_min(least, outcome_level_of(RULES_MAX_LOSS_RATIO));
    return link->has_errors && link->error_level >= least;
}

bool judge_against_fleet(const struct judge_rules *rules, const struct port_matrix *matrix,
                         const struct rail_pair *rail_pair, struct link *link)
{
    const struct link before = *link;
    if (link->figure <= 0 || (rules->collective && !link->retest))
        return false;
    fail_if_below_reference(rules, rail_pair, link);
    fail_if_below(rules, rail_pair->best_quarter, rules->min_share_ratio, REASON_STARVED, link);
    /* Looking up both ports is most of the cost of judging a link. */
    double usable = is_open(link) && (link->under_floor || rules->shared)
                        ? usable_rate(rules, matrix, link)
                        : 0;
    fail_if_under_floor(rules, rail_pair, RULES_MIN_LINK_RATIO * usable, link);
    if (!rail_pair->trouble && !rail_pair->one_flow)
        fail_if_below(rules, judge_link_required_rate(rules, matrix, link), 1,
                      REASON_BELOW_LINK_RATE, link);
    fail_if_unfilled(rules, rail_pair, rules->min_link_ratio * usable, link);
    if (link->verdict == VERDICT_PASS && errors_stand_out(rules, rail_pair, link))
        fail_tentatively(link, REASON_LOSS_COUNTERS);
    return link->verdict != before.verdict || link->reason != before.reason ||
           link->excused != before.excused;
}

static unsigned reason_of(const struct summary_check *check)
{
    static const unsigned by_default[CHECK_NAME_COUNT] = {
        [CHECK_COUNTER] = REASON_LINK_FLAP,      [CHECK_LOSS] = REASON_LOSS,
        [CHECK_SHARE] = REASON_SLOW_FLOW_LABEL,  [CHECK_LINK_RATIO] = REASON_BELOW_LINK_RATE,
        [CHECK_WORST_SECOND] = REASON_COLLAPSED,
    };
    return check->by_default && by_default[check->name] ? by_default[check->name]
                                                        : REASON_EXPECTATION;
}

/* The default floor waits for judge_against_fleet, which knows how the rest of the rail did.
 * A load's rate is not the link's figure, so its miss is settled here, and then by retests. */
static void judge_check(const struct judge_rules *rules, const struct link_reading *reading,
                        struct link *link)
{
    const struct summary_check *check = &reading->check;
    unsigned reason = reason_of(check);
    link->under_floor =
        check->verdict != VERDICT_PASS && reason == REASON_BELOW_LINK_RATE && !rules->loaded;
    if (check->verdict == VERDICT_PASS || link->under_floor) {
        link->verdict = link->figure > 0 ? VERDICT_PASS : VERDICT_INCONCLUSIVE;
        link->reason = link->figure > 0 ? REASON_NONE : REASON_NOT_MEASURED;
    } else if (check->verdict == VERDICT_FAIL) {
        fail(link, reason,
             reason == REASON_BELOW_LINK_RATE || (reason == REASON_LOSS && reading->lost <= 1));
    } else if (check->excuse != DISTURBANCE_NONE) {
        excuse(link, reason, check->excuse);
    }
}

/* A sender's mean may hide that it got nothing at first, or next to nothing for a while. */
static void judge_share(const struct judge_rules *rules, const struct link_reading *reading,
                        struct link *link)
{
    bool starved = reading->held_up && reading->comparable;
    if (!starved && 1 - reading->dip >= rules->min_share_ratio * RULES_MIN_WORST_SECOND_RATIO)
        return;
    if (link->disturbed > DISTURBED_STEPS / (starved ? 2 : 10))
        excuse(link, REASON_STARVED, link->disturbance);
    else
        fail(link, REASON_STARVED, false);
}

static void judge_fault(const struct link_outcome *outcome, struct link *link)
{
    unsigned culprits = outcome_culprits(outcome);
    bool fails = fault_blames_rdma(outcome->fault) || outcome->overran_by_loss;
    link->culprits = link->reverse && culprits != 3 ? culprits ^ 3 : culprits;
    link->verdict = fails ? VERDICT_FAIL : VERDICT_INCONCLUSIVE;
    link->reason = outcome->fault == FAULT_NONE ? REASON_NOT_MEASURED : outcome->fault;
}

/* A peer that lacks the rail offers another port, which may be on another fabric. Subnets say
 * nothing here, since on a routed fabric they differ along one rail. */
static bool crossed_rails(const struct test_summary *summary)
{
    const char *own = summary->ends[ROLE_LOCAL].rail;
    const char *theirs = summary->ends[ROLE_REMOTE].rail;
    return *own && *theirs && !strchr(own, '/') && !strchr(theirs, '/') && strcmp(own, theirs) != 0;
}

struct link judge_alone(const struct test_summary *summary, struct pair ports, bool peer_chose)
{
    struct link_outcome outcome = {.fault = summary->fault, .side = summary->side};
    struct link link = {.ends = {ports.ends[0], ports.ends[1]}};
    outcome_read_summary(&outcome, summary);
    judge_fault(&outcome, &link);
    if (outcome.fault == FAULT_NONE) {
        link.verdict = summary->verdict;
        link.reason = link.verdict == VERDICT_PASS ? REASON_NONE : reason_of(&summary->check);
    }
    bool astray =
        peer_chose && link.verdict == VERDICT_FAIL && link.culprits == 3 && crossed_rails(summary);
    /* Two names for one host are not two ports. */
    if (summary->loopback || astray)
        link.verdict = VERDICT_INCONCLUSIVE;
    return link;
}

void judge_outcome(const struct judge_rules *rules, const struct rail_pair *rail_pair,
                   const struct link_outcome *outcome, struct link *link)
{
    const struct link_reading *reading = &outcome->readings[link->reverse];
    judge_fault(outcome, link);
    if (outcome->fault != FAULT_NONE)
        return;
    link->figure = (float)reading->figure;
    link->disturbance = reading->disturbance.cause;
    if (link->disturbance != DISTURBANCE_NONE)
        link->disturbed = (unsigned)ceil(fmin(reading->disturbance.ratio, 1) * DISTURBED_STEPS);
    link->has_errors = outcome_has_errors(outcome);
    link->error_level = outcome_error_level(outcome);
    judge_check(rules, reading, link);
    if (link->figure > 0)
        fail_if_below(rules, judge_link_baseline(rules, rail_pair), 1 - rules->max_drop_ratio,
                      REASON_BELOW_BASELINE, link);
    if (rules->min_share_ratio > 0 && !link->retest && link->verdict == VERDICT_PASS)
        judge_share(rules, reading, link);
}
