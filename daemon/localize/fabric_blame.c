/* A part's score is the logarithm of how much likelier the results are if it is at fault than if
 * they are noise. The part with the best score is taken, its failed flows are set aside, and so on.
 */
#include "localize/fabric_blame.h"

#include <math.h>
#include <stdlib.h>

#include "localize/fabric_fold.h"
#include "localize/judge.h"

/* A test fails 85% of the time through a bad part and 2% of the time otherwise. */
#define FAILURE_WEIGHT 3.75F
#define PASS_WEIGHT 1.88F
#define MAX_WEIGHT (3 * FAILURE_WEIGHT)
/* What it takes to assume one more fault, and the lead over which a rival is dropped. */
#define FAULT_COST 4
#define RIVAL_MARGIN 2
#define PORT_MARGIN 1 /* since a tie goes to the port */
/* A bad port or switch spoils most of its flows. A link may be several cables, with one bad. */
#define LEAST_SPOILED_SHARE 0.75F
#define MAX_SMALLER_PARTS 16
#define MAX_FINDINGS 1024

/* Of the failed flows that cross a part. */
struct tally {
    uint32_t count;
    float weight;
    float score;
};

struct candidate {
    struct tally open; /* the flows that no finding accounts for yet */
    struct tally some; /* those of them that are being looked at */
    uint32_t passes;
    uint32_t last_flow; /* plus one */
    uint32_t first_crossing;
    uint32_t crossing_count;
    bool stops_traces;
    bool rejected; /* smaller parts account better for its flows */
};

struct bad_flow {
    struct flow_evidence *evidence;
    uint32_t first_part;
    uint32_t part_count;
    float weight;
    bool known;
    bool open;
    bool looked_at;
};

struct blame {
    const struct fabric_map *map;
    struct part_set parts; /* those that a failed flow crosses */
    struct candidate *candidates;
    struct bad_flow *bad;
    uint32_t bad_count;
    uint32_t *parts_of_flows;
    size_t crossing_count;
    size_t crossing_capacity;
    uint32_t *flows_of_parts;
    uint32_t *touched; /* the parts whose `some` is in use */
    uint32_t touched_count;
    struct fabric_finding *findings;
    size_t finding_count;
    size_t finding_capacity;
};

static bool list_parts(struct blame *blame, struct flow_evidence *flow)
{
    struct fabric_part parts[FLOW_MAX_PARTS];
    struct bad_flow *bad = &blame->bad[blame->bad_count++];
    *bad = (struct bad_flow){
        flow, (uint32_t)blame->crossing_count,
        .weight = fminf(FAILURE_WEIGHT * (float)flow->failed - PASS_WEIGHT * (float)flow->passed,
                        MAX_WEIGHT)};
    size_t count = fabric_parts_of_flow(blame->map, flow, parts, &bad->known);
    for (size_t i = 0; i < count; i++) {
        uint32_t number = part_set_add(&blame->parts, &parts[i]);
        uint32_t *all = link_grow(blame->parts_of_flows, blame->crossing_count,
                                  &blame->crossing_capacity, sizeof *all);
        if (all)
            blame->parts_of_flows = all;
        if (!all || number == FABRIC_NONE)
            return false;
        size_t at = bad->first_part;
        while (at < blame->crossing_count && all[at] != number)
            at++;
        if (at == blame->crossing_count)
            all[blame->crossing_count++] = number;
    }
    bad->part_count = (uint32_t)blame->crossing_count - bad->first_part;
    return true;
}

static void count_pass(struct blame *blame, const struct flow_evidence *flow, uint32_t index)
{
    struct fabric_part parts[FLOW_MAX_PARTS];
    bool known;
    size_t count = fabric_parts_of_flow(blame->map, flow, parts, &known);
    for (size_t i = 0; i < count; i++) {
        uint32_t number = part_set_find(&blame->parts, &parts[i]);
        if (number == FABRIC_NONE || blame->candidates[number].last_flow == index + 1)
            continue;
        blame->candidates[number].last_flow = index + 1;
        blame->candidates[number].passes++;
    }
}

static void index_flows(struct blame *blame)
{
    for (size_t i = 0; i < blame->crossing_count; i++)
        blame->candidates[blame->parts_of_flows[i]].crossing_count++;
    for (uint32_t part = 0, first = 0; part < blame->parts.count; part++) {
        blame->candidates[part].first_crossing = first;
        first += blame->candidates[part].crossing_count;
        blame->candidates[part].crossing_count = 0;
    }
    for (uint32_t flow = 0; flow < blame->bad_count; flow++) {
        bool located = fabric_parts_is_located(blame->map, blame->bad[flow].evidence);
        for (uint32_t i = 0; i < blame->bad[flow].part_count; i++) {
            struct candidate *candidate =
                &blame->candidates[blame->parts_of_flows[blame->bad[flow].first_part + i]];
            blame->flows_of_parts[candidate->first_crossing + candidate->crossing_count++] = flow;
            candidate->stops_traces |= located;
        }
    }
}

static bool take_in(struct blame *blame, struct flow_evidence *flows, size_t count)
{
    blame->bad = calloc(count + 1, sizeof *blame->bad);
    for (size_t i = 0; blame->bad && i < count; i++)
        if (flow_is_bad(&flows[i]) && !list_parts(blame, &flows[i]))
            return false;
    blame->candidates = calloc(blame->parts.count + 1, sizeof *blame->candidates);
    blame->touched = calloc(blame->parts.count + 1, sizeof *blame->touched);
    blame->flows_of_parts = calloc(blame->crossing_count + 1, sizeof *blame->flows_of_parts);
    if (!blame->bad || !blame->candidates || !blame->touched || !blame->flows_of_parts)
        return false;
    for (uint32_t i = 0; blame->bad_count > 0 && i < count; i++)
        if (!flow_is_bad(&flows[i]) && flows[i].passed > 0)
            count_pass(blame, &flows[i], i);
    if (blame->parts_of_flows)
        index_flows(blame);
    return true;
}

static float score_of(const struct blame *blame, uint32_t part, struct tally *tally)
{
    if (!isnan(tally->score))
        return tally->score;
    unsigned kind = blame->parts.items[part].kind;
    float failed = (float)tally->count;
    float passed = (float)blame->candidates[part].passes;
    float share = failed / (failed + passed);
    if (kind == PART_PORT || kind == PART_SWITCH)
        share = fmaxf(share, LEAST_SPOILED_SHARE);
    return tally->score =
               tally->weight + failed * logf(share) + (passed > 0 ? passed * logf(1 - share) : 0);
}

static void count_flow(struct tally *tally, const struct bad_flow *flow, bool in)
{
    tally->count += in ? 1 : -1U;
    tally->weight += in ? flow->weight : -flow->weight;
    tally->score = NAN;
}

static void set_open(struct blame *blame, struct bad_flow *flow, bool open)
{
    flow->open = open;
    for (uint32_t i = 0; i < flow->part_count; i++)
        count_flow(&blame->candidates[blame->parts_of_flows[flow->first_part + i]].open, flow,
                   open);
}

static void set_looked_at(struct blame *blame, struct bad_flow *flow, bool looked_at)
{
    flow->looked_at = looked_at;
    for (uint32_t i = 0; i < flow->part_count; i++) {
        uint32_t part = blame->parts_of_flows[flow->first_part + i];
        if (looked_at && blame->candidates[part].some.count == 0)
            blame->touched[blame->touched_count++] = part;
        count_flow(&blame->candidates[part].some, flow, looked_at);
    }
}

static struct bad_flow *flow_of_part(const struct blame *blame, uint32_t part, uint32_t i)
{
    return &blame->bad[blame->flows_of_parts[blame->candidates[part].first_crossing + i]];
}

/* Tallies the part's open flows in `some`, or takes them out again. */
static void look_at(struct blame *blame, uint32_t part, bool looked_at)
{
    if (looked_at)
        blame->touched_count = 0;
    for (uint32_t i = 0; i < blame->candidates[part].crossing_count; i++) {
        struct bad_flow *flow = flow_of_part(blame, part, i);
        if (flow->open && flow->looked_at != looked_at)
            set_looked_at(blame, flow, looked_at);
    }
}

/* The one port of a leaf carries all the flows of its uplinks. */
static bool may_replace(const struct fabric_part *piece, const struct fabric_part *whole)
{
    return whole->kind == PART_PORT ? fabric_part_is_link(piece) : piece->kind < whole->kind;
}

/* No port accounts for traces that stop at a link which nothing passes, so that link is no further
 * fault. Otherwise a port could seem likelier than the two directions of one dead cable. */
static float cost_of_piece(const struct blame *blame, uint32_t piece, uint32_t whole)
{
    const struct candidate *candidate = &blame->candidates[piece];
    return blame->parts.items[whole].kind == PART_PORT && candidate->stops_traces &&
                   !candidate->passes
               ? 0
               : FAULT_COST;
}

/* Whether a few smaller parts account better for its failed flows, as two bad links do beside their
 * switch when its other links work. */
static bool splits(struct blame *blame, uint32_t part)
{
    float whole = score_of(blame, part, &blame->candidates[part].open) - FAULT_COST;
    float pieces = 0;
    look_at(blame, part, true);
    for (int taken = 0; taken < MAX_SMALLER_PARTS && pieces <= whole; taken++) {
        uint32_t best = FABRIC_NONE;
        float best_gain = 0;
        for (uint32_t i = 0; i < blame->touched_count; i++) {
            uint32_t other = blame->touched[i];
            struct tally *tally = &blame->candidates[other].some;
            if (tally->count == 0 ||
                !may_replace(&blame->parts.items[other], &blame->parts.items[part]))
                continue;
            float gain = score_of(blame, other, tally) - cost_of_piece(blame, other, part);
            if (gain > best_gain) {
                best = other;
                best_gain = gain;
            }
        }
        if (best == FABRIC_NONE)
            break;
        pieces += best_gain;
        look_at(blame, best, false);
    }
    look_at(blame, part, false);
    return pieces > fmaxf(whole, 0) + 0.01F;
}

static uint32_t choose_part(struct blame *blame)
{
    for (;;) {
        uint32_t best = FABRIC_NONE;
        float best_score = -INFINITY;
        for (uint32_t part = 0; part < blame->parts.count; part++) {
            struct candidate *candidate = &blame->candidates[part];
            if (candidate->open.count > 0 && !candidate->rejected &&
                score_of(blame, part, &candidate->open) > best_score) {
                best = part;
                best_score = candidate->open.score;
            }
        }
        if (best == FABRIC_NONE || !splits(blame, best))
            return best;
        blame->candidates[best].rejected = true;
    }
}

/* The parts that all of its failed flows cross too, and hardly more that passed. */
static void add_rivals(struct blame *blame, uint32_t part, struct fabric_finding *finding)
{
    const struct tally *own = &blame->candidates[part].open;
    look_at(blame, part, true);
    for (uint32_t i = 0; i < blame->touched_count; i++) {
        uint32_t other = blame->touched[i];
        struct tally *tally = &blame->candidates[other].some;
        float margin = blame->parts.items[other].kind == PART_PORT ? PORT_MARGIN : RIVAL_MARGIN;
        if (other == part ||
            (tally->count == own->count && score_of(blame, other, tally) > own->score - margin))
            fabric_finding_add_part(finding, &blame->parts.items[other]);
    }
    look_at(blame, part, false);
}

static bool add_finding(struct blame *blame, uint32_t part)
{
    const struct candidate *candidate = &blame->candidates[part];
    struct fabric_finding *findings = link_grow(blame->findings, blame->finding_count,
                                                &blame->finding_capacity, sizeof *findings);
    if (!findings)
        return false;
    blame->findings = findings;
    struct fabric_finding *finding = &findings[blame->finding_count];
    *finding = (struct fabric_finding){.flows = candidate->open.count + candidate->passes,
                                       .failed = candidate->open.count};
    add_rivals(blame, part, finding);
    uint32_t reasons[REASON_COUNT] = {0};
    for (uint32_t i = 0; i < candidate->crossing_count; i++) {
        struct bad_flow *flow = flow_of_part(blame, part, i);
        if (!flow->open)
            continue;
        set_open(blame, flow, false);
        finding->failures += flow->evidence->failed;
        flow->evidence->finding = (uint32_t)blame->finding_count;
        if (++reasons[flow->evidence->reason] > reasons[finding->reason])
            finding->reason = flow->evidence->reason;
    }
    fabric_finding_describe(blame->map, finding);
    blame->finding_count++;
    return true;
}

static bool is_accounted_for(const struct blame *blame, struct flow_evidence *flow)
{
    for (uint32_t i = 0; i < blame->finding_count && flow->finding == FABRIC_NONE; i++)
        if (blame->findings[i].failures > 1 &&
            (!reason_is_blocked(blame->findings[i].reason) ||
             !judge_reason_is_rate(flow->reason)) &&
            fabric_finding_may_affect(blame->map, &blame->findings[i], flow->ends))
            flow->finding = i;
    return flow->finding != FABRIC_NONE;
}

static bool fold(struct blame *blame)
{
    uint32_t places[MAX_FINDINGS];
    uint32_t count = 0;
    if (!fabric_fold(blame->map, blame->findings, blame->finding_count, places))
        return false;
    for (uint32_t i = 0; i < blame->finding_count; i++) {
        if (places[i] != i) {
            places[i] = places[places[i]];
            continue;
        }
        places[i] = count;
        blame->findings[count++] = blame->findings[i];
    }
    blame->finding_count = count;
    for (struct bad_flow *flow = blame->bad; flow < blame->bad + blame->bad_count; flow++)
        if (flow->evidence->finding != FABRIC_NONE)
            flow->evidence->finding = places[flow->evidence->finding];
    return true;
}

static bool explain_open_flows(struct blame *blame)
{
    for (uint32_t part = 0; part < blame->parts.count; part++)
        blame->candidates[part].rejected = false;
    for (uint32_t part;
         blame->finding_count < MAX_FINDINGS && (part = choose_part(blame)) != FABRIC_NONE;)
        if (!add_finding(blame, part))
            return false;
    return true;
}

/* Flows with known routes come first. The others then matter only where no finding is near, unless
 * that rests on a single failure. Blocked flows are seldom the same fault's as the rest. */
static bool find(struct blame *blame)
{
    for (int known = 1; known >= 0; known--) {
        size_t before = blame->finding_count;
        for (int blocked = 1; blocked >= 0; blocked--) {
            for (struct bad_flow *flow = blame->bad; flow < blame->bad + blame->bad_count; flow++)
                if (flow->known == known && reason_is_blocked(flow->evidence->reason) == blocked &&
                    (known || !is_accounted_for(blame, flow->evidence)))
                    set_open(blame, flow, true);
            if (!explain_open_flows(blame))
                return false;
        }
        if (blame->finding_count > before && !fold(blame))
            return false;
    }
    return true;
}

size_t fabric_blame(const struct fabric_map *map, struct flow_evidence *flows, size_t flow_count,
                    struct fabric_finding *findings, size_t capacity)
{
    struct blame blame = {.map = map};
    for (size_t i = 0; i < flow_count; i++)
        flows[i].finding = FABRIC_NONE;
    bool found = take_in(&blame, flows, flow_count) && find(&blame);
    size_t count = 0;
    for (; found && count < blame.finding_count && count < capacity; count++)
        findings[count] = blame.findings[count];
    for (size_t i = 0; i < flow_count; i++)
        if (flows[i].finding >= count)
            flows[i].finding = FABRIC_NONE;
    part_set_free(&blame.parts);
    free(blame.candidates);
    free(blame.bad);
    free(blame.parts_of_flows);
    free(blame.flows_of_parts);
    free(blame.touched);
    free(blame.findings);
    return count;
}
