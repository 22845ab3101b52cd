#include "localize/mesh_marks.h"

#include <search.h>
#include <stdlib.h>

/* A fault that nobody has seen for longer is a new one when it returns. */
#define LONGEST_GAP_MS 2000
/* A rank holds the kind of finding, how few its parts are, whether it is both ways, and its failed
 * flows. */
#define RANK_KIND_SHIFT 22
#define RANK_PARTS_SHIFT 17
#define RANK_WAYS_SHIFT 16

uint64_t fault_digest(uint64_t earlier, const char *text)
{
    for (; *text; text++) {
        uint64_t state = earlier + (unsigned char)*text;
        earlier = number_random(&state);
    }
    return earlier | 1;
}

/* Making them. */

static void add_mark(uint64_t *list, uint64_t mark)
{
    for (int i = 0; i < FAULT_MAX_MARKS && list[i] != mark; i++)
        if (!list[i]) {
            list[i] = mark;
            return;
        }
}

/* Hosts may know a leaf by different names, but by one id. */
static uint64_t mark_of(const struct fabric_map *map, uint32_t index)
{
    for (uint32_t port = 0;
         map->switches[index].source != TOPOLOGY_IBNETDISCOVER && port < map->port_count; port++)
        if (map->ports[port].leaf == index)
            return fault_digest(0, map->places[port].id);
    return fault_digest(0, map->switches[index].name);
}

/* One for each of its addresses. */
static void add_switch(uint64_t *list, const struct fabric_map *map, uint64_t earlier,
                       uint32_t index)
{
    for (uint32_t each = 0; each < map->switch_count; each++)
        if (map->switches[each].same_as == index)
            add_mark(list, earlier * 3 + mark_of(map, each) * 2 + 1);
}

static void add_way(uint64_t *list, const struct fabric_map *map, const struct fabric_part *part)
{
    if (part->ways & WAYS_SEND)
        add_mark(list, fault_digest(mark_of(map, part->from), "out"));
    if (part->ways & WAYS_RECEIVE)
        add_mark(list, fault_digest(mark_of(map, part->from), "in"));
}

static void add_link(struct fault_marks *marks, const struct fabric_map *map,
                     const struct fabric_finding *finding, const struct fabric_part *part)
{
    if (part->to == FABRIC_NONE) {
        add_mark(finding->scope == SCOPE_SWITCH ? marks->is : marks->within,
                 fault_digest(part->entry, "silent"));
        add_way(marks->is, map, part);
        return;
    }
    if (part->kind == PART_CABLE && map->switches[part->to].source == TOPOLOGY_TRACE)
        add_mark(marks->is, fault_digest(mark_of(map, part->entry), "cable"));
    add_switch(marks->is, map, mark_of(map, part->from), part->to);
    /* Each sender may know the switch above by another address, which nothing joins. */
    if (!map->addresses_joined && map->switches[part->to].source == TOPOLOGY_TRACE &&
        part->ways & WAYS_RECEIVE)
        add_mark(marks->is, fault_digest(mark_of(map, part->from), "from above"));
    add_way(marks->within, map, part);
}

/* The addresses by which its failed flows know the switch next to its leaf. */
static void add_neighbours(struct fault_marks *marks, const struct fabric_map *map, uint32_t leaf,
                           const struct fabric_route *route)
{
    if (!route->traced || route->count < 3 ||
        (route->hops[0] != leaf && route->hops[route->count - 1] != leaf))
        return;
    uint32_t next = fabric_map_hop(map, route, route->hops[0] == leaf ? 1 : route->count - 2U);
    if (next != FABRIC_NONE) {
        add_switch(marks->is, map, mark_of(map, leaf), next);
        add_switch(marks->within, map, 0, next);
    }
}

/* Larger parts first, since a host that sees few flows takes a switch for one of its links. Then
 * those that have names. */
static uint32_t rank_of(const struct fabric_finding *finding)
{
    uint32_t kind = finding->uplink_count ? 1 + (finding->switch_count > 1) : 0;
    if (finding->scope != SCOPE_UPLINK)
        kind = 4 + (finding->switch_count > 0);
    else if (!finding->uplink_count && !finding->ambiguous && finding->failed == finding->flows &&
             finding->ways == WAYS_BOTH)
        kind = 3; /* a leaf that is cut off */
    return kind << RANK_KIND_SHIFT | (FINDING_MAX_PARTS - finding->part_count) << RANK_PARTS_SHIFT |
           (uint32_t)(finding->ways == WAYS_BOTH) << RANK_WAYS_SHIFT |
           (uint32_t)number_min(finding->failed, (1 << RANK_WAYS_SHIFT) - 1);
}

bool fault_marks_are_vaguer(const struct fault_marks *one, const struct fault_marks *other)
{
    return one->ambiguous && one->rank >> RANK_KIND_SHIFT == other->rank >> RANK_KIND_SHIFT &&
           one->rank >> RANK_PARTS_SHIFT < other->rank >> RANK_PARTS_SHIFT;
}

struct fault_marks fault_marks_of(const struct fabric_map *map,
                                  const struct fabric_finding *finding, uint32_t index,
                                  const struct flow_evidence *flows, size_t count)
{
    struct fault_marks marks = {.ambiguous = finding->ambiguous, .rank = rank_of(finding)};
    const struct fabric_part *end = finding->parts + finding->part_count;
    add_mark(finding->scope == SCOPE_GROUP ? marks.is : marks.within, fault_digest(0, "fabric"));
    for (const struct fabric_part *part = finding->parts; part < end; part++)
        if (fabric_part_is_link(part))
            add_link(&marks, map, finding, part);
        else if (part->kind == PART_UPLINKS)
            add_way(marks.is, map, part);
        else if (part->kind == PART_SWITCH && finding->scope == SCOPE_SWITCH)
            add_switch(marks.is, map, 0, part->from);
    if (finding->scope == SCOPE_SWITCH && finding->switch_count)
        marks.takes_in = fault_digest(map->switches[finding->switches[0]].tier, "silent");
    for (uint32_t i = 0; finding->scope == SCOPE_UPLINK && i < finding->switch_count; i++)
        add_switch(marks.within, map, 0, finding->switches[i]);
    for (size_t i = 0; finding->scope == SCOPE_UPLINK && finding->uplink_count && i < count; i++)
        if (flows[i].finding == index && flows[i].routes[0] != FABRIC_NONE)
            add_neighbours(&marks, map, finding->parts->from, &map->routes[flows[i].routes[0]]);
    return marks;
}

bool fault_marks_overlap(const struct fault_marks *one, const struct fault_marks *other)
{
    for (int i = 0; i < FAULT_MAX_MARKS && one->is[i]; i++)
        for (int j = 0; j < FAULT_MAX_MARKS; j++)
            if (one->is[i] == other->is[j])
                return true;
    return false;
}

/* Grouping them. */

struct claim {
    uint64_t mark;
    size_t sighting; /* the first that had it */
};

struct grouping {
    struct fault_sighting *sightings;
    struct claim *claims;
    size_t claim_count;
    void *is; /* two indexes of the claims, for tsearch */
    void *within;
    bool failed;
};

static int compare_claims(const void *left, const void *right)
{
    uint64_t a = ((const struct claim *)left)->mark;
    uint64_t b = ((const struct claim *)right)->mark;
    return (a > b) - (a < b);
}

static size_t root_of(const struct grouping *grouping, size_t index)
{
    while (grouping->sightings[index].fault != index)
        index = grouping->sightings[index].fault;
    return index;
}

/* Puts the sighting with the first that has claimed one of the marks, or with `unites` with all. */
static void join_claims(struct grouping *grouping, size_t index, const uint64_t *list,
                        void **claimed, bool unites)
{
    for (int i = 0; i < FAULT_MAX_MARKS && list[i]; i++) {
        struct claim *const *found =
            tfind(&(struct claim){.mark = list[i]}, claimed, compare_claims);
        size_t own = root_of(grouping, index);
        if (!found || (own != index && !unites))
            continue;
        size_t other = root_of(grouping, (*found)->sighting);
        grouping->sightings[own > other ? own : other].fault = own > other ? other : own;
    }
}

static void claim(struct grouping *grouping, size_t index, const uint64_t *list, void **claimed)
{
    for (int i = 0; i < FAULT_MAX_MARKS && list[i]; i++) {
        struct claim *new = &grouping->claims[grouping->claim_count];
        *new = (struct claim){list[i], index};
        struct claim *const *kept = tsearch(new, claimed, compare_claims);
        grouping->failed |= !kept;
        grouping->claim_count += kept && *kept == new;
    }
}

/* A vague finding joins a fault but claims nothing, or it could tie two faults together. */
static void add_sighting(struct grouping *grouping, size_t index)
{
    const struct fault_marks *marks = grouping->sightings[index].marks;
    grouping->sightings[index].fault = index;
    join_claims(grouping, index, marks->is, &grouping->is, !marks->ambiguous);
    bool is_same = root_of(grouping, index) != index;
    join_claims(grouping, index, marks->within, &grouping->is, false);
    join_claims(grouping, index, marks->is, &grouping->within, false);
    bool is_new = root_of(grouping, index) == index;
    if (is_new || !marks->ambiguous)
        claim(grouping, index, marks->is, &grouping->is);
    if (is_new || (is_same && !marks->ambiguous))
        claim(grouping, index, marks->within, &grouping->within);
    claim(grouping, index, (const uint64_t[FAULT_MAX_MARKS]){marks->takes_in}, &grouping->is);
}

static int compare_ranks(const void *left, const void *right)
{
    const struct fault_sighting *a = left;
    const struct fault_sighting *b = right;
    if (a->marks->rank != b->marks->rank)
        return a->marks->rank > b->marks->rank ? -1 : 1;
    return (a->since_ms > b->since_ms) - (a->since_ms < b->since_ms);
}

static int compare_faults(const void *left, const void *right)
{
    const struct fault_sighting *a = left;
    const struct fault_sighting *b = right;
    if (a->fault != b->fault)
        return a->fault < b->fault ? -1 : 1;
    if (a->since_ms != b->since_ms)
        return a->since_ms < b->since_ms ? -1 : 1;
    return (a->item > b->item) - (a->item < b->item);
}

/* Gives a new number to each run of a fault's sightings that overlap in time. */
static void part_by_time(struct fault_sighting *sightings, size_t count)
{
    size_t before = SIZE_MAX;
    size_t fault = 0;
    int64_t until_ms = 0;
    if (count)
        qsort(sightings, count, sizeof *sightings, compare_faults);
    for (struct fault_sighting *each = sightings; each < sightings + count; each++) {
        bool is_new = each->fault != before || each->since_ms - LONGEST_GAP_MS > until_ms;
        until_ms = is_new ? each->until_ms : number_max(until_ms, each->until_ms);
        before = each->fault;
        each->fault = fault += is_new;
    }
}

static void keep_claim(void *claim)
{
    (void)claim;
}

static bool part_by_marks(struct fault_sighting *sightings, size_t count, struct claim *claims,
                          size_t first)
{
    struct grouping grouping = {sightings, .claims = claims};
    qsort(sightings, count, sizeof *sightings, compare_ranks);
    for (size_t i = 0; i < count; i++)
        add_sighting(&grouping, i);
    for (size_t i = 0; i < count; i++)
        sightings[i].fault = root_of(&grouping, i);
    for (size_t i = 0; i < count; i++)
        sightings[i].fault += first;
    tdestroy(grouping.is, keep_claim);
    tdestroy(grouping.within, keep_claim);
    return !grouping.failed;
}

/* By time first, so that last week's dead switch does not take in two of its links today. */
bool fault_sightings_group(struct fault_sighting *sightings, size_t count)
{
    struct claim *claims = calloc(count * (2 * FAULT_MAX_MARKS + 1) + 1, sizeof *claims);
    bool ok = claims;
    for (size_t i = 0; i < count; i++)
        sightings[i].fault = 0;
    part_by_time(sightings, count);
    for (size_t first = 0, end = 0; ok && first < count; first = end) {
        while (end < count && sightings[end].fault == sightings[first].fault)
            end++;
        ok = part_by_marks(sightings + first, end - first, claims, first);
    }
    part_by_time(sightings, count);
    free(claims);
    return ok;
}
