#include <stdlib.h>

#include "localize/search_internal.h"

/* Bounds a sweep of a few hosts on a fabric with many spines. */
#define MAX_COVERING_ROUNDS 128
/* Of each leaf, so many ports' passed links stand for the rest. */
#define PORTS_TO_SAMPLE 2

struct fabric_search *fabric_search_new(const struct search_spec *spec)
{
    struct fabric_search *search = calloc(1, sizeof *search);
    if (!search)
        return NULL;
    search->spec = *spec;
    search->pool =
        (struct flow_pool){spec->map, spec->matrix, spec->labels, spec->can_use, .arg = spec->arg};
    search->samples = calloc(spec->map->port_count + 1, sizeof *search->samples);
    search->ports = calloc(spec->map->port_count + 1, sizeof *search->ports);
    search->has_failed = calloc(spec->map->port_count + 1, sizeof *search->has_failed);
    search->tried_with_mate = calloc(spec->map->port_count + 1, sizeof *search->tried_with_mate);
    if (search->samples && search->ports && search->has_failed && search->tried_with_mate)
        return search;
    fabric_search_free(search);
    return NULL;
}

void fabric_search_free(struct fabric_search *search)
{
    if (!search)
        return;
    flow_pool_free(&search->pool);
    free(search->samples);
    free(search->flows);
    free(search->results);
    free(search->uplinks);
    free(search->leaves);
    free(search->ports);
    free(search->faults);
    free(search->has_failed);
    free(search->tried_with_mate);
    free(search);
}

bool fabric_search_out_of_memory(const struct fabric_search *search)
{
    return search->out_of_memory || search->pool.out_of_memory;
}

/* A host that answers late may bring a new leaf. */
static void review(struct fabric_search *search)
{
    uint32_t count = search->spec.map->switch_count;
    struct leaf_state *leaves = reallocarray(search->leaves, count + 1, sizeof *leaves);
    search->out_of_memory |= !leaves;
    if (leaves)
        search->leaves = leaves;
    while (leaves && search->leaf_count < count)
        leaves[search->leaf_count++] = (struct leaf_state){0};
    search_review(search);
}

/* True when `traces` is to be filled in. */
static bool learn_routes(struct fabric_search *search, struct trace_list *traces)
{
    struct flow_pool *pool = &search->pool;
    if (traces->count > 0)
        flow_pool_take(pool, traces);
    while (!search->mapped && flow_pool_draw(pool)) {
        if (flow_pool_ask(pool, traces))
            return true;
        flow_pool_take(pool, traces);
    }
    search->mapped = true;
    return false;
}

static uint32_t covering_limit(const struct fabric_search *search)
{
    return search->crossing_failed
               ? MAX_COVERING_ROUNDS
               : (uint32_t)number_min(search->spec.covering_rounds, MAX_COVERING_ROUNDS);
}

bool fabric_search_map(struct fabric_search *search, struct trace_list *traces, struct round *round,
                       struct uplink_coverage *coverage)
{
    if (learn_routes(search, traces))
        return true;
    review(search);
    *coverage = (struct uplink_coverage){.known = search->pool.uplinks.count};
    if (fabric_search_out_of_memory(search))
        return false;
    for (; coverage->rounds < covering_limit(search); coverage->rounds++) {
        search_cover(search, round);
        if (round->count == 0)
            break;
        coverage->tests += (uint32_t)round->count;
    }
    for (uint32_t i = 0; i < coverage->known; i++)
        coverage->covered += search->uplinks[i].runs > 0;
    for (size_t i = 0; i < search->flow_count; i++)
        search->flows[i] = (struct flow_state){0};
    search->round_number = 0;
    round->count = 0;
    return false;
}

static bool may_be_the_fabric(const struct link *link)
{
    return link->culprits == 3 && link->reason != FAULT_DATA_CORRUPT &&
           link->reason != REASON_LINK_FLAP && link->reason != REASON_STARVED &&
           link->reason != FAULT_NO_COMMON_NETWORK;
}

bool fabric_search_add_link(struct fabric_search *search, const struct link *link, uint32_t index)
{
    const struct fabric_map *map = search->spec.map;
    const uint32_t *ends = link->ends;
    bool failed = link->verdict == VERDICT_FAIL;
    if (link->verdict == VERDICT_INCONCLUSIVE || ends[0] == ends[1] ||
        map->ports[ends[0]].leaf == FABRIC_NONE || map->ports[ends[1]].leaf == FABRIC_NONE ||
        (failed && !may_be_the_fabric(link)))
        return false;
    double reference =
        search->spec.rail_pairs[port_matrix_rail_pair(search->spec.matrix, ends[0], ends[1])]
            .reference;
    link_samples_add(search->samples, search->spec.judging, link, index,
                     failed && link->figure > 0 && reference > 0
                         ? judge_ratio(search->spec.judging, link->figure, reference)
                         : 0);
    search->crossing_failed |= failed && fabric_map_crosses(map, ends);
    return failed;
}

static void add_result(struct fabric_search *search, struct flow_result result)
{
    struct flow_result *results =
        link_grow(search->results, search->result_count, &search->result_capacity, sizeof result);
    search->out_of_memory |= !results;
    if (!results)
        return;
    search->results = results;
    results[search->result_count++] = result;
}

static int compare_indexes(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

/* Where many ports have failed, the passes of all of them would outweigh the few retests. */
static size_t list_samples(struct fabric_search *search, uint32_t *indexes)
{
    size_t count = 0;
    for (uint32_t port = 0; port < search->spec.map->port_count; port++) {
        if (search->spec.map->ports[port].leaf == FABRIC_NONE)
            continue;
        const struct link_samples *own = search->samples[port];
        bool has_failed = false;
        for (int i = 0; i < 2 * SAMPLES_FAILED; i++)
            if (own[i % 2].failed[i / 2]) {
                indexes[count++] = own[i % 2].failed[i / 2] - 1;
                has_failed = true;
            }
        int passes = has_failed || search_leaf_of(search, port)->sound_ports++ < PORTS_TO_SAMPLE
                         ? SAMPLES_PASSED
                         : 1;
        for (int i = 0; i < 2 * passes; i++)
            if (own[i % 2].passed[i / 2])
                indexes[count++] = own[i % 2].passed[i / 2] - 1;
    }
    qsort(indexes, count, sizeof *indexes, compare_indexes);
    return count;
}

/* The two links of a test follow each other, and make one flow. */
static void add_sample(struct fabric_search *search, const struct link *links, uint32_t index)
{
    const struct flow_result *last =
        search->result_count ? &search->results[search->result_count - 1] : NULL;
    struct link link = links[index];
    struct pair ports = link_trial_ports(&link);
    if (last && last->index == index)
        return;
    bool same_test = last && last->index + 1 == index && link.reverse &&
                     last->measured.ends[0] == link.ends[1] &&
                     last->measured.ends[1] == link.ends[0];
    uint32_t flow = same_test ? last->flow : search_add_flow(search, ports, 0);
    judge_against_fleet(search->spec.judging, search->spec.matrix,
                        &search->spec.rail_pairs[port_matrix_rail_pair(search->spec.matrix,
                                                                       link.ends[0], link.ends[1])],
                        &link);
    if (flow != FABRIC_NONE)
        add_result(search, (struct flow_result){flow, index, link, link, .sample = true});
}

static void connect_rails(struct fabric_search *search)
{
    struct fabric_map *map = search->spec.map;
    uint32_t rails = search->spec.matrix->rail_count;
    for (uint32_t rail = 0; rail < rails; rail++)
        for (uint32_t port = rail, first = FABRIC_NONE; port < map->port_count; port += rails) {
            if (map->ports[port].leaf == FABRIC_NONE ||
                !search->spec.can_use(port, search->spec.arg))
                continue;
            first = first == FABRIC_NONE ? map->ports[port].leaf : first;
            fabric_map_connect(map, first, map->ports[port].leaf);
        }
}

static void add_samples(struct fabric_search *search, const struct link *links,
                        struct trace_list *traces)
{
    size_t most = 2 * (size_t)search->spec.map->port_count * (SAMPLES_PASSED + SAMPLES_FAILED);
    uint32_t *indexes = calloc(most + 1, sizeof *indexes);
    connect_rails(search);
    review(search);
    search->sampled = true;
    search->out_of_memory |= !indexes;
    size_t count = search->out_of_memory ? 0 : list_samples(search, indexes);
    for (size_t i = 0; i < count; i++)
        add_sample(search, links, indexes[i]);
    free(indexes);
    flow_pool_take(&search->pool, traces);
}

static bool has_due_flow(const struct fabric_search *search, size_t first)
{
    for (size_t i = first; i < search->flow_count; i++)
        if (search->flows[i].due)
            return true;
    return false;
}

enum search_step fabric_search_next(struct fabric_search *search, const struct link *links,
                                    bool may_retest, struct trace_list *traces, struct round *round)
{
    round->count = 0;
    if (covering_limit(search) > 0 && learn_routes(search, traces))
        return SEARCH_TRACE;
    if (traces->count > 0)
        flow_pool_take(&search->pool, traces);
    if (!search->sampled)
        add_samples(search, links, traces);
    if (flow_pool_ask(&search->pool, traces))
        return SEARCH_TRACE;
    review(search);
    if (fabric_search_out_of_memory(search))
        return SEARCH_DONE;
    if (search->covering_rounds < covering_limit(search))
        search_cover(search, round);
    if (round->count > 0) {
        search->covering_rounds++;
        return SEARCH_COVER;
    }
    size_t flows = search->flow_count;
    if (may_retest)
        search_retest(search, links, round);
    if (round->count > 0)
        return SEARCH_RETEST;
    return has_due_flow(search, flows) && flow_pool_ask(&search->pool, traces) ? SEARCH_TRACE
                                                                               : SEARCH_DONE;
}

void fabric_search_record(struct fabric_search *search, const struct link_trial *trial,
                          const struct link *link, uint32_t index, uint64_t failed_labels)
{
    uint32_t flow = trial->flow - 1;
    search->flows[flow].failed_labels |= (uint32_t)failed_labels;
    add_result(search,
               (struct flow_result){flow, index, *link, *link, .alone = search->flows[flow].alone,
                                    .reserved = search->flows[flow].reserved});
}

static void cite(struct fabric_search *search, const struct flow_result *result)
{
    const struct flow_state *flow = &search->flows[result->flow];
    if (result->sample || result->judged.verdict != VERDICT_FAIL)
        return;
    search->has_failed[result->judged.ends[0]] = search->has_failed[result->judged.ends[1]] = true;
    if (flow->finding == FABRIC_NONE ||
        result->judged.reason != search->findings[flow->finding].reason)
        return;
    struct citations *cited = &search->finding_states[flow->finding].cited;
    if (cited->count == 0)
        search->finding_states[flow->finding].first_cited =
            (struct pair){{result->judged.ends[0], result->judged.ends[1]}};
    if (cited->count < EVIDENCE_MAX_CITED)
        cited->links[cited->count++] = result->index;
}

void fabric_search_conclude(struct fabric_search *search,
                            void (*judged)(const struct link *link, uint32_t index, void *arg),
                            void *arg)
{
    review(search);
    search->faults = calloc(search->finding_count + 1, sizeof *search->faults);
    search->out_of_memory |= !search->faults;
    if (search->out_of_memory)
        return;
    for (const struct flow_result *result = search->results;
         result < search->results + search->result_count; result++) {
        cite(search, result);
        if (!result->sample)
            judged(&result->judged, result->index, arg);
    }
    for (size_t i = 0; i < search->finding_count; i++) {
        const struct finding_state *state = &search->finding_states[i];
        if (state->standing != FINDING_CONFIRMED)
            continue;
        struct pair ports = state->cited.count > 0 ? state->first_cited
                                                   : search->pool.flows[state->least_run].ports;
        search->faults[search->fault_count++] =
            (struct search_fault){search->findings[i], ports, state->failed_alone, state->cited};
    }
}

const struct search_fault *fabric_search_faults(const struct fabric_search *search, size_t *count)
{
    *count = search->fault_count;
    return search->faults;
}

size_t fabric_search_unconfirmed(const struct fabric_search *search)
{
    size_t count = 0;
    for (size_t i = 0; i < search->finding_count; i++)
        count += search->finding_states[i].standing == FINDING_OPEN &&
                 search->finding_states[i].own_failures > 0;
    return count;
}

void fabric_search_coverage(const struct fabric_search *search, struct uplink_coverage *coverage)
{
    coverage->known = search->pool.uplinks.count;
    coverage->covered = 0;
    for (uint32_t i = 0; !search->out_of_memory && i < coverage->known; i++)
        coverage->covered += search->uplinks[i].passed || search->uplinks[i].in_fault;
}

double fabric_search_reference(const struct fabric_search *search, uint32_t rail)
{
    return search->references[rail];
}

bool fabric_search_leaves_work(const struct fabric_search *search, const uint32_t ends[2])
{
    return !search->out_of_memory && search_leaf_of(search, ends[0])->passed[WAY_SEND] &&
           search_leaf_of(search, ends[1])->passed[WAY_RECEIVE];
}

bool fabric_search_failed_again(const struct fabric_search *search, const uint32_t ends[2])
{
    for (size_t i = search->result_count;
         search->has_failed[ends[0]] && search->has_failed[ends[1]] && i-- > 0;) {
        const struct flow_result *result = &search->results[i];
        if (!result->sample && result->judged.ends[0] == ends[0] &&
            result->judged.ends[1] == ends[1] && result->judged.verdict != VERDICT_INCONCLUSIVE)
            return result->judged.verdict == VERDICT_FAIL;
    }
    return false;
}
