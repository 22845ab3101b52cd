/* The retests that confirm or refute a group, and the failures that it then accounts for. */
#include "localize/groups_internal.h"
#include "localize/judge.h"

#define ACROSS 0
#define FAILURES_ACROSS 3

/* What the tests across a group must show. */
static const struct group_rules {
    unsigned passes;             /* that clear it, */
    unsigned passes_for_failure; /* and so many more for each failure */
    unsigned passes_to_doubt;    /* so many call for one more failure */
    unsigned most_runs;
    enum group_standing if_failed;
} rules[] = {
    [GROUP_TWO_SIDED] = {3, 3, 2, 8, GROUP_CONFIRMED},
    [GROUP_SCATTERED] = {4, 2, 1, 16, GROUP_REFUTED},
};

static bool needs_test_across(const struct port_group *group)
{
    return group->failures[ACROSS] <
           FAILURES_ACROSS + group->passes[ACROSS] / rules[group->shape].passes_to_doubt;
}

static bool needs_test_within(const struct port_group *group, unsigned side)
{
    uint32_t size = group->sizes[side - 1];
    return size > 0 &&
           group->passes[side] < (size > SMALL_SIDE ? 2 : 3) + 3 * group->failures[side];
}

/* Whether sharing can account for links that then pass alone. */
static bool may_be_crowded(const struct port_group *group)
{
    return group->shape == GROUP_SCATTERED ||
           (group->dense && !group->failures[ACROSS] && judge_reason_is_rate(group->reason));
}

static enum group_standing standing_of(const struct port_group *group)
{
    const struct group_rules *own = &rules[group->shape];
    if (group->passes[ACROSS] >= own->passes + own->passes_for_failure * group->failures[ACROSS])
        return may_be_crowded(group) ? GROUP_CROWDED : GROUP_REFUTED;
    if (!needs_test_across(group) && !needs_test_within(group, SIDE_FROM) &&
        !needs_test_within(group, SIDE_TO))
        return own->if_failed;
    for (unsigned test = 0; test < 3; test++)
        if (group->runs[test] > own->most_runs || (test != ACROSS && group->failures[test] > 1))
            return GROUP_REFUTED;
    return GROUP_OPEN;
}

static bool is_free(const struct retest_context *context, const struct round *round, uint32_t port)
{
    uint32_t host = port_matrix_host_of(context->matrix, port);
    for (size_t i = 0; i < 2 * round->count; i++)
        if (port_matrix_host_of(context->matrix, round->trials[i / 2].ports.ends[i % 2]) == host)
            return false;
    return context->can_use(port, context->arg);
}

static void add_trial(struct round *round, struct pair ports, size_t group, unsigned test)
{
    round->trials[round->count++] = (struct link_trial){.ports = ports,
                                                        .subject = PORT_MATRIX_NO_PORT,
                                                        .retest = true,
                                                        .second_try = true,
                                                        .flow = (uint32_t)(3 * group + test + 1)};
}

static bool can_test_across(const struct port_group *group, const struct retest_context *context,
                            const struct failed_pair *failed_pair)
{
    const struct link *link = &failed_pair->link;
    bool alike = judge_reason_is_rate(group->reason)
                     ? judge_reason_is_rate(link->reason) && !link->excused
                     : link->reason == group->reason;
    return alike && group_is_across(group, link->ends) &&
           groups_may_explain(context->evidence, failed_pair) &&
           (group->ways != WAYS_SEND || group->sides[link->ends[0]] == SIDE_FROM) &&
           context->can_use(link->ends[0], context->arg) &&
           context->can_use(link->ends[1], context->arg);
}

/* The slowest that has been tried least, since a bad link is slower than one that only shared. */
static void test_across(struct port_groups *groups, size_t number,
                        const struct retest_context *context, struct round *round)
{
    const struct evidence *evidence = context->evidence;
    struct port_group *group = &groups->items[number];
    struct failed_pair *best = NULL;
    group->runs[ACROSS]++;
    for (struct failed_pair *other = evidence->failed_pairs;
         other < evidence->failed_pairs + evidence->failed_pair_count; other++)
        if (!groups_between(groups, GROUP_CONFIRMED, other->link.ends) &&
            (!best || other->attempts < best->attempts ||
             (other->attempts == best->attempts && other->link.figure < best->link.figure)) &&
            can_test_across(group, context, other))
            best = other;
    if (!best)
        return;
    const struct link *link = &best->link;
    best->attempts++;
    group->example = *link;
    add_trial(round, link_trial_ports(link), number, ACROSS);
}

/* The larger side may itself be split by another fault, so the two ports have not failed together.
 */
static void test_within(struct port_group *group, size_t number, unsigned side,
                        const struct retest_context *context, struct round *round)
{
    const struct port_matrix *matrix = context->matrix;
    uint32_t count = port_matrix_size(matrix);
    uint64_t random = group->runs[side];
    uint32_t start = (uint32_t)(number_random(&random) % count);
    uint32_t first = PORT_MATRIX_NO_PORT;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t port = (start + i) % count;
        if (group->sides[port] != side || !is_free(context, round, port))
            continue;
        if (first == PORT_MATRIX_NO_PORT) {
            first = port;
        } else if (port_matrix_rail_of(matrix, port) == port_matrix_rail_of(matrix, first) &&
                   !evidence_failed_pair(context->evidence, first, port) &&
                   !evidence_failed_pair(context->evidence, port, first)) {
            group->runs[side]++;
            add_trial(round, (struct pair){{first, port}}, number, side);
            return;
        }
    }
    group->runs[side] += round->count == 0;
}

/* Whether any clear failure is left that the other groups do not account for. */
static bool has_others(const struct port_groups *groups, const struct evidence *evidence)
{
    for (size_t i = 0; i < evidence->failed_pair_count; i++) {
        const struct link *link = &evidence->failed_pairs[i].link;
        if (!link->near_miss && !groups_between(groups, GROUP_CONFIRMED, link->ends) &&
            !groups_between(groups, GROUP_CROWDED, link->ends))
            return true;
    }
    return false;
}

/* One group at a time, so that its test across has the fabric to itself. */
void groups_plan(struct port_groups *groups, const struct retest_context *context,
                 struct round *round)
{
    round->count = 0;
    for (size_t i = 0; i < groups->count && round->count == 0;) {
        struct port_group *group = &groups->items[i];
        group->standing = standing_of(group);
        if (group->shape == GROUP_SCATTERED && group->runs[ACROSS] == 0 &&
            !has_others(groups, context->evidence))
            group->standing = GROUP_REFUTED;
        if (group->standing != GROUP_OPEN) {
            i++;
            continue;
        }
        if (needs_test_across(group))
            test_across(groups, i, context, round);
        for (unsigned side = SIDE_FROM; side <= SIDE_TO; side++)
            if (needs_test_within(group, side) &&
                (!context->max_concurrent || round->count < context->max_concurrent))
                test_within(group, i, side, context, round);
    }
}

/* Each test counts once: across by the direction that had failed, and within by any that fails. */
void groups_record(struct port_groups *groups, struct evidence *evidence,
                   const struct link_trial *trial, const struct link *link, uint32_t index)
{
    struct port_group *group = &groups->items[(trial->flow - 1) / 3];
    unsigned test = (trial->flow - 1) % 3;
    if (link->verdict == VERDICT_INCONCLUSIVE ||
        (test == ACROSS && link->ends[0] != group->example.ends[0]))
        return;
    if (link->verdict == VERDICT_PASS) {
        group->passes[test] += test == ACROSS || group->passes[test] < group->runs[test];
        return;
    }
    group->failures[test]++;
    struct failed_pair *failed_pair = evidence_failed_pair(evidence, link->ends[0], link->ends[1]);
    if (test == ACROSS && failed_pair)
        failed_pair->failures++;
    if (test == ACROSS && group->cited.count < EVIDENCE_MAX_CITED)
        group->cited.links[group->cited.count++] = index;
}

/* A port that failed seldom, or never passed, is on the side opposite to all that it failed with.
 */
static void admit_others(struct port_group *group, const struct evidence *evidence)
{
    static const uint8_t met = 4; /* times the sides that it failed with */
    for (size_t i = 0; i < 2 * evidence->failed_pair_count; i++) {
        const uint32_t *ends = evidence->failed_pairs[i / 2].link.ends;
        uint8_t own = group->sides[ends[i % 2]];
        uint8_t other = group->sides[ends[!(i % 2)]];
        if (own % met == 0 && groups_may_explain(evidence, &evidence->failed_pairs[i / 2]) &&
            evidence->failed_pairs[i / 2].link.reason == group->reason)
            group->sides[ends[i % 2]] |= (uint8_t)(other % met * met);
    }
    for (uint32_t port = 0; port < evidence->port_count; port++)
        if (group->sides[port] >= met)
            group->sides[port] = group->sides[port] / met ^ (SIDE_FROM | SIDE_TO);
}

void groups_conclude(struct port_groups *groups, struct evidence *evidence)
{
    for (struct port_group *group = groups->items; group < groups->items + groups->count; group++) {
        group->standing = standing_of(group);
        if (group->standing != GROUP_CONFIRMED && group->standing != GROUP_CROWDED)
            continue;
        if (group->standing == GROUP_CONFIRMED)
            admit_others(group, evidence);
        for (size_t i = 0; i < evidence->failed_pair_count; i++) {
            struct failed_pair *failed_pair = &evidence->failed_pairs[i];
            if (!group_is_across(group, failed_pair->link.ends) ||
                !groups_may_explain(evidence, failed_pair) ||
                (group->standing == GROUP_CROWDED &&
                 (!judge_reason_is_rate(failed_pair->link.reason) || failed_pair->failures > 0)))
                continue;
            failed_pair->set_aside = true;
            group->links_failed += failed_pair->failed;
        }
    }
}
