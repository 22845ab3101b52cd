#include "localize/groups.h"

#include <stdlib.h>

#include "localize/judge.h"

#define MAX_SEEDS 64
#define ACROSS 0
#define TESTS_ACROSS 3
#define MAX_TESTS 8
/* So few ports may all be bad, and pass now and then. */
#define SMALL_SIDE 3
#define FEWEST_SCATTERED 12

struct search {
    const struct port_matrix *matrix;
    struct evidence *evidence;
    struct port_groups *groups;
    uint32_t (*failures)[3]; /* by port: with ports of no side, and of each */
    bool *seeded;
};

static bool is_across(const struct port_group *group, const uint32_t ends[2])
{
    return group->sides[ends[0]] && group->sides[ends[1]] &&
           (group->sides[ends[0]] | group->sides[ends[1]]) == (SIDE_FROM | SIDE_TO);
}

const struct port_group *groups_between(const struct port_groups *groups,
                                        enum group_standing standing, const uint32_t ends[2])
{
    for (const struct port_group *group = groups->items; group < groups->items + groups->count;
         group++)
        if (group->standing == standing && is_across(group, ends))
            return group;
    return NULL;
}

static bool is_open(const struct evidence *evidence, const struct failed_pair *failed_pair)
{
    const struct link *link = &failed_pair->link;
    return link->ends[0] != link->ends[1] && link->culprits == 3 && !failed_pair->corrupt &&
           evidence_is_unexplained(evidence, failed_pair);
}

/* A port that has never passed is more likely bad itself. */
static bool may_shape_a_group(const struct search *search, const struct failed_pair *failed_pair)
{
    const struct link *link = &failed_pair->link;
    return is_open(search->evidence, failed_pair) && !link->excused &&
           evidence_record(search->evidence, link->ends[0], WAY_SEND)->has_passed &&
           evidence_record(search->evidence, link->ends[1], WAY_RECEIVE)->has_passed &&
           !groups_between(search->groups, GROUP_OPEN, link->ends);
}

static void count_failures(struct search *search, const uint8_t *sides)
{
    const struct evidence *evidence = search->evidence;
    for (uint32_t port = 0; port < evidence->port_count; port++)
        search->failures[port][0] = search->failures[port][1] = search->failures[port][2] = 0;
    for (size_t i = 0; i < evidence->failed_pair_count; i++) {
        const uint32_t *ends = evidence->failed_pairs[i].link.ends;
        if (!may_shape_a_group(search, &evidence->failed_pairs[i]))
            continue;
        search->failures[ends[0]][sides[ends[1]]]++;
        search->failures[ends[1]][sides[ends[0]]]++;
    }
}

/* A port joins the side opposite to the one that it fails with. One stray failure with the first
 * port may have put it on the wrong side. */
static void grow_sides(struct search *search, uint8_t *sides)
{
    for (int step = 0; step < 5; step++) {
        count_failures(search, sides);
        for (uint32_t port = 0; port < search->evidence->port_count; port++) {
            uint32_t with_from = search->failures[port][SIDE_FROM];
            uint32_t with_to = search->failures[port][SIDE_TO];
            if (!sides[port] && with_from > 3 * with_to)
                sides[port] = SIDE_TO;
            else if (with_to > 3 * with_from && (!sides[port] || (step == 1 && with_from <= 2)))
                sides[port] = SIDE_FROM;
        }
    }
}

/* One failure across may be the other port's own. */
static void prune_sides(struct search *search, uint8_t *sides)
{
    for (int step = 0; step < 2; step++) {
        count_failures(search, sides);
        for (uint32_t port = 0; port < search->evidence->port_count; port++)
            if (sides[port] && search->failures[port][sides[port] ^ (SIDE_FROM | SIDE_TO)] < 2)
                sides[port] = 0;
    }
}

/* Whether the failures across are too many to be scattered ones, and those within a side few. */
static bool describe(struct search *search, struct port_group *group)
{
    const struct evidence *evidence = search->evidence;
    uint32_t from_side[3] = {0};
    uint32_t within[3] = {0};
    uint32_t reasons[REASON_COUNT] = {0};
    uint32_t pairs = 0;
    for (uint32_t port = 0; port < evidence->port_count; port++)
        if (group->sides[port])
            group->sizes[group->sides[port] - 1]++;
    for (size_t i = 0; i < evidence->failed_pair_count; i++) {
        const struct link *link = &evidence->failed_pairs[i].link;
        unsigned side = group->sides[link->ends[0]];
        if (!may_shape_a_group(search, &evidence->failed_pairs[i]))
            continue;
        within[side] += side == group->sides[link->ends[1]];
        if (!is_across(group, link->ends))
            continue;
        from_side[side]++;
        pairs += side == SIDE_FROM || evidence->round_trip ||
                 !evidence_failed_pair(evidence, link->ends[1], link->ends[0]);
        if (++reasons[link->reason] > reasons[group->reason])
            group->reason = link->reason;
    }
    uint32_t least = (uint32_t)number_min(from_side[SIDE_FROM], from_side[SIDE_TO]);
    group->ways = evidence->round_trip || 8 * least > pairs   ? WAYS_BOTH
                  : from_side[SIDE_FROM] > from_side[SIDE_TO] ? WAYS_SEND
                                                              : WAYS_RECEIVE;
    int64_t smaller = number_min(group->sizes[0], group->sizes[1]);
    double density = pairs / ((double)group->sizes[0] * group->sizes[1] + 1e-9);
    group->dense = smaller >= SMALL_SIDE && density >= 0.25;
    if (smaller < 2 || pairs < group->sizes[0] + group->sizes[1])
        return false;
    unsigned side = group->sizes[0] == smaller ? SIDE_FROM : SIDE_TO;
    if (smaller <= SMALL_SIDE)
        return density >= 0.75 && within[side] == 0 && (side == SIDE_FROM || !within[SIDE_FROM]);
    return within[SIDE_FROM] <= pairs / 10;
}

static void turn_round(struct port_group *group, uint32_t port_count)
{
    for (uint32_t port = 0; port < port_count; port++)
        if (group->sides[port])
            group->sides[port] ^= SIDE_FROM | SIDE_TO;
    uint32_t size = group->sizes[0];
    group->sizes[0] = group->sizes[1];
    group->sizes[1] = size;
    group->ways = group->ways == WAYS_BOTH ? WAYS_BOTH : WAYS_SEND;
}

static unsigned side_of_host(const struct port_matrix *matrix, const struct port_group *group,
                             uint32_t host)
{
    unsigned sides = 0;
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++)
        sides |= group->sides[port_matrix_port(matrix, host, rail)];
    return sides;
}

/* Several rails may share the switches. */
static bool join_if_same_hosts(const struct port_matrix *matrix, struct port_group *kept,
                               const struct port_group *group)
{
    for (uint32_t host = 0; host < matrix->host_count; host++)
        if (side_of_host(matrix, kept, host) != side_of_host(matrix, group, host))
            return false;
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++)
        if (!kept->sides[port])
            kept->sides[port] = group->sides[port];
    kept->ways |= group->ways;
    return true;
}

/* Takes over `sides`. Where failures go both ways, the smaller side comes first. */
static void add_group(struct search *search, struct port_group *group)
{
    uint32_t first = 0;
    while (!group->sides[first])
        first++;
    bool from_is_later = group->sizes[0] == group->sizes[1] ? group->sides[first] == SIDE_TO
                                                            : group->sizes[0] > group->sizes[1];
    if (group->ways == WAYS_RECEIVE || (group->ways == WAYS_BOTH && from_is_later))
        turn_round(group, search->evidence->port_count);
    for (size_t i = 0; i < search->groups->count; i++)
        if (join_if_same_hosts(search->matrix, &search->groups->items[i], group)) {
            free(group->sides);
            return;
        }
    search->groups->items[search->groups->count++] = *group;
}

/* The port with the most failures that has not been tried, or PORT_MATRIX_NO_PORT. */
static uint32_t choose_seed(struct search *search, const uint8_t *no_sides)
{
    uint32_t seed = PORT_MATRIX_NO_PORT;
    uint32_t most = 1;
    count_failures(search, no_sides);
    for (uint32_t port = 0; port < search->evidence->port_count; port++)
        if (!search->seeded[port] && search->failures[port][0] > most) {
            seed = port;
            most = search->failures[port][0];
        }
    return seed;
}

static bool try_seeds(struct search *search)
{
    uint32_t ports = search->evidence->port_count;
    for (int tries = 0; tries < MAX_SEEDS && search->groups->count < GROUPS_MAX - 1; tries++) {
        struct port_group group = {.sides = calloc(ports + 1, 1)};
        if (!group.sides)
            return false;
        uint32_t seed = choose_seed(search, group.sides);
        if (seed == PORT_MATRIX_NO_PORT) {
            free(group.sides);
            break;
        }
        group.sides[seed] = SIDE_FROM;
        grow_sides(search, group.sides);
        for (uint32_t port = 0; port < ports; port++)
            search->seeded[port] |= port == seed || group.sides[port] == SIDE_FROM;
        prune_sides(search, group.sides);
        if (describe(search, &group))
            add_group(search, &group);
        else
            free(group.sides);
    }
    return true;
}

/* Among several leaves that share their uplinks, slow links have no two sides. A port with far more
 * of them than the others is left out. */
static bool add_scattered(struct search *search)
{
    const struct evidence *evidence = search->evidence;
    struct port_group group = {.sides = calloc(evidence->port_count + 1, 1),
                               .ways = WAYS_BOTH,
                               .reason = REASON_BELOW_MEDIAN,
                               .scattered = true};
    size_t slow = 0;
    size_t ports = 0;
    if (!group.sides)
        return false;
    for (size_t i = 0; i < evidence->failed_pair_count; i++) {
        const struct link *link = &evidence->failed_pairs[i].link;
        slow += is_open(evidence, &evidence->failed_pairs[i]) &&
                judge_reason_is_rate(link->reason) && !link->near_miss;
    }
    for (uint32_t port = 0; port < evidence->port_count; port++)
        ports +=
            evidence->records[port][WAY_SEND].failed + evidence->records[port][WAY_RECEIVE].failed >
            0;
    for (uint32_t port = 0; port < evidence->port_count; port++) {
        const struct record *records = evidence->records[port];
        if (records[WAY_SEND].has_passed && records[WAY_RECEIVE].has_passed &&
            (records[WAY_SEND].failed + records[WAY_RECEIVE].failed) * ports <=
                4 * evidence->failed_pair_count * evidence->repeat + 4 * ports)
            group.sides[port] = SIDE_FROM | SIDE_TO;
    }
    size_t among = 0;
    for (size_t i = 0; i < evidence->failed_pair_count; i++)
        among += is_across(&group, evidence->failed_pairs[i].link.ends);
    if (slow >= FEWEST_SCATTERED && among >= FEWEST_SCATTERED &&
        2 * among >= evidence->failed_pair_count / 4)
        search->groups->items[search->groups->count++] = group;
    else
        free(group.sides);
    return true;
}

bool groups_find(struct port_groups *groups, const struct port_matrix *matrix,
                 struct evidence *evidence)
{
    struct search search = {matrix, evidence, groups,
                            calloc(evidence->port_count + 1, sizeof *search.failures),
                            calloc(evidence->port_count + 1, sizeof *search.seeded)};
    bool searched = search.failures && search.seeded && try_seeds(&search) &&
                    (evidence->round_trip || add_scattered(&search));
    free(search.failures);
    free(search.seeded);
    return searched;
}

void groups_free(struct port_groups *groups)
{
    for (size_t i = 0; i < groups->count; i++)
        free(groups->items[i].sides);
    groups->count = 0;
}

static bool is_cleared_within(const struct port_group *group, unsigned side)
{
    return group->passes[side] >=
           (group->sizes[side - 1] > SMALL_SIDE ? 2 : 3) + 3 * group->failures[side];
}

static enum group_standing standing_of(const struct port_group *group)
{
    unsigned passes = group->passes[ACROSS];
    unsigned failures = group->failures[ACROSS];
    if (group->scattered && passes >= TESTS_ACROSS + 1 + 2 * failures)
        return GROUP_CROWDED;
    if (group->scattered)
        return group->runs[ACROSS] > 2 * MAX_TESTS || failures >= TESTS_ACROSS + passes
                   ? GROUP_REFUTED
                   : GROUP_OPEN;
    if (passes >= TESTS_ACROSS + 3 * failures)
        return group->dense && !failures && judge_reason_is_rate(group->reason) ? GROUP_CROWDED
                                                                                : GROUP_REFUTED;
    if (failures >= TESTS_ACROSS + passes / 2 && is_cleared_within(group, SIDE_FROM) &&
        is_cleared_within(group, SIDE_TO))
        return GROUP_CONFIRMED;
    for (unsigned test = 0; test < 3; test++)
        if (group->runs[test] > MAX_TESTS || (test != ACROSS && group->failures[test] > 1))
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
    return alike && is_across(group, link->ends) && is_open(context->evidence, failed_pair) &&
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
        if (group->scattered && group->runs[ACROSS] == 0 && !has_others(groups, context->evidence))
            group->standing = GROUP_REFUTED;
        if (group->standing != GROUP_OPEN) {
            i++;
            continue;
        }
        if (group->scattered || group->failures[ACROSS] < TESTS_ACROSS + group->passes[ACROSS] / 2)
            test_across(groups, i, context, round);
        for (unsigned side = SIDE_FROM; side <= SIDE_TO && !group->scattered; side++)
            if (!is_cleared_within(group, side) &&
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
        if (own % met == 0 && is_open(evidence, &evidence->failed_pairs[i / 2]) &&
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
            if (!is_across(group, failed_pair->link.ends) || !is_open(evidence, failed_pair) ||
                (group->standing == GROUP_CROWDED &&
                 (!judge_reason_is_rate(failed_pair->link.reason) || failed_pair->failures > 0)))
                continue;
            failed_pair->set_aside = true;
            group->links_failed += failed_pair->failed;
        }
    }
}
