#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "localize/search_internal.h"
#include "localize/statistics.h"
#include "result/rules.h"

#define FAILURES_TO_CONFIRM 3
#define MAX_PASSES_TO_CONFIRM 10
/* Figures within this share of the best ones are those of healthy flows. */
#define HEALTHY_SHARE 0.85
/* One flow may be slower than a test of several, but not by more than this. */
#define LEAST_UPLINK_SHARE (RULES_MIN_LINK_RATIO / 0.9)

bool search_admit_flows(struct fabric_search *search)
{
    if (search->flow_count == search->pool.count)
        return true;
    struct flow_state *flows = reallocarray(search->flows, search->pool.capacity, sizeof *flows);
    search->out_of_memory |= !flows;
    if (!flows)
        return false;
    search->flows = flows;
    while (search->flow_count < search->pool.count)
        flows[search->flow_count++] = (struct flow_state){.finding = FABRIC_NONE};
    return true;
}

uint32_t search_add_flow(struct fabric_search *search, struct pair ports, uint32_t label)
{
    uint32_t flow = flow_pool_add(&search->pool, ports, label);
    return search_admit_flows(search) ? flow : FABRIC_NONE;
}

static void count_up(uint8_t *count)
{
    *count += *count < UINT8_MAX;
}

/* Failures draw more tests, so most figures may be bad ones. */
static double usual_figure(float *figures, size_t count)
{
    if (count == 0)
        return 0;
    double least = HEALTHY_SHARE * statistics_at_rank(figures, count, count - 1 - count / 16);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (figures[i] >= least)
            figures[kept++] = figures[i];
    return statistics_median(figures, kept);
}

/* The figures of a rail's flows with known routes, or of those without. */
struct rail_figures {
    size_t count;
    struct pair common; /* the ports that are in them all, or PORT_MATRIX_NO_PORT */
};

static struct rail_figures list_figures(const struct fabric_search *search, uint32_t rail,
                                        bool known, float *figures)
{
    struct rail_figures listed = {0};
    for (const struct flow_result *result = search->results;
         result < search->results + search->result_count; result++) {
        const uint32_t *ends = result->measured.ends;
        if (result->sample || result->measured.figure <= 0 ||
            port_matrix_rail_of(search->spec.matrix, ends[0]) != rail ||
            (search->pool.flows[result->flow].uplink_counts[0] > 0) != known)
            continue;
        for (int end = 0; end < 2; end++)
            if (listed.count == 0)
                listed.common.ends[end] = ends[end];
            else if (listed.common.ends[end] != ends[0] && listed.common.ends[end] != ends[1])
                listed.common.ends[end] = PORT_MATRIX_NO_PORT;
        figures[listed.count++] = result->measured.figure;
    }
    return listed;
}

/* The pattern's reference may be too low, from shared uplinks, or too high for one queue pair. The
 * search's own flows can replace it where every uplink is tried, unless one port is in them all. */
static void find_references(struct fabric_search *search, float *figures)
{
    const struct port_matrix *matrix = search->spec.matrix;
    for (uint32_t rail = 0; rail < matrix->rail_count && !search->spec.judging->round_trip;
         rail++) {
        struct rail_figures listed = list_figures(search, rail, true, figures);
        bool own = listed.count > 0 && (listed.common.ends[0] == PORT_MATRIX_NO_PORT) ==
                                           (listed.common.ends[1] == PORT_MATRIX_NO_PORT);
        if (listed.count == 0)
            listed = list_figures(search, rail, false, figures);
        double pattern = search->spec.rail_pairs[rail * matrix->rail_count + rail].reference;
        search->references[rail] =
            fmax(usual_figure(figures, listed.count), pattern * (own ? LEAST_UPLINK_SHARE : 1));
    }
}

static void judge_result(const struct fabric_search *search, struct flow_result *result)
{
    const struct port_matrix *matrix = search->spec.matrix;
    const uint32_t *ends = result->measured.ends;
    struct rail_pair rail_pair =
        search->spec.rail_pairs[port_matrix_rail_pair(matrix, ends[0], ends[1])];
    uint32_t rail = port_matrix_rail_of(matrix, ends[0]);
    if (search->references[rail] > 0 && rail == port_matrix_rail_of(matrix, ends[1]))
        rail_pair.reference = search->pool.flows[result->flow].label
                                  ? search->references[rail]
                                  : fmax(search->references[rail], rail_pair.reference);
    rail_pair.one_flow = search->pool.flows[result->flow].label != 0;
    result->judged = result->measured;
    judge_against_fleet(search->spec.judging, matrix, &rail_pair, &result->judged);
}

/* A failure that noise or a crowded round may have caused is forgotten once the flow passes. */
static void count_result(struct fabric_search *search, const struct flow_result *result)
{
    const struct link *link = &result->judged;
    struct flow_state *flow = &search->flows[result->flow];
    bool back = link->ends[0] != search->pool.flows[result->flow].ports.ends[0];
    if (link->verdict == VERDICT_FAIL && link->culprits == 3) {
        flow->may_be_noise[back] =
            !flow->failed[back] &&
            (link->near_miss || (!result->alone && judge_reason_is_rate(link->reason)));
        flow->failed_reserved |= result->reserved;
        flow->reasons[back] = link->reason;
        count_up(&flow->failed[back]);
    } else if (link->verdict == VERDICT_PASS) {
        if (flow->may_be_noise[back] || (result->reserved && !flow->failed_reserved &&
                                         judge_reason_is_rate(flow->reasons[back])))
            flow->failed[back] = 0;
        count_up(&flow->passed[back]);
    }
    if (result->sample || link->verdict != VERDICT_PASS ||
        !fabric_map_crosses(search->spec.map, link->ends))
        return;
    for (enum way way = 0; way < 2; way++) {
        struct leaf_state *leaf = search_leaf_of(search, link->ends[way]);
        count_up(&leaf->passed[way]);
        if (flow->repeats_link)
            count_up(&leaf->passed_alone[way]);
    }
}

/* The links of one test follow each other. */
static void count_test_alone(struct fabric_search *search, const struct flow_result *result,
                             const struct flow_result *end)
{
    const struct flow_result *other = result + 1;
    bool paired = other < end && other->flow == result->flow && other->judged.reverse;
    if (!result->alone || (result->judged.reverse && search->spec.directions[0]))
        return;
    if (result->judged.verdict == VERDICT_FAIL || (paired && other->judged.verdict == VERDICT_FAIL))
        count_up(&search->flows[result->flow].failed_alone);
    else if (result->judged.verdict == VERDICT_PASS)
        count_up(&search->flows[result->flow].passed_alone);
}

static bool was_slow_in_a_crowd(const struct fabric_search *search,
                                const struct flow_result *result)
{
    return search->flows[result->flow].repeats_link && !result->reserved &&
           result->judged.verdict == VERDICT_FAIL && judge_reason_is_rate(result->judged.reason);
}

/* Repeats whose routes are not known may meet above their leaves. Once some have shown how slow
 * that makes a healthy flow, one that is no slower needs no round of its own. */
static void excuse_crowded(struct fabric_search *search)
{
    struct flow_result *end = search->results + search->result_count;
    float slowest[PORT_MATRIX_MAX_RAILS] = {0};
    unsigned cleared[PORT_MATRIX_MAX_RAILS] = {0};
    for (size_t i = search->result_count; i-- > 0;) {
        const struct flow_result *result = &search->results[i];
        struct flow_state *flow = &search->flows[result->flow];
        const struct link *link = &result->judged;
        uint32_t rail = port_matrix_rail_of(search->spec.matrix, link->ends[0]);
        flow->passed_reserved[link->reverse] |= result->reserved && link->verdict == VERDICT_PASS;
        if (flow->passed_reserved[link->reverse] && was_slow_in_a_crowd(search, result) &&
            (cleared[rail]++ == 0 || link->figure < slowest[rail]))
            slowest[rail] = link->figure;
    }
    for (struct flow_result *result = search->results; result < end; result++) {
        uint32_t rail = port_matrix_rail_of(search->spec.matrix, result->judged.ends[0]);
        if (cleared[rail] < FAILURES_TO_CONFIRM || !was_slow_in_a_crowd(search, result) ||
            result->judged.figure < HEALTHY_SHARE * slowest[rail])
            continue;
        result->judged.verdict = VERDICT_PASS;
        result->judged.reason = REASON_UPLINKS_SHARED;
    }
}

static void count_results(struct fabric_search *search)
{
    const struct flow_result *end = search->results + search->result_count;
    for (struct flow_state *flow = search->flows; flow < search->flows + search->flow_count; flow++)
        *flow = (struct flow_state){
            flow->failed_labels, flow->runs,         flow->alone, flow->reserved,
            flow->due,           flow->repeats_link, flow->split, .finding = FABRIC_NONE};
    for (struct leaf_state *leaf = search->leaves; leaf < search->leaves + search->leaf_count;
         leaf++)
        *leaf =
            (struct leaf_state){.runs_alone = leaf->runs_alone, .tried_within = leaf->tried_within};
    for (struct flow_result *result = search->results; result < end; result++)
        if (!result->sample)
            judge_result(search, result);
    excuse_crowded(search);
    for (const struct flow_result *result = search->results; result < end; result++)
        count_result(search, result);
    for (const struct flow_result *result = search->results; result < end; result++)
        count_test_alone(search, result, end);
}

static bool is_bad(const struct flow_state *flow, int back)
{
    return flow_is_bad(
        &(struct flow_evidence){.passed = flow->passed[back], .failed = flow->failed[back]});
}

/* Acknowledgements take the way back, so a fault there can spoil both directions. Returns how many
 * it filled, at most two. */
static size_t list_evidence(const struct fabric_search *search, uint32_t index,
                            struct flow_evidence *evidence)
{
    const struct pool_flow *flow = &search->pool.flows[index];
    const struct flow_state *state = &search->flows[index];
    size_t count = 0;
    for (int back = 0; back < 2; back++) {
        if (!state->passed[back] && !state->failed[back])
            continue;
        bool back_works = state->passed[!back] && !is_bad(state, !back);
        bool round_trip = search->spec.judging->round_trip || (is_bad(state, back) && !back_works);
        evidence[count++] = (struct flow_evidence){
            .ends = {flow->ports.ends[back], flow->ports.ends[!back]},
            .routes = {flow->routes[back], round_trip ? flow->routes[!back] : FABRIC_NONE},
            .passed = state->passed[back],
            .failed = state->failed[back],
            .reason = state->reasons[back],
        };
        if (is_bad(state, 0) && is_bad(state, 1))
            break;
    }
    return count;
}

static void find_faults(struct fabric_search *search, struct flow_evidence *evidence,
                        uint32_t *owners)
{
    size_t count = 0;
    for (uint32_t flow = 0; flow < search->flow_count; flow++)
        for (size_t added = list_evidence(search, flow, evidence + count); added > 0; added--)
            owners[count++] = flow;
    search->finding_count =
        fabric_blame(search->spec.map, evidence, count, search->findings, SEARCH_MAX_FINDINGS);
    for (size_t i = 0; i < count; i++)
        if (evidence[i].finding != FABRIC_NONE)
            search->flows[owners[i]].finding = evidence[i].finding;
}

static bool are_same_ports(struct pair a, struct pair b)
{
    return (a.ends[0] == b.ends[0] && a.ends[1] == b.ends[1]) ||
           (a.ends[0] == b.ends[1] && a.ends[1] == b.ends[0]);
}

/* A flow with a hidden route that was only put down to a finding says nothing about it. */
static bool tests_finding(const struct fabric_search *search, uint32_t flow)
{
    const struct fabric_finding *finding = &search->findings[search->flows[flow].finding];
    const struct pool_flow *known = &search->pool.flows[flow];
    const struct fabric_part *part = finding->parts;
    bool needs_route = fabric_part_is_link(part) ||
                       (part->kind == PART_SWITCH &&
                        search->spec.map->switches[part->from].source == TOPOLOGY_TRACE);
    return !needs_route || known->uplink_counts[0] || known->uplink_counts[1];
}

static void count_support(struct fabric_search *search, uint32_t index)
{
    const struct flow_state *flow = &search->flows[index];
    struct finding_state *state = &search->finding_states[flow->finding];
    state->failed_alone += flow->failed_alone;
    state->passed_alone += flow->passed_alone;
    state->own_failures += flow->runs > 0;
    state->failed_reserved |= flow->failed_reserved;
    if (state->least_run == FABRIC_NONE || flow->runs < search->flows[state->least_run].runs)
        state->least_run = index;
    if (flow->runs > 0 && state->first_run == FABRIC_NONE)
        state->first_run = index;
    else if (flow->runs > 0)
        state->several_pairs |= !are_same_ports(search->pool.flows[index].ports,
                                                search->pool.flows[state->first_run].ports);
}

/* Then a fault of the host looks the same. */
static bool is_leaf_of_one_host(const struct fabric_search *search, const struct fabric_part *part)
{
    const struct fabric_map *map = search->spec.map;
    uint32_t host = FABRIC_NONE;
    if (part->kind != PART_SWITCH || !map->switches[part->from].port_count)
        return false;
    for (uint32_t port = 0; port < map->port_count; port++) {
        if (map->ports[port].leaf != part->from)
            continue;
        if (host != FABRIC_NONE && host != port_matrix_host_of(search->spec.matrix, port))
            return false;
        host = port_matrix_host_of(search->spec.matrix, port);
    }
    return true;
}

static bool has_link(const struct fabric_finding *finding)
{
    for (uint32_t i = 0; i < finding->part_count; i++)
        if (fabric_part_is_link(&finding->parts[i]))
            return true;
    return false;
}

/* The one port of a leaf is needed to tell it from the leaf's uplinks. */
static void doubt_ports(struct fabric_search *search, const struct fabric_finding *finding,
                        const struct finding_state *state)
{
    const struct fabric_map *map = search->spec.map;
    for (const struct fabric_part *part = finding->parts;
         part < finding->parts + finding->part_count && part->kind == PART_PORT; part++) {
        bool has_mate = map->switches[map->ports[part->from].leaf].port_count > 1;
        bool barred = !has_link(finding) &&
                      (has_mate ? finding->failed > 1 : state->own_failures >= FAILURES_TO_CONFIRM);
        if (search->ports[part->from].standing != PORT_BARRED)
            search->ports[part->from].standing = barred ? PORT_BARRED : PORT_DOUBTED;
    }
}

/* A lossy link lets more tests pass than any other fault. What fails only between two ports, while
 * others pass through the same parts, is no fault of those parts. */
static void weigh_finding(struct fabric_search *search, const struct fabric_finding *finding,
                          struct finding_state *state)
{
    bool lossy = finding->reason == REASON_LOSS || finding->reason == FAULT_TIMEOUT;
    bool general = state->several_pairs || finding->flows == finding->failed ||
                   search->spec.matrix->host_count == 2;
    bool of_host = false;
    for (uint32_t i = 0; i < finding->part_count && !has_link(finding); i++)
        of_host |= is_leaf_of_one_host(search, &finding->parts[i]);
    state->lacks_failures =
        state->failed_alone < FAILURES_TO_CONFIRM + state->passed_alone / (lossy ? 2 : 1) ||
        (judge_reason_is_rate(finding->reason) && !state->failed_reserved);
    if (finding->scope == SCOPE_PORT)
        doubt_ports(search, finding, state);
    bool refuted = state->passed_alone >= 2 + 2 * state->failed_alone ||
                   (state->passed_alone >= MAX_PASSES_TO_CONFIRM &&
                    state->passed_alone >= state->failed_alone) ||
                   (finding->failed < 2 && state->own_failures == 0);
    bool own = finding->scope != SCOPE_PORT && !of_host && state->least_run != FABRIC_NONE;
    if (own && !state->lacks_failures && general)
        state->standing = FINDING_CONFIRMED;
    else if (!own || refuted)
        state->standing = FINDING_DROPPED;
}

static void doubt_leaves(struct fabric_search *search, const struct fabric_finding *finding)
{
    for (const struct fabric_part *part = finding->parts;
         part < finding->parts + finding->part_count; part++)
        for (enum way way = 0; way < 2 && part->kind == PART_UPLINKS; way++)
            search->leaves[part->from].in_doubt[way] |= part->ways >> way & 1;
}

static void weigh_findings(struct fabric_search *search)
{
    memset(search->ports, 0, search->spec.map->port_count * sizeof *search->ports);
    for (size_t i = 0; i < search->finding_count; i++)
        search->finding_states[i] =
            (struct finding_state){.first_run = FABRIC_NONE, .least_run = FABRIC_NONE};
    for (uint32_t flow = 0; flow < search->flow_count; flow++)
        if (search->flows[flow].finding != FABRIC_NONE && tests_finding(search, flow))
            count_support(search, flow);
    for (size_t i = 0; i < search->finding_count; i++) {
        weigh_finding(search, &search->findings[i], &search->finding_states[i]);
        enum finding_standing standing = search->finding_states[i].standing;
        if (standing == FINDING_OPEN ||
            (standing == FINDING_CONFIRMED && search->findings[i].ambiguous))
            doubt_leaves(search, &search->findings[i]);
    }
}

/* The parts of a dead switch are its addresses. */
static bool can_be_narrowed(const struct fabric_finding *finding)
{
    return finding->ambiguous &&
           !(finding->scope == SCOPE_SWITCH && reason_is_blocked(finding->reason));
}

static void count_on_uplinks(struct fabric_search *search, uint32_t index)
{
    const struct pool_flow *flow = &search->pool.flows[index];
    const struct flow_state *state = &search->flows[index];
    enum finding_standing standing = state->finding == FABRIC_NONE
                                         ? FINDING_DROPPED
                                         : search->finding_states[state->finding].standing;
    bool open = standing == FINDING_OPEN || (standing == FINDING_CONFIRMED &&
                                             can_be_narrowed(&search->findings[state->finding]));
    bool round_trip = search->spec.judging->round_trip;
    for (int back = 0; back < 2; back++) {
        int measured = round_trip && !state->passed[back] && !state->failed[back] ? !back : back;
        bool bad = is_bad(state, measured);
        for (unsigned i = 0; i < flow->uplink_counts[back]; i++) {
            struct uplink_state *uplink = &search->uplinks[flow->uplinks[back][i]];
            if (state->runs > 0 && (round_trip || search->spec.directions[back]))
                count_up(&uplink->runs);
            if (bad || state->passed[measured])
                count_up(bad ? &uplink->failed : &uplink->passed);
            uplink->in_doubt |= bad && open;
        }
    }
}

static void count_sole_failure(struct fabric_search *search, uint32_t index)
{
    const struct pool_flow *flow = &search->pool.flows[index];
    uint32_t sole = FABRIC_NONE;
    for (int back = 0; back < 2; back++)
        for (unsigned i = 0; i < flow->uplink_counts[back]; i++) {
            if (search->uplinks[flow->uplinks[back][i]].passed)
                continue;
            if (sole != FABRIC_NONE)
                return;
            sole = flow->uplinks[back][i];
        }
    if (sole != FABRIC_NONE)
        count_up(&search->uplinks[sole].sole_failures);
}

/* A link to a silent router is none of a finding's parts once that router has been named. The way
 * back from a dead link is another uplink, and needs flows of its own. */
static bool is_part_of(const struct fabric_finding *finding, const struct fabric_part *uplink)
{
    for (const struct fabric_part *part = finding->parts;
         part < finding->parts + finding->part_count; part++)
        if ((part->kind != PART_FABRIC && fabric_part_contains(part, uplink)) ||
            (uplink->to == FABRIC_NONE && fabric_part_is_link(part) &&
             ((part->from == uplink->from && part->ways & WAYS_SEND) ||
              (part->to == uplink->from && part->ways & WAYS_RECEIVE))))
            return true;
    return false;
}

/* A dead switch has more addresses and neighbours than a finding has room for. */
static void mark_uplinks_in(struct fabric_search *search, const struct fabric_finding *finding)
{
    bool full = finding->part_count == FINDING_MAX_PARTS && finding->scope == SCOPE_SWITCH;
    const struct fabric_map *map = search->spec.map;
    for (uint32_t i = 0; i < search->pool.uplinks.count; i++) {
        const struct fabric_part *part = &search->pool.uplinks.items[i];
        struct uplink_state *uplink = &search->uplinks[i];
        if (uplink->passed || !(is_part_of(finding, part) ||
                                (full && uplink->failed &&
                                 (part->to == FABRIC_NONE || !map->switches[part->to].forwards))))
            continue;
        uplink->in_fault = true;
        uplink->settled |= !can_be_narrowed(finding);
    }
}

void search_review(struct fabric_search *search)
{
    free(search->uplinks);
    search->uplinks = calloc(search->pool.uplinks.count + 1, sizeof *search->uplinks);
    float *figures = calloc(search->result_count + 1, sizeof *figures);
    struct flow_evidence *evidence = calloc(search->result_count + 2, sizeof *evidence);
    uint32_t *owners = calloc(search->result_count + 2, sizeof *owners);
    search->out_of_memory |= !search->uplinks || !figures || !evidence || !owners;
    search->finding_count = 0;
    if (!search->out_of_memory && search_admit_flows(search)) {
        find_references(search, figures);
        count_results(search);
        find_faults(search, evidence, owners);
        weigh_findings(search);
        for (uint32_t flow = 0; flow < search->flow_count; flow++)
            count_on_uplinks(search, flow);
        for (uint32_t flow = 0; flow < search->flow_count; flow++)
            if (search->flows[flow].finding != FABRIC_NONE)
                count_sole_failure(search, flow);
        for (size_t i = 0; i < search->finding_count; i++)
            if (search->finding_states[i].standing == FINDING_CONFIRMED)
                mark_uplinks_in(search, &search->findings[i]);
    }
    free(figures);
    free(evidence);
    free(owners);
}
