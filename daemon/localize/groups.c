#include <stdlib.h>

#include "localize/groups_internal.h"
#include "localize/judge.h"

#define MAX_SEEDS 64
#define FEWEST_SCATTERED 12

struct search {
    const struct port_matrix *matrix;
    struct evidence *evidence;
    struct port_groups *groups;
    uint32_t (*failures)[3]; /* by port: with ports of no side, and of each */
    bool *seeded;
};

const struct port_group *groups_between(const struct port_groups *groups,
                                        enum group_standing standing, const uint32_t ends[2])
{
    for (const struct port_group *group = groups->items; group < groups->items + groups->count;
         group++)
        if (group->standing == standing && group_is_across(group, ends))
            return group;
    return NULL;
}

/* A port that has never passed is more likely bad itself. */
static bool may_shape_a_group(const struct search *search, const struct failed_pair *failed_pair)
{
    const struct link *link = &failed_pair->link;
    return groups_may_explain(search->evidence, failed_pair) && !link->excused &&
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
        if (!group_is_across(group, link->ends))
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
        struct port_group group = {GROUP_TWO_SIDED, .sides = calloc(ports + 1, 1)};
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
    struct port_group group = {GROUP_SCATTERED, .sides = calloc(evidence->port_count + 1, 1),
                               .ways = WAYS_BOTH, .reason = REASON_BELOW_MEDIAN};
    size_t slow = 0;
    size_t ports = 0;
    if (!group.sides)
        return false;
    for (size_t i = 0; i < evidence->failed_pair_count; i++) {
        const struct link *link = &evidence->failed_pairs[i].link;
        slow += groups_may_explain(evidence, &evidence->failed_pairs[i]) &&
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
        among += group_is_across(&group, evidence->failed_pairs[i].link.ends);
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
