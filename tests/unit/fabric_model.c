#include "fabric_model.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/text.h"
#include "path/topology_read.h"
#include "result/rules.h"
#include "sweep/port_facts.h"

/* Switches and cables are numbered rail by rail, and within a rail from the lowest tier up. */

static uint32_t leaf_count(const struct clos *clos)
{
    return (clos->model.host_count + clos->hosts_per_leaf - 1) / clos->hosts_per_leaf;
}

static uint32_t spine_count(const struct clos *clos)
{
    return (leaf_count(clos) + clos->leaves_per_pod - 1) / clos->leaves_per_pod * clos->spines;
}

static uint32_t switches_in_rail(const struct clos *clos)
{
    return leaf_count(clos) + spine_count(clos) + clos->spines * clos->cores;
}

static uint32_t cables_in_rail(const struct clos *clos)
{
    return (uint32_t)number_max(leaf_count(clos) * clos->spines + spine_count(clos) * clos->cores,
                                1);
}

uint32_t clos_tier_of(const struct clos *clos, uint32_t index)
{
    index %= switches_in_rail(clos);
    return (index >= leaf_count(clos)) + (index >= leaf_count(clos) + spine_count(clos));
}

/* The lower end, or the upper. */
static uint32_t end_of_cable(const struct clos *clos, uint32_t cable, bool upper)
{
    uint32_t first = cable / cables_in_rail(clos) * switches_in_rail(clos);
    uint32_t leaves = leaf_count(clos);
    cable %= cables_in_rail(clos);
    if (cable < leaves * clos->spines) {
        uint32_t leaf = cable / clos->spines;
        return first +
               (upper ? leaves + leaf / clos->leaves_per_pod * clos->spines + cable % clos->spines
                      : leaf);
    }
    cable -= leaves * clos->spines;
    uint32_t spine = cable / clos->cores;
    return first + leaves +
           (upper ? spine_count(clos) + spine % clos->spines * clos->cores + cable % clos->cores
                  : spine);
}

uint32_t clos_leaf_of(const struct clos *clos, uint32_t port)
{
    for (const struct clos_fault *fault = clos->faults; fault < clos->faults + clos->fault_count;
         fault++)
        if (fault->scope == SCOPE_CABLING && (port == fault->ports[0] || port == fault->ports[1])) {
            port = fault->ports[port == fault->ports[0]];
            break;
        }
    uint32_t rails = clos->model.rail_count;
    return port % rails * switches_in_rail(clos) + port / rails / clos->hosts_per_leaf;
}

static void pass(struct clos_route *route, uint32_t index, uint32_t cable)
{
    route->cables[route->count] = cable;
    route->switches[route->count++] = index;
}

/* `choice` picks among the equal paths. */
static struct clos_route route_between(const struct clos *clos, uint32_t from, uint32_t to,
                                       uint64_t choice)
{
    struct clos_route route = {0};
    uint32_t rail = from / switches_in_rail(clos);
    uint32_t leaves[] = {from % switches_in_rail(clos), to % switches_in_rail(clos)};
    uint32_t first = rail * cables_in_rail(clos);
    uint32_t spine = (uint32_t)(choice % clos->spines);
    if (rail != to / switches_in_rail(clos))
        return route;
    pass(&route, from, 0);
    if (from == to)
        return route;
    uint32_t up = first + leaves[0] * clos->spines + spine;
    pass(&route, end_of_cable(clos, up, true), up);
    for (int end = 0;
         end < 2 && leaves[0] / clos->leaves_per_pod != leaves[1] / clos->leaves_per_pod; end++) {
        uint32_t cable = first + leaf_count(clos) * clos->spines +
                         (leaves[end] / clos->leaves_per_pod * clos->spines + spine) * clos->cores +
                         (uint32_t)(choice / clos->spines % clos->cores);
        pass(&route, end_of_cable(clos, cable, end == 0), cable);
    }
    pass(&route, to, first + leaves[1] * clos->spines + spine);
    return route;
}

/* Forwarding tables go by the destination alone. */
struct clos_route clos_route(const struct clos *clos, uint32_t from, uint32_t to, uint32_t label)
{
    uint64_t flow = (uint64_t)from << 40 | (uint64_t)to << 20 | label;
    return route_between(clos, clos_leaf_of(clos, from), clos_leaf_of(clos, to),
                         clos->knowledge == KNOWS_TABLES ? to / clos->model.rail_count
                                                         : number_random(&flow));
}

static bool goes_up(const struct clos_route *route, uint32_t hop)
{
    return hop <= route->count / 2;
}

static bool is_in_cable(const struct clos_route *route, uint32_t hop,
                        const struct clos_fault *fault)
{
    return fault->scope == SCOPE_UPLINK && hop > 0 && route->cables[hop] == fault->cable &&
           fault->ways & (goes_up(route, hop) ? WAYS_SEND : WAYS_RECEIVE);
}

static bool is_in_switch(const struct clos_route *route, uint32_t hop,
                         const struct clos_fault *fault)
{
    return fault->scope == SCOPE_SWITCH && route->switches[hop] == fault->switches[0];
}

bool clos_meets(const struct clos_route *route, const struct clos_fault *fault)
{
    for (uint32_t hop = 0; hop < route->count; hop++)
        if (is_in_cable(route, hop, fault) || is_in_switch(route, hop, fault))
            return true;
    return false;
}

/* The share that the faults of one kind take from a route. */
static double harm_to(const struct clos *clos, const struct clos_route *route, enum harm_kind harm)
{
    double worst = harm == HARM_DEAD && route->count == 0;
    for (const struct clos_fault *fault = clos->faults; fault < clos->faults + clos->fault_count;
         fault++)
        if (fault->harm == harm && clos_meets(route, fault))
            worst = fmax(worst, harm == HARM_DEAD ? 1 : fault->size);
    return worst;
}

/* Without labels, a test takes the path of its new queue pairs. */
static struct flow_labels labels_of(const struct clos *clos, const struct link_trial *trial)
{
    const struct planner *planner = clos->model.planner;
    struct flow_labels labels = flow_labels_of_trial(&planner->spec.labels, planner->matrix, trial);
    return labels.count ? labels : (struct flow_labels){planner->round_number, 1};
}

static float *load_of(const struct clos *clos, const struct clos_route *route, uint32_t hop)
{
    return &clos->loads[2 * (size_t)route->cables[hop] + goes_up(route, hop)];
}

static void load_cables(struct model *model)
{
    struct clos *clos = (struct clos *)model;
    const struct round *round = &model->planner->round;
    memset(clos->loads, 0, 2 * sizeof(float) * cables_in_rail(clos) * model->rail_count);
    for (size_t i = 0; i < 2 * round->count && !model->spec.judging.round_trip; i++) {
        const uint32_t *ends = round->trials[i / 2].ports.ends;
        struct flow_labels labels = labels_of(clos, &round->trials[i / 2]);
        for (uint32_t label = labels.first; label < labels.first + labels.count; label++) {
            struct clos_route route = clos_route(clos, ends[i % 2], ends[!(i % 2)], label);
            for (uint32_t hop = 1; hop < route.count; hop++)
                *load_of(clos, &route, hop) += 1.0F / (float)labels.count;
        }
    }
}

/* The most that one of a test's flows can get, as a share of a port's rate. */
static double room_on(const struct clos *clos, const struct clos_route *route, uint32_t flows)
{
    double room = 1;
    for (uint32_t hop = 0; hop < route->count; hop++) {
        double left = 1;
        for (const struct clos_fault *fault = clos->faults;
             fault < clos->faults + clos->fault_count; fault++) {
            if (fault->harm == HARM_SLOW && is_in_cable(route, hop, fault))
                left = 1 - fault->size;
            if (fault->harm == HARM_SLOW && is_in_switch(route, hop, fault))
                room = fmin(room, (1 - fault->size) / flows);
        }
        if (hop > 0)
            room = fmin(room, left / (flows * (double)*load_of(clos, route, hop)));
    }
    return room;
}

static void miss(struct link_reading *reading, enum check_name name)
{
    reading->check = (struct summary_check){name, VERDICT_FAIL, true, DISTURBANCE_NONE};
}

/* A test's other flows take up what a slow one leaves. */
static void limit_stream(struct clos *clos, const uint32_t ends[2], struct flow_labels labels,
                         struct link_reading *reading)
{
    double total = 0;
    double least = 1;
    double loss = 0;
    for (uint32_t label = labels.first; label < labels.first + labels.count; label++) {
        struct clos_route route = clos_route(clos, ends[0], ends[1], label);
        double room = room_on(clos, &route, labels.count);
        total += room;
        least = fmin(least, room);
        loss += harm_to(clos, &route, HARM_LOSSY) / labels.count;
    }
    if (total < 0.999)
        reading->figure =
            fmin(reading->figure,
                 MODEL_BITS_PER_S * total * (1 + clos->model.noise * model_gaussian(&clos->model)));
    reading->lost += MODEL_PACKETS * loss;
    if (loss > RULES_MAX_LOSS_RATIO)
        miss(reading, CHECK_LOSS);
    else if (reading->check.verdict == VERDICT_PASS && 4 * least * labels.count < fmin(total, 1))
        miss(reading, CHECK_SHARE);
    else if (reading->check.verdict == VERDICT_PASS &&
             reading->figure < RULES_MIN_LINK_RATIO * MODEL_BITS_PER_S)
        miss(reading, CHECK_LINK_RATIO);
}

static void cross_fabric(struct model *model, const struct link_trial *trial,
                         struct link_outcome *outcome)
{
    struct clos *clos = (struct clos *)model;
    const uint32_t *ends = trial->ports.ends;
    struct flow_labels labels = labels_of(clos, trial);
    uint32_t blocked = 0;
    for (uint32_t label = labels.first; label < labels.first + labels.count; label++) {
        struct clos_route out = clos_route(clos, ends[0], ends[1], label);
        struct clos_route back = clos_route(clos, ends[1], ends[0], label);
        double loss = harm_to(clos, &out, HARM_LOSSY) + harm_to(clos, &back, HARM_LOSSY);
        blocked += harm_to(clos, &out, HARM_DEAD) + harm_to(clos, &back, HARM_DEAD) > 0;
        for (uint32_t i = 0;
             model->spec.judging.round_trip && loss > 0 && i < MODEL_PINGS / labels.count; i++)
            outcome->readings[0].lost += model_uniform(model) < loss;
    }
    if (blocked > 0 && outcome->fault == FAULT_NONE) {
        outcome->fault =
            blocked < labels.count ? FAULT_FLOW_LABEL_BLOCKED : FAULT_RDMA_PATH_BLOCKED;
        outcome->side = FAULT_SIDE_PATH;
    }
    if (model->spec.judging.round_trip &&
        outcome->readings[0].lost > rules_losses_by_chance(MODEL_PINGS))
        miss(&outcome->readings[0], CHECK_LOSS);
    for (int back = 0; back < 2 && !model->spec.judging.round_trip && !blocked; back++)
        limit_stream(clos, (uint32_t[]){ends[back], ends[!back]}, labels, &outcome->readings[back]);
}

/* The two ends of a cable are a /31 in 10/8, and a switch's one address is in 11/8. */
static struct in6_addr address_of(const struct clos *clos, const struct clos_route *route,
                                  uint32_t hop)
{
    uint32_t address = clos->knowledge == KNOWS_LOOPBACKS || hop == 0
                           ? 11U << 24 | route->switches[hop]
                           : 10U << 24 | (2 * route->cables[hop] + goes_up(route, hop));
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), htonl(address)}};
}

/* How many routers a packet reaches. */
static uint32_t reach_of(const struct clos *clos, const struct clos_route *route)
{
    for (uint32_t hop = 0; hop < route->count; hop++)
        for (const struct clos_fault *fault = clos->faults;
             fault < clos->faults + clos->fault_count; fault++)
            if (fault->harm == HARM_DEAD &&
                (is_in_cable(route, hop, fault) || is_in_switch(route, hop, fault)))
                return hop + (fault->scope == SCOPE_SWITCH && !fault->silent);
    return route->count;
}

/* An answer has to get back, too: the last router's by a path of its own. */
static void trace_flow(struct clos *clos, struct flow_trace *flow)
{
    struct clos_route route = clos_route(clos, flow->ends[0], flow->ends[1], flow->flow_label);
    struct clos_route back =
        clos_route(clos, flow->ends[1], flow->ends[0], ~flow->flow_label >> 12);
    flow->trace.count = (uint8_t)route.count;
    for (const struct clos_fault *fault = clos->faults; fault < clos->faults + clos->fault_count;
         fault++)
        flow->trace.open_ended |=
            route.count > 0 && fault->harm == HARM_DEAD &&
            (is_in_switch(&route, 0, fault) || is_in_switch(&route, route.count - 1, fault));
    for (uint32_t hop = 0; hop < reach_of(clos, &route); hop++) {
        bool returns = hop + 1 < route.count || reach_of(clos, &back) == back.count;
        for (const struct clos_fault *fault = clos->faults;
             hop == 1 && fault < clos->faults + clos->fault_count; fault++)
            returns &= !(fault->scope == SCOPE_UPLINK && fault->harm == HARM_DEAD &&
                         fault->cable == route.cables[1]);
        if (returns && model_uniform(&clos->model) >= clos->lost_answers)
            flow->trace.hops[hop] = address_of(clos, &route, hop);
    }
}

static void trace_flows(struct model *model)
{
    for (size_t i = 0; i < model->planner->traces.count; i++)
        trace_flow((struct clos *)model, &model->planner->traces.items[i]);
}

/* A switch's ports: its hosts or the switches below it, then those above from 129. */
static uint32_t port_of_cable(const struct clos *clos, uint32_t cable, bool upper)
{
    uint32_t lower = end_of_cable(clos, cable, false) % switches_in_rail(clos);
    cable %= cables_in_rail(clos);
    if (lower < leaf_count(clos))
        return upper ? 1 + lower % clos->leaves_per_pod : 129 + cable % clos->spines;
    return upper ? 1 + (lower - leaf_count(clos)) / clos->spines
                 : 129 + (cable - leaf_count(clos) * clos->spines) % clos->cores;
}

static uint32_t port_of_host(const struct clos *clos, uint32_t port)
{
    return 1 + port / clos->model.rail_count % clos->hosts_per_leaf;
}

static void write_switch(const struct clos *clos, uint32_t index, FILE *text)
{
    uint32_t first = index / switches_in_rail(clos) * cables_in_rail(clos);
    fprintf(text, "\nSwitch\t200 \"S-%016x\"\t\t# \"s%u\" base port 0 lid %u lmc 0\n", index + 1,
            index, 0x8000 + index);
    for (uint32_t port = 0; port < port_matrix_size(&clos->model.matrix); port++)
        if (clos_leaf_of(clos, port) == index)
            fprintf(text, "[%u]\t\"H-%016x\"[1](%x) \t\t# \"host\" lid %u 4xNDR\n",
                    port_of_host(clos, port), 0x100000 + port, 0x100000 + port, port + 1);
    for (uint32_t cable = first; cable < first + cables_in_rail(clos); cable++)
        for (int upper = 0; upper < 2; upper++) {
            uint32_t far = end_of_cable(clos, cable, !upper);
            if (end_of_cable(clos, cable, upper) == index)
                fprintf(text, "[%u]\t\"S-%016x\"[%u]\t\t# \"s%u\" lid %u 4xNDR\n",
                        port_of_cable(clos, cable, upper), far + 1,
                        port_of_cable(clos, cable, !upper), far, 0x8000 + far);
        }
}

/* `exits` is by switch and destination. */
static void find_exits(const struct clos *clos, uint32_t to, uint8_t *exits)
{
    uint32_t ports = port_matrix_size(&clos->model.matrix);
    uint32_t last = clos_leaf_of(clos, to);
    exits[(size_t)last * ports + to] = (uint8_t)port_of_host(clos, to);
    for (uint32_t leaf = 0; leaf < leaf_count(clos); leaf++) {
        struct clos_route route = route_between(clos, last - last % switches_in_rail(clos) + leaf,
                                                last, to / clos->model.rail_count);
        for (uint32_t hop = 1; hop < route.count; hop++)
            exits[(size_t)route.switches[hop - 1] * ports + to] =
                (uint8_t)port_of_cable(clos, route.cables[hop], !goes_up(&route, hop));
    }
}

static void read_topology(struct clos *clos)
{
    uint32_t ports = port_matrix_size(&clos->model.matrix);
    uint32_t switches = switches_in_rail(clos) * clos->model.rail_count;
    uint8_t *exits = calloc(switches, ports);
    char *written;
    size_t size;
    FILE *text = open_memstream(&written, &size);
    for (uint32_t index = 0; index < switches; index++)
        write_switch(clos, index, text);
    for (uint32_t to = 0; to < ports; to++)
        find_exits(clos, to, exits);
    for (uint32_t index = 0; index < switches; index++) {
        uint32_t count = 0;
        fprintf(text, "Unicast lids [0x0-0x%x] of switch Lid %u guid 0x%016x (s%u):\n", ports,
                0x8000 + index, index + 1, index);
        for (uint32_t to = 0; to < ports; to++)
            if (exits[(size_t)index * ports + to] && ++count)
                fprintf(text, "0x%04x %03u : (host)\n", to + 1, exits[(size_t)index * ports + to]);
        fprintf(text, "%u valid lids dumped\n", count);
    }
    fclose(text);
    struct topology_error error = {0};
    clos->topology = topology_read((const char *[]){written}, 1, &error);
    assert_string_equal(error.why, "");
    free(written);
    free(exits);
}

static void plug_in(const struct clos *clos, uint32_t port, struct port_facts *facts)
{
    uint32_t leaf = clos_leaf_of(clos, port);
    facts->fabric = clos->knowledge == KNOWS_TABLES ? FABRIC_INFINIBAND : FABRIC_ROCE;
    facts->port_guid = 0x100000 + port;
    facts->lid = (int)port + 1;
    if (clos->knowledge == KNOWS_TABLES || clos->knowledge == KNOWS_NOTHING)
        return;
    text_format(facts->neighbour.chassis, sizeof facts->neighbour.chassis, "c%u", leaf);
    text_format(facts->neighbour.name, sizeof facts->neighbour.name, "s%u", leaf);
    if (clos->knowledge != KNOWS_LEAVES)
        text_format(facts->neighbour.gateway, sizeof facts->neighbour.gateway, "11.0.%u.%u",
                    leaf / 256, leaf % 256);
}

static void make_map(struct model *model)
{
    struct clos *clos = (struct clos *)model;
    uint32_t count = port_matrix_size(&model->matrix);
    struct place *places = calloc(count, sizeof *places);
    if (clos->knowledge == KNOWS_TABLES)
        read_topology(clos);
    for (uint32_t port = 0; port < count; port++) {
        plug_in(clos, port, &model->ports[port]);
        places[port] =
            port_facts_place(&model->ports[port], clos->topology, "", "", model->ports[port].rail);
    }
    assert_true(place_reconcile(places, count));
    model->spec.map = fabric_map_new(clos->topology, count);
    for (uint32_t port = 0; port < count; port++)
        fabric_map_place(model->spec.map, port, &places[port]);
    free(places);
}

void clos_init(struct clos *clos)
{
    struct model *model = &clos->model;
    model->prepare = make_map;
    model->trace = trace_flows;
    model->begin_round = load_cables;
    model->interfere = cross_fabric;
    model->spec.covers_uplinks = true;
    model->spec.labels =
        (struct label_rules){.steers = true,
                             .routed_paths = model->spec.judging.round_trip ? 4 : 8,
                             .seed = model->random};
    clos->loads = calloc(2 * (size_t)cables_in_rail(clos) * model->rail_count, sizeof(float));
}

void clos_free(struct clos *clos)
{
    model_free(&clos->model);
    fabric_map_free(clos->model.spec.map);
    topology_unref(clos->topology);
    free(clos->loads);
}

uint32_t clos_switch_of(const struct clos *clos, uint32_t index)
{
    if (index == FABRIC_NONE)
        return FABRIC_NONE;
    const struct fabric_switch *known = &clos->model.spec.map->switches[index];
    uint32_t address = ntohl(known->address.s6_addr32[3]) & 0xffffff;
    if (known->source != TOPOLOGY_TRACE)
        return (uint32_t)strtoul(known->name + 1, NULL, 10);
    return clos->knowledge == KNOWS_LOOPBACKS ? address
                                              : end_of_cable(clos, address / 2, address % 2);
}
