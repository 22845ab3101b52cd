#include "localize/mesh_blame.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "localize/fabric_blame.h"

#define MOST_PAIRS 256
#define MOST_FINDINGS 16
#define SLOTS 64
/* A flow has passed if it arrived within these slots. */
#define RECENT_SLOTS 0x1f
/* Until the lossy flows have been hit so often on average, many that cross the fault are clean. */
#define LEAST_MEAN_HITS 3.5
#define LEAST_SPARED_HITS 3
#define LEAST_HITS 7
/* Counts reach the windows this much later than they reach the flows. */
#define EXCUSE_AHEAD_S 4
#define YOUNG_LINK_NS (120 * NS_PER_S)

/* What one port sends to another. */
struct pair_flows {
    const struct link_flows *flows;
    uint32_t ends[2];
    struct mesh_link *link; /* if one of the two is this port, which is the map's first */
    bool has_passed;
};

struct flow_source {
    struct pair_flows *pair;
    size_t place;
};

struct inquiry {
    struct mesh_evidence *port;
    enum loss_kind kind;
    int64_t now_ns;
    struct pair_flows pairs[MOST_PAIRS];
    size_t pair_count;
    size_t record_count;
    uint64_t keys[MOST_PAIRS + 1];
    const struct place *places[MOST_PAIRS + 1];
    uint32_t port_count;
    double hit_rates[SLOTS]; /* among the lossy flows */

    struct fabric_map *map;
    struct flow_evidence *evidence;
    struct flow_source *sources; /* one for each of those */
    size_t count;
    struct fabric_finding findings[MOST_FINDINGS];
};

/* Gathering the flows. */

static bool has_failed_flow(const struct mesh_evidence *port, enum loss_kind kind, int64_t now_ns)
{
    FOR_EACH_MESH_LINK (link, port)
        for (enum way way = 0; link->live && way < 2; way++) {
            const struct link_flows *flows = mesh_link_flows(port, link, way, now_ns);
            for (size_t i = 0; flows && flows->place && i < flows->record_count; i++)
                if (link_flows_has_failed(flows, i, kind))
                    return true;
        }
    return false;
}

static uint32_t number_port(struct inquiry *inquiry, uint64_t key, const struct place *place)
{
    uint32_t number = 0;
    while (number < inquiry->port_count && inquiry->keys[number] != key)
        number++;
    if (number == inquiry->port_count) {
        inquiry->keys[number] = key;
        inquiry->places[inquiry->port_count++] = place;
    }
    return number;
}

static void add_pair(struct inquiry *inquiry, uint32_t from, const struct link_flows *flows,
                     struct mesh_link *link)
{
    if (!flows->place || inquiry->pair_count == MOST_PAIRS)
        return;
    uint32_t to = number_port(inquiry, flows->to, flows->place);
    inquiry->pairs[inquiry->pair_count++] =
        (struct pair_flows){flows, {from, to}, .link = from == 0 || to == 0 ? link : NULL};
    inquiry->record_count += flows->record_count;
}

static void list_pairs(struct inquiry *inquiry)
{
    struct mesh_evidence *port = inquiry->port;
    number_port(inquiry, port->key, &port->place);
    FOR_EACH_MESH_LINK (link, port)
        if (link->live)
            add_pair(inquiry, 0, &link->sent, link);
    for (size_t i = 0, own = inquiry->pair_count; i < own; i++) {
        struct mesh_link *link = inquiry->pairs[i].link;
        bool is_fresh = mesh_link_flows(port, link, WAY_RECEIVE, inquiry->now_ns);
        for (size_t told = 0; is_fresh && told < link->told_count; told++)
            add_pair(inquiry, inquiry->pairs[i].ends[1], &link->told[told], link);
    }
}

/* False until the lossy flows have lost enough for a clean one to tell. */
static bool measure_hit_rates(struct inquiry *inquiry)
{
    double tried[SLOTS] = {0};
    double hits = 0;
    double lossy = 0;
    for (size_t pair = 0; pair < inquiry->pair_count; pair++) {
        const struct link_flows *flows = inquiry->pairs[pair].flows;
        for (size_t i = 0; i < flows->record_count; i++) {
            if (!link_flows_has_failed(flows, i, LOSS_SCATTERED))
                continue;
            lossy++;
            hits += __builtin_popcountll(flows->records[i].hit[LOSS_SCATTERED]);
            for (int slot = 0; slot < SLOTS; slot++) {
                tried[slot] += (double)(flows->records[i].tried >> slot & 1);
                inquiry->hit_rates[slot] +=
                    (double)(flows->records[i].hit[LOSS_SCATTERED] >> slot & 1);
            }
        }
    }
    for (int slot = 0; slot < SLOTS; slot++)
        inquiry->hit_rates[slot] /= fmax(tried[slot], 1);
    return hits >= LEAST_MEAN_HITS * lossy;
}

static bool has_passed(const struct inquiry *inquiry, const struct link_flows *flows, size_t place)
{
    const struct flow_record *record = &flows->records[place];
    uint64_t arrived = record->tried & ~record->hit[LOSS_OF_BURSTS];
    if (inquiry->kind == LOSS_OF_BURSTS)
        return !flows->blocked && (record->tried & -record->tried & arrived & RECENT_SLOTS);
    double spared = 0;
    for (int slot = 0; slot < SLOTS; slot++)
        spared += arrived >> slot & 1 ? inquiry->hit_rates[slot] : 0;
    return !record->hit[LOSS_SCATTERED] && spared >= LEAST_SPARED_HITS;
}

static unsigned reason_of(const struct inquiry *inquiry, const struct link_flows *flows,
                          size_t place)
{
    if (inquiry->kind == LOSS_SCATTERED)
        return REASON_LOSS;
    if (flows->blocked)
        return flows->blocked == FAULT_PATH_MTU ? FAULT_PATH_MTU : FAULT_RDMA_PATH_BLOCKED;
    return flows->records[place].keeps_small ? FAULT_PATH_MTU : FAULT_RDMA_PATH_BLOCKED;
}

/* Only a trace from after the failure shows where a flow stops. A router that rations its answers
 * may have given one only to another flow that goes the same way. */
static uint8_t how_far_it_gets(const struct link_flows *flows, const struct flow_route *route)
{
    uint8_t answered = route->answered;
    for (const struct flow_route *other = flows->routes;
         answered && other < flows->routes + flows->route_count; other++)
        if (other->answered > answered && other->answered <= TOPOLOGY_MAX_HOPS &&
            memcmp(other->hops, route->hops, other->answered * sizeof *route->hops) == 0)
            answered = other->answered;
    return answered ? answered : route->count;
}

/* Those of flows that tell nothing are added too, since they join a switch's addresses. */
static uint32_t add_route(struct inquiry *inquiry, const struct pair_flows *pair, size_t place,
                          bool failed)
{
    const struct link_flows *flows = pair->flows;
    const struct flow_route *known = place < flows->route_count ? &flows->routes[place] : NULL;
    struct trace trace = known ? flow_route_trace(known) : (struct trace){0};
    uint32_t index =
        fabric_map_add_route(inquiry->map, pair->ends[0], pair->ends[1], known ? &trace : NULL);
    struct fabric_route *route = index == FABRIC_NONE ? NULL : &inquiry->map->routes[index];
    if (failed && known && route && route->traced)
        route->answered = (uint8_t)number_min(how_far_it_gets(flows, known), route->count);
    return index;
}

static void add_flows(struct inquiry *inquiry, struct pair_flows *pair)
{
    for (size_t place = 0; place < pair->flows->record_count; place++) {
        bool failed = link_flows_has_failed(pair->flows, place, inquiry->kind);
        bool passed = !failed && has_passed(inquiry, pair->flows, place);
        uint32_t route = add_route(inquiry, pair, place, failed);
        pair->has_passed |= passed;
        inquiry->sources[inquiry->count] = (struct flow_source){pair, place};
        inquiry->evidence[inquiry->count] = (struct flow_evidence){
            {pair->ends[0], pair->ends[1]},
            {route, FABRIC_NONE},
            .passed = passed,
            .failed = failed ? 2 : 0,
            .reason = (uint8_t)(failed ? reason_of(inquiry, pair->flows, place) : REASON_NONE)};
        inquiry->count += failed || passed;
    }
}

/* NULL unless it was traced through routers. */
static struct fabric_route *route_of(const struct inquiry *inquiry, size_t flow)
{
    uint32_t index = inquiry->evidence[flow].routes[0];
    return index != FABRIC_NONE && inquiry->map->routes[index].traced ? &inquiry->map->routes[index]
                                                                      : NULL;
}

static bool is_passed_through(const struct inquiry *inquiry, const struct fabric_route *stopped)
{
    struct fabric_part link = fabric_parts_link_into(inquiry->map, stopped, stopped->answered);
    for (size_t i = 0; i < inquiry->count; i++) {
        const struct fabric_route *route =
            inquiry->evidence[i].passed ? route_of(inquiry, i) : NULL;
        if (!route || fabric_parts_known_links(route) < stopped->answered)
            continue;
        struct fabric_part crossed = fabric_parts_link_into(inquiry->map, route, stopped->answered);
        if (memcmp(&crossed, &link, sizeof link) == 0)
            return true;
    }
    return false;
}

/* Whether nothing leaves the leaf at that end of the route, or enters it, by any of several ways.
 */
static bool is_cut_off(const struct inquiry *inquiry, const struct fabric_route *stopped,
                       enum way end)
{
    uint32_t leaf = stopped->hops[end == WAY_SEND ? 0 : stopped->count - 1];
    uint32_t first_way = FABRIC_NONE;
    bool has_several = false;
    for (size_t i = 0; i < inquiry->count; i++) {
        const struct flow_evidence *flow = &inquiry->evidence[i];
        const struct fabric_route *route = route_of(inquiry, i);
        if (inquiry->map->ports[flow->ends[end]].leaf != leaf ||
            !fabric_map_crosses(inquiry->map, flow->ends))
            continue;
        if (flow->passed)
            return false;
        uint32_t way =
            route ? fabric_map_hop(inquiry->map, route, end == WAY_SEND ? 1 : route->count - 2U)
                  : FABRIC_NONE;
        has_several |= way != FABRIC_NONE && first_way != FABRIC_NONE && way != first_way;
        first_way = way == FABRIC_NONE ? first_way : way;
    }
    return has_several;
}

/* The map doubts where a trace stops by how far the others got, but those may be from before the
 * fault. Where the link is known, the flows that cross it now tell. A leaf that is cut off is one
 * fault, and not one for each link at which traces stop. */
static void doubt_stops(struct inquiry *inquiry)
{
    for (size_t i = 0; i < inquiry->count; i++) {
        struct fabric_route *route = inquiry->evidence[i].failed ? route_of(inquiry, i) : NULL;
        if (!route || !route->answered || route->answered >= route->count)
            continue;
        if (is_cut_off(inquiry, route, WAY_SEND) || is_cut_off(inquiry, route, WAY_RECEIVE))
            route->may_go_on = true;
        else if (fabric_parts_known_links(route) + 1 == route->count)
            route->may_go_on = is_passed_through(inquiry, route);
    }
}

/* A trace from before the fault does not show that a switch still forwards. */
static void find_forwarding(struct inquiry *inquiry)
{
    struct fabric_map *map = inquiry->map;
    for (uint32_t i = 0; i < map->switch_count; i++)
        map->switches[i].forwards = false;
    for (size_t i = 0; i < inquiry->count; i++) {
        const struct fabric_route *route = route_of(inquiry, i);
        if (!route || (inquiry->evidence[i].failed && route->answered == route->count))
            continue;
        unsigned reached = inquiry->evidence[i].passed ? route->count : route->answered;
        for (unsigned hop = 0; hop + 1 < reached; hop++)
            if (route->hops[hop] != FABRIC_NONE)
                map->switches[fabric_map_hop(map, route, hop)].forwards = true;
    }
}

static bool make_map(struct inquiry *inquiry, const struct topology *topology)
{
    struct place *places = calloc(inquiry->port_count, sizeof *places);
    for (uint32_t port = 0; places && port < inquiry->port_count; port++)
        places[port] = mesh_place_here(inquiry->places[port], topology);
    inquiry->evidence = calloc(inquiry->record_count + 1, sizeof *inquiry->evidence);
    inquiry->sources = calloc(inquiry->record_count + 1, sizeof *inquiry->sources);
    inquiry->map = fabric_map_new(topology, inquiry->port_count);
    bool ok = places && inquiry->evidence && inquiry->sources && inquiry->map &&
              place_reconcile(places, inquiry->port_count);
    for (uint32_t port = 0; ok && port < inquiry->port_count; port++)
        fabric_map_place(inquiry->map, port, &places[port]);
    free(places);
    for (size_t i = 0; ok && i < inquiry->pair_count; i++)
        add_flows(inquiry, &inquiry->pairs[i]);
    if (ok) {
        fabric_map_join_addresses(inquiry->map);
        doubt_stops(inquiry);
        find_forwarding(inquiry);
    }
    return ok && !inquiry->map->out_of_memory;
}

/* Weighing the findings. */

/* Of the failed flows that a finding accounts for. */
struct support {
    const struct pair_flows *first;
    const struct pair_flows *own; /* the oldest link's */
    bool share_port[2];           /* all have that end of the first */
    bool has_spared_sibling;
    int hits;
    double probes;
    double lost;
};

/* Whether other flows between the same two ports do well. */
static bool spares_sibling(const struct inquiry *inquiry, const struct pair_flows *pair)
{
    return inquiry->kind == LOSS_OF_BURSTS
               ? pair->has_passed
               : link_flows_spread(&pair->flows, 1, LOSS_SCATTERED) == SPREAD_UNEVEN;
}

static struct support support_of(const struct inquiry *inquiry, uint32_t finding)
{
    struct support support = {.share_port = {true, true}};
    for (size_t i = 0; i < inquiry->count; i++) {
        const struct pair_flows *pair = inquiry->sources[i].pair;
        const struct flow_record *record = &pair->flows->records[inquiry->sources[i].place];
        if (inquiry->evidence[i].finding != finding)
            continue;
        support.first = support.first ? support.first : pair;
        for (int end = 0; end < 2; end++)
            support.share_port[end] &= pair->ends[0] == support.first->ends[end] ||
                                       pair->ends[1] == support.first->ends[end];
        if (pair->link && (!support.own || pair->link->begun_ns < support.own->link->begun_ns))
            support.own = pair;
        support.has_spared_sibling = support.has_spared_sibling || spares_sibling(inquiry, pair);
        support.hits += __builtin_popcountll(record->hit[LOSS_SCATTERED]);
        support.probes += record->probes;
        support.lost += fmin(record->lost, record->probes);
    }
    return support;
}

/* A pair whose flows all fail is a path. A port whose flows fail here and there, on links that
 * others get through, may have a bond with a bad member. A leaf that fails few of its flows may be
 * a gateway that spans many switches. */
static bool is_enough(const struct inquiry *inquiry, const struct fabric_finding *finding,
                      const struct support *support)
{
    bool one_pair = support->share_port[0] && support->share_port[1];
    bool one_port = support->share_port[0] || support->share_port[1];
    if (!support->own || finding->scope == SCOPE_PORT ||
        (inquiry->kind == LOSS_SCATTERED && support->hits < LEAST_HITS))
        return false;
    if (((one_port && finding->uplink_count) || finding->scope == SCOPE_SWITCH) &&
        3 * finding->failed < finding->flows)
        return false;
    return !one_pair || support->has_spared_sibling || inquiry->port->cut_off_ns;
}

/* A tie goes to a port, but these were seen to carry other flows, or to reach their leaf. */
static void drop_ports(const struct fabric_map *map, struct fabric_finding *finding)
{
    uint32_t ports = 0;
    while (ports < finding->part_count && finding->parts[ports].kind == PART_PORT)
        ports++;
    if (ports == 0 || ports == finding->part_count)
        return;
    finding->part_count -= ports;
    memmove(finding->parts, finding->parts + ports, finding->part_count * sizeof *finding->parts);
    fabric_finding_describe(map, finding);
}

static enum way way_of(const struct pair_flows *pair)
{
    return pair->ends[0] == 0 ? WAY_SEND : WAY_RECEIVE;
}

/* Links that have ended, or have only begun, have no flows to tell whether they cross it. */
static void excuse_links(const struct inquiry *inquiry, uint32_t finding)
{
    int64_t until_s = inquiry->now_ns / NS_PER_S + EXCUSE_AHEAD_S;
    bool ways[2] = {0};
    for (size_t i = 0; i < inquiry->count; i++) {
        const struct pair_flows *pair = inquiry->sources[i].pair;
        if (inquiry->evidence[i].finding != finding || !pair->link)
            continue;
        pair->link->excused_s[way_of(pair)][inquiry->kind] = until_s;
        ways[way_of(pair)] = true;
        /* No echo gets through to tell which flows fail the other way. */
        if (pair->flows->blocked)
            pair->link->excused_s[!way_of(pair)][LOSS_OF_BURSTS] = until_s;
    }
    FOR_EACH_MESH_LINK (link, inquiry->port)
        for (enum way way = 0; way < 2; way++)
            if (ways[way] && (!link->live || (inquiry->kind == LOSS_SCATTERED &&
                                              mesh_link_crosses(inquiry->port, link) &&
                                              inquiry->now_ns - link->begun_ns < YOUNG_LINK_NS)))
                link->excused_s[way][inquiry->kind] = until_s;
}

static size_t take_findings(struct inquiry *inquiry, struct mesh_finding *kept)
{
    const struct fabric_map *map = inquiry->map;
    size_t count =
        fabric_blame(map, inquiry->evidence, inquiry->count, inquiry->findings, MOST_FINDINGS);
    size_t kept_count = 0;
    for (uint32_t i = 0; i < count && kept_count < MESH_MAX_FINDINGS; i++) {
        struct fabric_finding *finding = &inquiry->findings[i];
        struct support support = support_of(inquiry, i);
        if (inquiry->kind == LOSS_OF_BURSTS)
            drop_ports(map, finding);
        if (!is_enough(inquiry, finding, &support))
            continue;
        struct mesh_finding *out = &kept[kept_count++];
        *out = (struct mesh_finding){
            finding->scope,
            finding->reason,
            finding->ways,
            finding->flows,
            finding->failed,
            .loss_ratio =
                inquiry->kind == LOSS_SCATTERED ? support.lost / fmax(support.probes, 1) : NAN,
            .peer = support.own->link->sent.to,
            .way = way_of(support.own),
            .names = fabric_finding_names(map, finding),
            .marks = fault_marks_of(map, finding, i, inquiry->evidence, inquiry->count)};
        fabric_finding_tell(map, finding, out->subject, sizeof out->subject);
        excuse_links(inquiry, i);
    }
    return kept_count;
}

size_t mesh_blame(struct mesh_evidence *port, const struct topology *topology, enum loss_kind kind,
                  struct mesh_finding findings[MESH_MAX_FINDINGS], int64_t now_ns)
{
    struct inquiry *inquiry = port->place.id[0] && has_failed_flow(port, kind, now_ns)
                                  ? calloc(1, sizeof *inquiry)
                                  : NULL;
    size_t count = 0;
    if (!inquiry)
        return 0;
    inquiry->port = port;
    inquiry->kind = kind;
    inquiry->now_ns = now_ns;
    list_pairs(inquiry);
    if ((kind == LOSS_OF_BURSTS || measure_hit_rates(inquiry)) && make_map(inquiry, topology))
        count = take_findings(inquiry, findings);
    fabric_map_free(inquiry->map);
    free(inquiry->evidence);
    free(inquiry->sources);
    free(inquiry);
    return count;
}
