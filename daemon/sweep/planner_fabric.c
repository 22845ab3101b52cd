#include <stdlib.h>

#include "localize/rail_pairs.h"
#include "localize/slow_rails.h"
#include "sweep/planner_internal.h"

/* An all-pairs sweep of a few hosts covers what uplinks it can in so many more rounds. */
#define FEWEST_COVERING_ROUNDS 8

bool planner_can_use(uint32_t port, const void *planner)
{
    const struct planner *own = planner;
    return schedule_can_use(own->schedule, port);
}

static bool is_miscabled(const struct planner *planner, uint32_t port)
{
    return planner->evidence.records[port][WAY_SEND].miscabled;
}

/* A host that answers late adds to the votes, so this is done again. */
static void inspect_cabling(struct planner *planner)
{
    free(planner->miscabled.items);
    planner->miscabled = (struct miscabled_ports){0};
    if (planner->spec.map)
        planner->out_of_memory |=
            !cabling_inspect_matrix(planner->spec.map, planner->matrix, &planner->miscabled);
    for (uint32_t port = 0; port < planner->evidence.port_count; port++)
        planner->evidence.records[port][WAY_SEND].miscabled = false;
    for (size_t i = 0; i < planner->miscabled.count; i++)
        planner->evidence.records[planner->miscabled.items[i].port][WAY_SEND].miscabled = true;
}

static bool can_search_with(uint32_t port, const void *arg)
{
    const struct planner *planner = arg;
    return planner_can_use(port, planner) && !is_miscabled(planner, port) &&
           evidence_record(&planner->evidence, port, WAY_SEND)->standing != STANDING_FAULTY;
}

static uint32_t covering_rounds(const struct planner *planner)
{
    if (!planner->spec.covers_uplinks)
        return 0;
    if (planner->spec.schedule.pattern.kind != PATTERN_ALL_PAIRS)
        return UINT32_MAX;
    return (uint32_t)number_clamp((int64_t)schedule_round_count(planner->schedule),
                                  FEWEST_COVERING_ROUNDS, INT32_MAX);
}

void planner_open_fabric(struct planner *planner)
{
    struct planner_spec *spec = &planner->spec;
    inspect_cabling(planner);
    if (!spec->map || fabric_map_leaf_count(spec->map) < 2 ||
        (!spec->max_retest_rounds && !spec->covers_uplinks))
        return;
    planner->search = fabric_search_new(&(struct search_spec){
        .map = spec->map,
        .matrix = planner->matrix,
        .judging = &spec->judging,
        .rail_pairs = planner->rail_pairs,
        .labels = spec->labels,
        .can_use = can_search_with,
        .arg = planner,
        .directions = {spec->directions[0], spec->directions[1]},
        .max_concurrent = spec->schedule.max_concurrent,
        .covering_rounds = covering_rounds(planner),
    });
    planner->near_fault = calloc(spec->map->port_count, sizeof *planner->near_fault);
    planner->out_of_memory |= !planner->search || !planner->near_fault;
    spec->judging.map = planner->search ? spec->map : NULL;
}

static const struct search_fault *faults_of(const struct planner *planner, size_t *count)
{
    *count = 0;
    return planner->fault_links ? fabric_search_faults(planner->search, count) : NULL;
}

void planner_close_fabric(struct planner *planner)
{
    size_t count;
    faults_of(planner, &count);
    for (size_t i = 0; i < count; i++)
        free(planner->fault_links[i].sides);
    free(planner->fault_links);
    free(planner->held);
    free(planner->near_fault);
    free(planner->traces.items);
    fabric_search_free(planner->search);
}

bool planner_map_uplinks(struct planner *planner)
{
    if (!planner->search || !planner->spec.covers_uplinks)
        return false;
    bool traces =
        fabric_search_map(planner->search, &planner->traces, &planner->round, &planner->coverage);
    planner->out_of_memory |= fabric_search_out_of_memory(planner->search);
    return traces;
}

static bool is_held(const struct planner *planner, size_t index)
{
    return index < planner->held_size && planner->held[index / 8] >> index % 8 & 1;
}

static void flip_held(struct planner *planner, size_t index)
{
    planner->held[index / 8] ^= (uint8_t)(1U << index % 8);
}

static bool is_final(const struct planner *planner, uint32_t index)
{
    const struct link *link = &planner->links[index];
    return planner_shared_nothing(planner, link) ||
           (planner->failures_are_final && index < planner->taken_links &&
            link->verdict == VERDICT_FAIL);
}

static bool judge(const struct planner *planner, struct link *link)
{
    return judge_against_fleet(&planner->spec.judging, planner->matrix,
                               planner_rail_pair_of(planner, link), link);
}

static void blame_miscabled_end(struct planner *planner, const struct link *link)
{
    for (enum way way = 0; way < 2; way++)
        if (is_miscabled(planner, link->ends[way]) &&
            planner->evidence.records[link->ends[way]][WAY_SEND].standing != STANDING_FAULTY)
            evidence_mark_faulty(&planner->evidence, link->ends[way], link->reason);
}

/* Only now that every link is in is there a median to hold them against. */
void planner_judge_pattern(struct planner *planner)
{
    inspect_cabling(planner);
    if (planner->search)
        planner->held = calloc(planner->link_count / 8 + 1, 1);
    planner->held_size = planner->held ? planner->link_count : 0;
    if (!rail_pairs_describe(&planner->spec.judging, planner->matrix, planner->links,
                             planner->link_count, planner->pattern_links, planner->rail_pairs) ||
        !events_blame_damaged(&planner->events, planner->matrix, &planner->evidence) ||
        (planner->search && !planner->held))
        planner->out_of_memory = true;
    if (planner->spec.judging.collective)
        planner_weigh_collective(planner);
    for (uint32_t i = 0; i < planner->link_count; i++) {
        struct link link = planner_link_in_turn(planner, i);
        if (planner_awaits_its_ports(planner, &link))
            continue;
        bool changed = judge(planner, &link);
        if (link.reason == FAULT_RDMA_PATH_BLOCKED || link.reason == FAULT_NO_COMMON_NETWORK)
            blame_miscabled_end(planner, &link);
        if (planner->held && !link.retest && !evidence_has_faulty_end(&planner->evidence, &link) &&
            !is_miscabled(planner, link.ends[0]) && !is_miscabled(planner, link.ends[1]) &&
            fabric_search_add_link(planner->search, &link, i)) {
            flip_held(planner, i);
            continue;
        }
        if (changed)
            planner_revise_link(planner, i, &link);
        if (link.retest)
            evidence_add_known_good(&planner->evidence, &link, i);
        else
            evidence_add_link(&planner->evidence, &link, i);
    }
}

static void take_retest(const struct link *link, uint32_t index, void *arg)
{
    struct planner *planner = arg;
    if (link->verdict != planner->links[index].verdict ||
        link->reason != planner->links[index].reason)
        planner_revise_link(planner, index, link);
    /* The search compares its flows with each other, which clears no port. */
    struct link strict = *link;
    if (link->reason == REASON_UPLINKS_SHARED)
        return;
    judge(planner, &strict);
    evidence_add_known_good(&planner->evidence, &strict, index);
}

/* Retests have the uplinks to themselves, and are not to be compared with links that did not. */
static void raise_references(struct planner *planner)
{
    const struct port_matrix *matrix = planner->matrix;
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        struct rail_pair *rail_pair = &planner->rail_pairs[rail * matrix->rail_count + rail];
        double alone = fabric_search_reference(planner->search, rail);
        if (rail_pair->reference < planner->spec.judging.min_ratio_to_median * alone)
            rail_pair->reference = alone;
    }
}

/* A quick no, for the many pairs that no fault is near. */
static const struct search_fault *faults_near(const struct planner *planner, const uint32_t ends[2],
                                              size_t *count)
{
    *count = 0;
    return planner->near_fault && (planner->near_fault[ends[0]] || planner->near_fault[ends[1]])
               ? faults_of(planner, count)
               : NULL;
}

/* Counts the link with the first fault that it may have met, and returns that, or NULL. One that
 * fails in the same way comes before the others. */
static const struct search_fault *charge_fault(struct planner *planner, const struct link *link,
                                               bool failed)
{
    size_t count;
    const struct search_fault *faults = faults_near(planner, link->ends, &count);
    const struct search_fault *found = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!fabric_finding_may_affect(planner->spec.map, &faults[i].finding, link->ends))
            continue;
        planner->fault_links[i].links++;
        if (!found || (reason_is_blocked(found->finding.reason) != reason_is_blocked(link->reason)))
            found = &faults[i];
    }
    if (!found || !failed)
        return NULL;
    /* A test that was slow did get through. */
    if (reason_is_blocked(found->finding.reason) && judge_reason_is_rate(link->reason))
        return NULL;
    struct fault_links *links = &planner->fault_links[found - faults];
    links->failed++;
    for (enum way way = 0; links->sides && way < 2; way++)
        links->sides[link->ends[way]] |= way == WAY_SEND ? SIDE_FROM : SIDE_TO;
    return found;
}

/* A link that shared uplinks may have slowed stays held, until its ports have been cleared. */
static void release_link(struct planner *planner, uint32_t index)
{
    struct link link = planner_link_in_turn(planner, index);
    bool changed = judge(planner, &link);
    const struct search_fault *fault = charge_fault(planner, &link, link.verdict == VERDICT_FAIL);
    bool crowded = !fault && link.verdict == VERDICT_FAIL && !is_final(planner, index) &&
                   judge_may_be_crowded_out(&planner->spec.judging, &link);
    bool shared = crowded && !fabric_search_failed_again(planner->search, link.ends);
    /* Then passing alone after all clears it. */
    bool may_clear = crowded && !shared;
    link.near_miss |= may_clear;
    if (fault || shared)
        evidence_set_link_aside(&planner->evidence, &link);
    else
        evidence_add_link(&planner->evidence, &link, index);
    if (shared)
        return;
    flip_held(planner, index);
    if (fault && !link.excused && link.reason == fault->finding.reason)
        link.near_miss = link.tentative = false;
    if (changed || fault || may_clear)
        planner_revise_link(planner, index, &link);
}

static bool make_fault_links(struct planner *planner)
{
    size_t count;
    const struct search_fault *faults = fabric_search_faults(planner->search, &count);
    planner->fault_links = calloc(count + 1, sizeof *planner->fault_links);
    bool made = planner->fault_links != NULL;
    for (size_t i = 0; made && i < count; i++) {
        for (uint32_t port = 0; port < planner->spec.map->port_count; port++)
            planner->near_fault[port] |=
                fabric_finding_is_near(planner->spec.map, &faults[i].finding, port);
        if (faults[i].finding.scope != SCOPE_GROUP)
            continue;
        uint8_t *sides = planner->fault_links[i].sides =
            calloc(planner->spec.map->port_count + 1, 1);
        made = sides != NULL;
        for (enum way way = 0; made && way < 2; way++)
            sides[faults[i].ports.ends[way]] = way == WAY_SEND ? SIDE_FROM : SIDE_TO;
    }
    return made;
}

/* Links that shared uplinks cannot show that a whole rail is slow, but the search's can. */
void planner_release_links(struct planner *planner)
{
    if (!planner->search || !planner->near_fault)
        return;
    planner->out_of_memory |=
        !slow_rails_find(&planner->spec.judging, planner->matrix, planner->links,
                         planner->link_count, planner->rail_pairs);
    fabric_search_conclude(planner->search, take_retest, planner);
    fabric_search_coverage(planner->search, &planner->coverage);
    planner->unconfirmed_faults = fabric_search_unconfirmed(planner->search);
    planner->out_of_memory |=
        !make_fault_links(planner) || fabric_search_out_of_memory(planner->search);
    for (uint32_t i = 0; i < planner->held_size; i++)
        if (is_held(planner, i))
            release_link(planner, i);
        else if (!planner->links[i].retest && planner->links[i].verdict != VERDICT_INCONCLUSIVE)
            charge_fault(planner, &planner->links[i], false);
    raise_references(planner);
}

bool planner_are_parted(const uint32_t ends[2], const void *planner)
{
    const struct planner *own = planner;
    size_t count;
    const struct search_fault *faults = faults_near(own, ends, &count);
    for (size_t i = 0; i < count; i++)
        if (fabric_finding_may_affect(own->spec.map, &faults[i].finding, ends))
            return true;
    return groups_between(&own->groups, GROUP_CONFIRMED, ends) != NULL;
}

static bool is_crowded_out(const struct planner *planner, const struct link *link)
{
    if (link->verdict != VERDICT_FAIL || link->retest || !judge_reason_is_rate(link->reason) ||
        !groups_between(&planner->groups, GROUP_CROWDED, link->ends))
        return false;
    const struct failed_pair *failed_pair =
        evidence_failed_pair(&planner->evidence, link->ends[0], link->ends[1]);
    return !failed_pair || failed_pair->set_aside;
}

bool planner_settle_shared(const struct planner *planner, uint32_t index, struct link *link)
{
    const struct evidence *evidence = &planner->evidence;
    bool held = is_held(planner, index);
    if (!held && (is_final(planner, index) || !is_crowded_out(planner, link)))
        return false;
    judge(planner, link);
    if (evidence_has_faulty_end(evidence, link))
        return true;
    bool cleared = (!held || fabric_search_leaves_work(planner->search, link->ends)) &&
                   evidence_record(evidence, link->ends[0], WAY_SEND)->has_passed &&
                   evidence_record(evidence, link->ends[1], WAY_RECEIVE)->has_passed;
    link->verdict = cleared ? VERDICT_PASS : VERDICT_INCONCLUSIVE;
    link->reason = cleared ? REASON_UPLINKS_SHARED : REASON_NOT_RETESTED;
    return true;
}

static struct suspect suspect_between(const struct planner *planner, const uint32_t ends[2])
{
    return (struct suspect){.host = port_matrix_host_of(planner->matrix, ends[0]),
                            .ports = {ends[0], ends[1]},
                            .port_count = 2};
}

void planner_name_fabric(struct planner *planner)
{
    size_t count;
    const struct search_fault *faults = faults_of(planner, &count);
    for (size_t i = 0; i < count; i++) {
        struct suspect suspect = suspect_between(planner, faults[i].ports.ends);
        suspect.scope = faults[i].finding.scope;
        suspect.ways = faults[i].finding.ways;
        suspect.reason = faults[i].finding.reason;
        suspect.links = planner->fault_links[i].links;
        suspect.links_failed = planner->fault_links[i].failed;
        suspect.retests_failed = faults[i].retests_failed;
        suspect.cited = faults[i].cited;
        suspect.finding = &faults[i].finding;
        suspect.sides = planner->fault_links[i].sides;
        suspects_add(&planner->suspects, &suspect);
    }
    for (size_t i = 0; planner->stage > RETEST_GROUPS && i < planner->groups.count; i++) {
        const struct port_group *group = &planner->groups.items[i];
        struct suspect suspect = suspect_between(planner, group->example.ends);
        suspect.scope = SCOPE_GROUP;
        suspect.ways = group->ways;
        suspect.reason = group->reason;
        suspect.links = suspect.links_failed = group->links_failed;
        suspect.retests_failed = group->failures[0];
        suspect.cited = group->cited;
        suspect.sides = group->sides;
        if (group->standing == GROUP_CONFIRMED)
            suspects_add(&planner->suspects, &suspect);
    }
}
