/* The links of a collective share ports and uplinks and wait for each other, so a slow one proves
 * nothing by itself. After the pattern each port is therefore tested alone, with the next one of
 * its ring. Those tests set the rails' references, and a link fails when they or its retests do. */
#include <stdlib.h>

#include "localize/statistics.h"
#include "result/rules.h"
#include "sweep/planner_internal.h"

struct label_rules planner_collective_labels(const struct planner *planner, uint32_t qps)
{
    struct label_rules labels = planner->spec.labels;
    labels.paths = qps;
    labels.steers &= qps <= FLOW_LABELS_MAX;
    return labels;
}

void planner_record_collective(struct planner *planner, struct collective_link ran,
                               const struct link_outcome *outcome, const void *detail)
{
    const struct link_trial trial = {.ports = ran.ports, .subject = PORT_MATRIX_NO_PORT};
    const struct label_rules of_tests = planner->spec.labels;
    struct link link = {.ends = {ran.ports.ends[0], ran.ports.ends[1]}};
    /* The link has its sender's counters, and damage is in what that port received. */
    struct link_outcome sent = *outcome;
    struct summary_rise *damage = &sent.ports[ROLE_LOCAL].rises[COUNTER_DAMAGE];
    events_add_damage(&planner->events, link.ends[0], damage, ran.heard_from);
    damage->count = 0;
    events_add(&planner->events, ran.ports, &sent, (uint32_t)planner->link_count);
    /* A baseline's figures are those of tests alone. */
    judge_outcome(&planner->spec.judging, &(struct rail_pair){0}, outcome, &link);
    /* However slow it turns out to be, a retest can then clear it. */
    link.near_miss |= link.verdict == VERDICT_PASS && !ran.sets_pace;
    planner->trial = &trial;
    planner->spec.labels = planner_collective_labels(planner, ran.qps);
    planner_add_link(planner, &link, detail);
    planner->spec.labels = of_tests;
    planner->trial = NULL;
}

void planner_skip_collective(struct planner *planner, struct pair ports, unsigned reason)
{
    planner_add_link(planner,
                     &(struct link){.ends = {ports.ends[0], ports.ends[1]},
                                    .verdict = VERDICT_INCONCLUSIVE,
                                    .reason = reason},
                     NULL);
}

static uint32_t rail_of(const struct planner *planner, const struct link *link)
{
    return port_matrix_rail_of(planner->matrix, link->ends[0]);
}

static bool is_under(const struct planner *planner, const struct link *link, double ratio)
{
    return link->figure < ratio * planner->collective_medians[rail_of(planner, link)];
}

static bool is_slow(const struct planner *planner, const struct link *link)
{
    return is_under(planner, link, planner->spec.judging.min_ratio_to_median);
}

bool planner_awaits_its_ports(const struct planner *planner, const struct link *link)
{
    return planner->spec.judging.collective && !link->retest && link->verdict == VERDICT_PASS &&
           is_slow(planner, link);
}

static bool find_medians(struct planner *planner)
{
    float *figures = calloc(planner->pattern_links + 1, sizeof *figures);
    for (uint32_t rail = 0; figures && rail < planner->matrix->rail_count; rail++) {
        size_t count = 0;
        for (const struct link *link = planner->links;
             link < planner->links + planner->pattern_links; link++)
            if (link->figure > 0 && rail_of(planner, link) == rail)
                figures[count++] = link->figure;
        planner->collective_medians[rail] = count ? statistics_median(figures, count) : 0;
    }
    free(figures);
    return figures != NULL;
}

/* Of the links that a port sent on; NULL where there is none. */
struct sender {
    const struct link *alone;   /* its test with the next port */
    const struct link *twin;    /* the collective's slowest between the same two */
    const struct link *slowest; /* of the collective's that passed */
};

static void keep_slower(const struct link **kept, const struct link *link)
{
    if (!*kept || link->figure < (*kept)->figure)
        *kept = link;
}

static void find_senders(const struct planner *planner, struct sender *senders)
{
    const struct link *tests = planner->links + planner->pattern_links;
    for (const struct link *link = tests; link < planner->links + planner->link_count; link++)
        senders[link->ends[0]].alone = link;
    for (const struct link *link = planner->links; link < tests; link++) {
        struct sender *sender = &senders[link->ends[0]];
        if (link->verdict == VERDICT_PASS)
            keep_slower(&sender->slowest, link);
        if (link->verdict != VERDICT_INCONCLUSIVE && sender->alone &&
            sender->alone->ends[1] == link->ends[1])
            keep_slower(&sender->twin, link);
    }
}

/* A tentative failure is undone by a retest that passes. */
static void fail(struct planner *planner, const struct link *link, unsigned reason, bool tentative)
{
    struct link failed = *link;
    failed.verdict = VERDICT_FAIL;
    failed.reason = reason;
    failed.near_miss = failed.tentative = tentative;
    planner_revise_link(planner, (uint32_t)(link - planner->links), &failed);
}

static void doubt(struct planner *planner, const struct link *link, unsigned reason)
{
    fail(planner, link, reason, true);
}

static bool is_within_a_leaf(const struct planner *planner, const struct link *link)
{
    const struct fabric_map *map = planner->spec.map;
    return map && map->ports[link->ends[0]].leaf != FABRIC_NONE &&
           map->ports[link->ends[0]].leaf == map->ports[link->ends[1]].leaf;
}

static bool have_a_port_in_common(const struct link *one, const struct link *other)
{
    return one->ends[0] == other->ends[0] || one->ends[0] == other->ends[1] ||
           one->ends[1] == other->ends[0] || one->ends[1] == other->ends[1];
}

/* A shared uplink slows every link on it, and a port's two links cross no uplink the same way. */
static bool may_have_shared_an_uplink(const struct planner *planner, const struct link *link)
{
    if (is_within_a_leaf(planner, link))
        return false;
    double halfway = (1 + link->figure / planner->collective_medians[rail_of(planner, link)]) / 2;
    for (const struct link *other = planner->links; other < planner->links + planner->pattern_links;
         other++)
        if (other->figure > 0 && is_under(planner, other, halfway) &&
            !is_within_a_leaf(planner, other) && !have_a_port_in_common(link, other))
            return true;
    return false;
}

/* A wide miss of a ring's link that shared nothing stands, as a test's would. */
static bool was_slow_by_itself(const struct planner *planner, const struct link *link)
{
    return !link->near_miss &&
           is_under(planner, link,
                    planner->spec.judging.min_ratio_to_median - JUDGE_NEAR_MISS_MARGIN) &&
           !may_have_shared_an_uplink(planner, link);
}

bool planner_shared_nothing(const struct planner *planner, const struct link *link)
{
    return planner->spec.judging.collective && link->verdict == VERDICT_FAIL &&
           link->reason == REASON_BELOW_MEDIAN && !link->near_miss;
}

/* A ring's port hears from one other, and a switch may pass on what that one's cable damaged. So
 * their link fails, which tests of some seconds cannot undo. */
static bool fail_damaged_links(struct planner *planner)
{
    bool *damaged = events_find_damaged(&planner->events, planner->matrix);
    if (!damaged)
        return false;
    for (const struct link *link = planner->links; link < planner->links + planner->pattern_links;
         link++) {
        const struct port_events *seen = &planner->events.ports[link->ends[1]];
        if (damaged[link->ends[1]] && !seen->damaged_by_several &&
            seen->first_damaged_by == link->ends[0] && link->verdict == VERDICT_PASS) {
            fail(planner, link, REASON_DAMAGE_COUNTERS, false);
            damaged[link->ends[1]] = false;
        }
    }
    free(damaged);
    return true;
}

static void weigh_test(struct planner *planner, const struct sender *sender)
{
    struct link alone = *sender->alone;
    judge_against_fleet(&planner->spec.judging, planner->matrix,
                        planner_rail_pair_of(planner, &alone), &alone);
    alone.retest = false;
    if (!sender->twin && alone.verdict == VERDICT_FAIL)
        evidence_add_link(&planner->evidence, &alone, (uint32_t)(sender->alone - planner->links));
    if (!sender->twin || sender->twin->verdict != VERDICT_PASS)
        return;
    bool slow = is_slow(planner, sender->twin);
    uint32_t index = (uint32_t)(sender->twin - planner->links);
    alone.figure = sender->twin->figure;
    if (alone.verdict == VERDICT_FAIL && !judge_reason_is_rate(alone.reason)) {
        planner_revise_link(planner, index, &alone);
    } else if (alone.verdict == VERDICT_FAIL) {
        doubt(planner, sender->twin, alone.reason);
    } else if (was_slow_by_itself(planner, sender->twin)) {
        fail(planner, sender->twin, REASON_BELOW_MEDIAN, false);
    } else if (slow && alone.verdict == VERDICT_PASS) {
        alone.reason = REASON_RETEST_PASSED;
        planner_revise_link(planner, index, &alone);
    } else if (slow) {
        doubt(planner, sender->twin, REASON_BELOW_MEDIAN);
    }
}

/* The tests alone cover every port, but few of an all-to-all's paths. So the link that set a rail's
 * pace is retested too, and each sender's slowest if that was starved. */
static void doubt_paths(struct planner *planner, const struct sender *senders, uint32_t rail)
{
    const struct port_matrix *matrix = planner->matrix;
    const struct link *pacer = NULL;
    for (uint32_t host = 0; host < matrix->host_count; host++)
        if (senders[port_matrix_port(matrix, host, rail)].slowest)
            keep_slower(&pacer, senders[port_matrix_port(matrix, host, rail)].slowest);
    for (uint32_t host = 0; host < matrix->host_count; host++) {
        const struct link *link = senders[port_matrix_port(matrix, host, rail)].slowest;
        if (link && planner_awaits_its_ports(planner, link) && link->reason == REASON_NONE &&
            (link == pacer || is_under(planner, link, RULES_MIN_SHARE_RATIO)))
            doubt(planner, link, REASON_BELOW_MEDIAN);
    }
}

void planner_weigh_collective(struct planner *planner)
{
    uint32_t port_count = port_matrix_size(planner->matrix);
    struct sender *senders = calloc(port_count + 1, sizeof *senders);
    if (senders && find_medians(planner) && fail_damaged_links(planner)) {
        find_senders(planner, senders);
        for (uint32_t port = 0; port < port_count; port++)
            if (senders[port].alone)
                weigh_test(planner, &senders[port]);
        for (uint32_t rail = 0; rail < planner->matrix->rail_count; rail++)
            doubt_paths(planner, senders, rail);
    } else {
        planner->out_of_memory = true;
    }
    free(senders);
}

void planner_settle_collective(struct planner *planner)
{
    for (uint32_t i = 0; i < planner->pattern_links; i++) {
        struct link link = planner->links[i];
        if (!planner_awaits_its_ports(planner, &link))
            continue;
        for (enum way way = 0; way < 2; way++) {
            struct record *record = evidence_record(&planner->evidence, link.ends[way], way);
            record->links++;
            if (record->standing != STANDING_FAULTY || !judge_reason_is_rate(record->reason))
                continue;
            record->failed++;
            link.verdict = VERDICT_FAIL;
            link.reason = REASON_BELOW_MEDIAN;
        }
        if (link.verdict == VERDICT_FAIL)
            planner_revise_link(planner, i, &link);
    }
}
