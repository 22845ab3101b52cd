/* No two tests of a round share a port or an uplink. One that runs "alone" has its two leaves to
 * itself, so that it does even if its route is not what it seems. */
#include <stdlib.h>

#include "localize/search_internal.h"

/* Flows through an uplink that no flow has passed, and through one in doubt. */
#define MAX_RUNS_UNPASSED 4
#define MAX_RUNS_IN_DOUBT 6
#define MAX_CHOICES 64
#define SUSPECT_UPLINK_COST 12
/* A link at which traces stop is likelier dead than all that failed flows merely crossed. */
#define DEAD_END_COST (5 * SUSPECT_UPLINK_COST)
/* Of a leaf's doubtful links, so many must pass alone each way; fewer where its uplinks have. */
#define PASSES_ALONE 3
#define MAX_RUNS_ALONE 12
#define LABELS_TO_SPLIT 4

static bool has_room(const struct fabric_search *search, const struct round *round)
{
    return round->count < round->capacity &&
           (!search->spec.max_concurrent || round->count < search->spec.max_concurrent);
}

static bool can_start(const struct fabric_search *search, struct pair ports, bool alone)
{
    for (int end = 0; end < 2; end++) {
        const struct port_state *port = &search->ports[ports.ends[end]];
        const struct leaf_state *leaf = search_leaf_of(search, ports.ends[end]);
        if (port->taken_in == search->round_number || port->standing == PORT_BARRED ||
            (leaf->taken_in == search->round_number && (alone || leaf->reserved)) ||
            !search->spec.can_use(ports.ends[end], search->spec.arg))
            return false;
    }
    return true;
}

static struct leaf_state *network_of(const struct fabric_search *search, struct pair ports)
{
    const struct fabric_map *map = search->spec.map;
    return &search->leaves[fabric_map_network(map, map->ports[ports.ends[0]].leaf)];
}

static bool loads_uplinks(const struct fabric_search *search, struct pair ports)
{
    return !search->spec.judging->round_trip && fabric_map_crosses(search->spec.map, ports.ends);
}

static bool can_share_network(const struct fabric_search *search, struct pair ports,
                              enum network_use use)
{
    const struct leaf_state *network = network_of(search, ports);
    return !loads_uplinks(search, ports) || network->network_taken_in != search->round_number ||
           (use == network->network_use && use != NETWORK_RESERVED);
}

static enum network_use use_of(const struct pool_flow *flow)
{
    return flow->uplink_counts[0] && flow->uplink_counts[1] ? NETWORK_KNOWN_ROUTES
                                                            : NETWORK_RESERVED;
}

static bool fits(const struct fabric_search *search, const struct pool_flow *flow, bool alone)
{
    for (int back = 0; back < 2; back++)
        for (unsigned i = 0; i < flow->uplink_counts[back]; i++)
            if (search->uplinks[flow->uplinks[back][i]].taken_in == search->round_number)
                return false;
    return can_start(search, flow->ports, alone) &&
           can_share_network(search, flow->ports, use_of(flow));
}

static bool is_measured(const struct fabric_search *search, int back)
{
    return search->spec.judging->round_trip || search->spec.directions[back];
}

static void start(struct fabric_search *search, uint32_t index, bool alone, struct round *round)
{
    const struct pool_flow *flow = &search->pool.flows[index];
    for (int end = 0; end < 2; end++) {
        struct leaf_state *leaf = search_leaf_of(search, flow->ports.ends[end]);
        search->ports[flow->ports.ends[end]].taken_in = search->round_number;
        leaf->load = leaf->taken_in == search->round_number ? leaf->load + 1 : 1;
        leaf->taken_in = search->round_number;
        leaf->reserved = alone;
        for (unsigned i = 0; i < flow->uplink_counts[end]; i++) {
            struct uplink_state *uplink = &search->uplinks[flow->uplinks[end][i]];
            uplink->taken_in = search->round_number;
            uplink->runs += is_measured(search, end) && uplink->runs < UINT8_MAX;
        }
    }
    if (loads_uplinks(search, flow->ports)) {
        network_of(search, flow->ports)->network_taken_in = search->round_number;
        network_of(search, flow->ports)->network_use = use_of(flow);
    }
    search->flows[index].runs++;
    search->flows[index].due = false;
    search->flows[index].alone = alone;
    search->flows[index].reserved =
        !loads_uplinks(search, flow->ports) || use_of(flow) == NETWORK_RESERVED;
    round->trials[round->count++] = (struct link_trial){.ports = flow->ports,
                                                        .subject = PORT_MATRIX_NO_PORT,
                                                        .retest = true,
                                                        .second_try = true,
                                                        .flow_label = flow->label,
                                                        .flow = index + 1};
}

static void start_alone(struct fabric_search *search, uint32_t flow, struct round *round)
{
    if (has_room(search, round) && fits(search, &search->pool.flows[flow], true))
        start(search, flow, true, round);
}

/* For the last word on a slow flow, which does not then depend on any route being right. */
static void start_reserved(struct fabric_search *search, uint32_t flow, struct round *round)
{
    struct pair ports = search->pool.flows[flow].ports;
    size_t before = round->count;
    if (can_share_network(search, ports, NETWORK_RESERVED))
        start_alone(search, flow, round);
    if (round->count == before || !loads_uplinks(search, ports))
        return;
    network_of(search, ports)->network_use = NETWORK_RESERVED;
    search->flows[flow].reserved = true;
}

static bool stops_at(const struct fabric_search *search, uint32_t index, unsigned uplink)
{
    const struct fabric_route *route = &search->spec.map->routes[index];
    return route->answered == uplink + 1 && fabric_parts_ends_early(route);
}

/* A flow tells the most about an uplink when the rest of its way is known to work, and its ports
 * have not failed through that uplink already. */
static int worth_of(const struct fabric_search *search, uint32_t index, uint32_t subject)
{
    const struct pool_flow *flow = &search->pool.flows[index];
    int worth = -8 * search->flows[index].runs;
    for (int back = 0; back < 2; back++) {
        worth -= flow->uplink_counts[back] ? 0 : 2 * SUSPECT_UPLINK_COST;
        worth -= 6 * (search->ports[flow->ports.ends[back]].standing == PORT_DOUBTED);
        for (unsigned i = 0; i < flow->uplink_counts[back]; i++) {
            uint32_t other = flow->uplinks[back][i];
            const struct uplink_state *uplink = &search->uplinks[other];
            if (other == subject || uplink->passed > uplink->failed)
                continue;
            if (!uplink->passed && stops_at(search, flow->routes[back], i))
                worth -= DEAD_END_COST;
            else if (uplink->failed)
                worth -= uplink->passed ? 2 : SUSPECT_UPLINK_COST;
            else if (!search->uplinks[subject].runs)
                worth += !uplink->runs && is_measured(search, back);
        }
    }
    return worth;
}

/* Starts the best flow through it, if one is worth more than `best_worth`. */
static void try_uplink(struct fabric_search *search, uint32_t uplink, bool alone, int best_worth,
                       struct round *round)
{
    const struct flow_pool *pool = &search->pool;
    uint32_t best = FABRIC_NONE;
    uint32_t first = pool->starts[uplink];
    uint32_t count = pool->starts[uplink + 1] - first;
    uint64_t random = (uint64_t)uplink << 32 | search->round_number;
    uint32_t offset = (uint32_t)(number_random(&random) % count);
    for (uint32_t i = 0; i < count && i < MAX_CHOICES; i++) {
        uint32_t crossing = pool->crossings[first + (offset + i) % count];
        if (!is_measured(search, (int)(crossing % 2)) || search->flows[crossing / 2].runs ||
            !fits(search, &pool->flows[crossing / 2], alone))
            continue;
        int worth = worth_of(search, crossing / 2, uplink);
        if (worth > best_worth) {
            best = crossing / 2;
            best_worth = worth;
        }
    }
    if (best != FABRIC_NONE)
        start(search, best, alone, round);
}

static void begin_round(struct fabric_search *search, struct round *round)
{
    search->round_number++;
    round->count = 0;
}

void search_cover(struct fabric_search *search, struct round *round)
{
    begin_round(search, round);
    for (uint32_t i = 0; i < search->pool.uplinks.count && has_room(search, round); i++)
        if (!search->uplinks[i].runs && !search->uplinks[i].settled)
            try_uplink(search, i, false, INT32_MIN, round);
    for (const struct link_trial *trial = round->trials; trial < round->trials + round->count;
         trial++)
        search->flows[trial->flow - 1].alone =
            search_leaf_of(search, trial->ports.ends[0])->load == 1 &&
            search_leaf_of(search, trial->ports.ends[1])->load == 1;
}

/* A test over several labels that failed alone shows its uplink once each label is run by itself.
 */
static void split_labels(struct fabric_search *search, uint32_t index)
{
    struct pair ports = search->pool.flows[index].ports;
    struct flow_labels labels =
        flow_labels_of_pair(&search->spec.labels, search->spec.matrix, ports.ends);
    search->flows[index].split = true;
    if (!search->pool.uplinks.count || !flow_labels_are_routed(search->spec.matrix, ports.ends))
        return;
    uint32_t failed = search->flows[index].failed_labels;
    for (uint32_t i = 0, added = 0; i < labels.count && added < LABELS_TO_SPLIT; i++) {
        if (failed && !(failed >> i & 1))
            continue;
        added++;
        uint32_t flow = search_add_flow(search, ports, labels.first + i);
        if (flow != FABRIC_NONE)
            search->flows[flow].due = true;
    }
}

/* Tests within a leaf tell the switch from its uplinks. */
static void add_flows_within(struct fabric_search *search, uint32_t leaf)
{
    const struct fabric_map *map = search->spec.map;
    const struct port_matrix *matrix = search->spec.matrix;
    uint32_t before = FABRIC_NONE;
    search->leaves[leaf].tried_within = true;
    for (uint32_t port = 0, added = 0; port < map->port_count && added < 3; port++) {
        if (map->ports[port].leaf != leaf || !search->spec.can_use(port, search->spec.arg) ||
            (before != FABRIC_NONE &&
             port_matrix_rail_of(matrix, port) != port_matrix_rail_of(matrix, before)))
            continue;
        uint32_t flow = before == FABRIC_NONE
                            ? before
                            : search_add_flow(search, (struct pair){{before, port}}, 0);
        if (flow != FABRIC_NONE)
            search->flows[flow].due = true;
        added += before != FABRIC_NONE;
        before = port;
    }
}

/* Static routes may give an uplink to one port alone. A test within its leaf tells them apart. */
static void add_flow_with_mate(struct fabric_search *search, uint32_t port)
{
    const struct fabric_map *map = search->spec.map;
    const struct port_matrix *matrix = search->spec.matrix;
    search->tried_with_mate[port] = true;
    for (uint32_t step = 1; step < matrix->host_count; step++) {
        uint32_t mate = (port + step * matrix->rail_count) % map->port_count;
        if (map->ports[mate].leaf != map->ports[port].leaf ||
            search->ports[mate].standing != PORT_FREE ||
            !search->spec.can_use(mate, search->spec.arg))
            continue;
        uint32_t flow = search_add_flow(search, (struct pair){{port, mate}}, 0);
        if (flow != FABRIC_NONE)
            search->flows[flow].due = true;
        return;
    }
}

static void look_into(struct fabric_search *search, size_t index, struct round *round)
{
    const struct fabric_finding *finding = &search->findings[index];
    const struct finding_state *state = &search->finding_states[index];
    if (finding->scope == SCOPE_PORT && finding->ambiguous && state->own_failures > 0 &&
        !search->tried_with_mate[finding->port])
        add_flow_with_mate(search, finding->port);
    if (state->standing == FINDING_DROPPED)
        return;
    bool needs_quiet =
        judge_reason_is_rate(finding->reason) && state->failed_alone > 1 && !state->failed_reserved;
    if (state->standing == FINDING_OPEN &&
        (state->lacks_failures || search->flows[state->least_run].runs == 0))
        (needs_quiet ? start_reserved : start_alone)(search, state->least_run, round);
    for (const struct fabric_part *part = finding->parts;
         finding->ambiguous && state->failed_alone > 1 &&
         part < finding->parts + finding->part_count;
         part++)
        if (part->kind == PART_SWITCH && part->from < search->leaf_count &&
            !search->leaves[part->from].tried_within)
            add_flows_within(search, part->from);
}

static bool is_accounted_for(const struct fabric_search *search, const uint32_t ends[2])
{
    for (size_t i = 0; i < search->finding_count; i++)
        if (search->finding_states[i].standing == FINDING_CONFIRMED &&
            (!search->findings[i].ambiguous || search->findings[i].uplink_count > 0) &&
            fabric_finding_may_affect(search->spec.map, &search->findings[i], ends))
            return true;
    return false;
}

static void run_due_flows(struct fabric_search *search, struct round *round)
{
    for (uint32_t i = 0; i < search->flow_count; i++) {
        const struct flow_state *flow = &search->flows[i];
        const struct pool_flow *known = &search->pool.flows[i];
        if (flow->due && known->routes[0] != FABRIC_NONE) {
            start_alone(search, i, round);
        } else if (flow->failed_alone && !flow->split && !known->label &&
                   flow->finding != FABRIC_NONE && !search->findings[flow->finding].uplink_count &&
                   search->finding_states[flow->finding].standing == FINDING_OPEN) {
            split_labels(search, i);
        }
    }
}

/* Past its share of flows, it gets only those that can clear it. */
static void retry_uplinks(struct fabric_search *search, struct round *round)
{
    for (uint32_t i = 0; i < search->pool.uplinks.count && has_room(search, round); i++) {
        const struct uplink_state *uplink = &search->uplinks[i];
        if (uplink->settled || !uplink->runs || uplink->taken_in == search->round_number ||
            (uplink->in_doubt ? uplink->passed > uplink->failed : uplink->passed > 0))
            continue;
        if (uplink->runs < (uplink->in_doubt ? MAX_RUNS_IN_DOUBT : MAX_RUNS_UNPASSED))
            try_uplink(search, i, true, INT32_MIN, round);
        else if (uplink->in_doubt && uplink->sole_failures < 2)
            try_uplink(search, i, true, -SUSPECT_UPLINK_COST, round);
    }
}

static int compare_ratios(const void *left, const void *right)
{
    float a = (*(const struct link_samples *const *)left)->doubtful_ratio;
    float b = (*(const struct link_samples *const *)right)->doubtful_ratio;
    return (a > b) - (a < b);
}

static bool lacks_passes(const struct fabric_search *search, const uint32_t ends[2])
{
    bool lacks = false;
    for (enum way way = 0; way < 2; way++) {
        const struct leaf_state *leaf = search_leaf_of(search, ends[way]);
        bool covered = leaf->passed[way] > leaf->passed_alone[way];
        lacks |= (leaf->in_doubt[way] || leaf->passed_alone[way] < (covered ? 1 : PASSES_ALONE)) &&
                 leaf->runs_alone < MAX_RUNS_ALONE;
    }
    return lacks;
}

static void repeat_link(struct fabric_search *search, const struct link *links,
                        struct link_samples *samples, struct round *round)
{
    uint32_t doubtful = samples->doubtful;
    const struct link *link = &links[doubtful - 1];
    struct pair ports = link_trial_ports(link);
    bool crosses = fabric_map_crosses(search->spec.map, link->ends);
    if (!crosses || !lacks_passes(search, link->ends) || !can_start(search, ports, true) ||
        !can_share_network(search, ports, NETWORK_ANY_ROUTES) ||
        is_accounted_for(search, link->ends))
        return;
    uint32_t flow = search_add_flow(search, ports, 0);
    if (flow == FABRIC_NONE)
        return;
    start(search, flow, true, round);
    network_of(search, ports)->network_use = NETWORK_ANY_ROUTES;
    search->flows[flow].alone = search->flows[flow].reserved = !loads_uplinks(search, ports);
    search->flows[flow].repeats_link = true;
    for (enum way way = 0; way < 2; way++) {
        search_leaf_of(search, link->ends[way])->runs_alone++;
        if (search->samples[link->ends[way]][way].doubtful == doubtful)
            search->samples[link->ends[way]][way].doubtful = 0;
    }
}

/* The slowest first, since a bad uplink's links are slower than those that only shared one. */
static void repeat_doubtful_links(struct fabric_search *search, const struct link *links,
                                  struct round *round)
{
    uint32_t ports = search->spec.map->port_count;
    struct link_samples **doubtful = calloc(2 * (size_t)ports + 1, sizeof(struct link_samples *));
    size_t count = 0;
    search->out_of_memory |= !doubtful;
    if (!doubtful)
        return;
    for (uint32_t i = 0; i < 2 * ports; i++)
        if (search->samples[i / 2][i % 2].doubtful)
            doubtful[count++] = &search->samples[i / 2][i % 2];
    qsort(doubtful, count, sizeof(struct link_samples *), compare_ratios);
    for (size_t i = 0; i < count && has_room(search, round); i++)
        if (doubtful[i]->doubtful)
            repeat_link(search, links, doubtful[i], round);
    free(doubtful);
}

void search_retest(struct fabric_search *search, const struct link *links, struct round *round)
{
    begin_round(search, round);
    /* The two need the same leaves, so they take turns to be first. */
    bool uplinks_first = search->retest_rounds++ % 2 == 0;
    if (uplinks_first)
        retry_uplinks(search, round);
    for (size_t i = 0; i < search->finding_count; i++)
        look_into(search, i, round);
    if (!uplinks_first)
        retry_uplinks(search, round);
    run_due_flows(search, round);
    repeat_doubtful_links(search, links, round);
}
