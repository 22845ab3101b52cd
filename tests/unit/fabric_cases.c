#include "fabric_cases.h"

#include <math.h>
#include <stdio.h>

#define MOST_HOSTS_FOR_ALL_PAIRS 64
#define ROUTES_TO_TRY 20000

enum knowledge cases_knowledge(uint64_t seed)
{
    static const enum knowledge mix[] = {KNOWS_TRACES, KNOWS_TRACES, KNOWS_TRACES, KNOWS_LOOPBACKS,
                                         KNOWS_TABLES};
    return mix[seed % 5];
}

void cases_draw_fabric(struct clos *clos, uint64_t seed, uint32_t most_hosts,
                       enum knowledge knowledge)
{
    struct model *model = &clos->model;
    *clos = (struct clos){.model.random = seed, .knowledge = knowledge, .lost_answers = 0.002};
    uint32_t hosts = (uint32_t)(16 * pow(most_hosts / 16.0, model_uniform(model)) + 0.5);
    uint32_t rails = 1U << model_pick(model, hosts > 256 ? 2 : 3);
    model_init(model, hosts, rails, model->random);
    do
        clos->hosts_per_leaf = 4U << model_pick(model, 4);
    while (2 * clos->hosts_per_leaf > hosts || 64 * clos->hosts_per_leaf < hosts);
    uint32_t leaves = (hosts + clos->hosts_per_leaf - 1) / clos->hosts_per_leaf;
    clos->spines = (uint32_t)number_max(clos->hosts_per_leaf >> model_pick(model, 3), 2);
    clos->leaves_per_pod = leaves;
    if (leaves >= 4 && model_pick(model, 2)) {
        clos->leaves_per_pod = 2 + model_pick(model, (uint32_t)number_min(leaves / 2 - 1, 7));
        clos->cores = 2 + model_pick(model, clos->leaves_per_pod - 1);
    }
    if (model_pick(model, 4) == 0)
        model_use_pings(model);
    if (hosts > MOST_HOSTS_FOR_ALL_PAIRS)
        model->spec.schedule.pattern.kind = PATTERN_TOPOLOGY;
    clos_init(clos);
}

static struct clos_route draw_route(struct clos *clos, uint32_t rail, uint32_t *from)
{
    struct model *model = &clos->model;
    *from = model_pick(model, model->host_count) * model->rail_count + rail;
    return clos_route(clos, *from, model_pick(model, model->host_count) * model->rail_count + rail,
                      model_pick(model, 1 << 14));
}

/* Static routes may leave one direction of a cable unused. */
static unsigned ways_in_use(struct clos *clos, struct clos_fault fault)
{
    unsigned used = 0;
    unsigned bad = fault.ways;
    for (uint32_t i = 0; i < ROUTES_TO_TRY && used != bad; i++) {
        uint32_t port;
        struct clos_route route = draw_route(clos, i / 2 % clos->model.rail_count, &port);
        fault.ways = bad & 1U << i % 2;
        used |= clos_meets(&route, &fault) ? fault.ways : 0;
    }
    return used;
}

static bool is_taken(const struct clos *clos, uint32_t index)
{
    for (size_t i = 0; i < clos->fault_count; i++)
        if (clos->faults[i].switches[0] == index || clos->faults[i].switches[1] == index)
            return true;
    for (size_t i = 0; i < clos->model.flaw_count; i++)
        if (clos_leaf_of(clos, clos->model.flaws[i].port) == index)
            return true;
    return false;
}

/* Half are at their mildest. A ping sees nothing slow. */
static struct clos_fault draw_harm(struct model *model, enum scope scope)
{
    bool pings = model->spec.judging.round_trip;
    struct clos_fault fault = {scope,
                               pings ? HARM_LOSSY + model_pick(model, 2) : model_pick(model, 3),
                               .ways = 1 + model_pick(model, 3), .silent = model_pick(model, 2)};
    double severity = model_pick(model, 2) ? model_uniform(model) : 0;
    fault.size =
        fault.harm == HARM_SLOW ? 0.25 + 0.65 * severity : (pings ? 0.2 : 0.01) + 0.2 * severity;
    return fault;
}

static void add_port_flaw(struct model *model, const struct clos_fault *fault, uint32_t port)
{
    enum flaw_kind slow = fault->ways == WAYS_SEND ? FLAW_SLOW_SENDER : FLAW_SLOW_RECEIVER;
    const enum flaw_kind kinds[] = {slow, FLAW_LOSSY_PORT, FLAW_DEAD_PORT};
    model->flaws[model->flaw_count++] =
        (struct flaw){kinds[fault->harm], port, .size = fault->size};
}

bool cases_add_fault(struct clos *clos, enum scope scope)
{
    struct model *model = &clos->model;
    struct clos_fault fault = draw_harm(model, scope);
    for (int tries = 0; tries < 100 && (scope != SCOPE_CABLING || model->rail_count > 1); tries++) {
        uint32_t port;
        struct clos_route route = draw_route(clos, model_pick(model, model->rail_count), &port);
        if (route.count < 3)
            continue;
        uint32_t hop = 1 + model_pick(model, route.count / 2);
        fault.cable = route.cables[hop];
        fault.switches[0] = route.switches[scope == SCOPE_UPLINK ? hop - 1 : 0];
        fault.switches[1] = route.switches[scope == SCOPE_UPLINK ? hop : 0];
        if (scope == SCOPE_SWITCH)
            fault.switches[0] = fault.switches[1] = route.switches[model_pick(model, route.count)];
        fault.ports[0] = port;
        fault.ports[1] = port ^ 1;
        if (scope == SCOPE_CABLING)
            fault.switches[1] = clos_leaf_of(clos, fault.ports[1]);
        if (is_taken(clos, fault.switches[0]) || is_taken(clos, fault.switches[1]) ||
            (scope == SCOPE_UPLINK && !ways_in_use(clos, fault)))
            continue;
        if (scope == SCOPE_PORT)
            add_port_flaw(model, &fault, port);
        else
            clos->faults[clos->fault_count++] = fault;
        return true;
    }
    return false;
}

void cases_add_faults(struct clos *clos)
{
    static const enum scope scopes[] = {SCOPE_PORT, SCOPE_UPLINK, SCOPE_UPLINK, SCOPE_SWITCH,
                                        SCOPE_CABLING};
    uint32_t left = 1 + model_pick(&clos->model, CLOS_MAX_FAULTS);
    for (int tries = 0; left > 0 && tries < 20; tries++)
        left -= cases_add_fault(clos, scopes[model_pick(&clos->model, 5)]);
}

static bool crosses(const struct clos *clos, const struct clos_route *route,
                    const struct fabric_part *part)
{
    uint32_t lower = clos_switch_of(clos, part->from);
    uint32_t upper = fabric_part_is_link(part) ? clos_switch_of(clos, part->to) : FABRIC_NONE;
    for (uint32_t hop = 0; hop < route->count; hop++) {
        bool up = hop < route->count / 2;
        if (route->switches[hop] != lower || (part->kind != PART_SWITCH && route->count == 1))
            continue;
        if (part->kind == PART_SWITCH)
            return true;
        return part->ways & (up ? WAYS_SEND : WAYS_RECEIVE) && hop != route->count / 2 &&
               (upper == FABRIC_NONE || route->switches[up ? hop + 1 : hop - 1] == upper);
    }
    return false;
}

static bool can_be_cleared(struct clos *clos, const struct fabric_part *part)
{
    const struct fabric_map *map = clos->model.spec.map;
    if (part->to == FABRIC_NONE || (clos->knowledge == KNOWS_LEAVES && part->kind != PART_SWITCH &&
                                    map->switch_count <= 2 * clos->model.rail_count))
        return false;
    for (uint32_t i = 0; i < ROUTES_TO_TRY; i++) {
        uint32_t port;
        struct clos_route route = draw_route(clos, i % clos->model.rail_count, &port);
        bool healthy = crosses(clos, &route, part);
        for (size_t f = 0; f < clos->fault_count && healthy; f++)
            healthy = !clos_meets(&route, &clos->faults[f]);
        if (healthy)
            return true;
    }
    return false;
}

/* An end that answers no trace cannot be named, and a dead cable blocks tests both ways. */
static bool is_the_fault(struct clos *clos, const struct suspect *suspect,
                         const struct fabric_part *part, const struct clos_fault *fault)
{
    uint32_t from = clos_switch_of(clos, part->from);
    if (fault->scope == SCOPE_SWITCH && part->to == FABRIC_NONE)
        return suspect->scope == SCOPE_SWITCH && fault->harm == HARM_DEAD && fault->silent &&
               part->entry == clos_tier_of(clos, fault->switches[0]);
    if (fault->scope == SCOPE_SWITCH)
        return part->kind == PART_SWITCH && from == fault->switches[0];
    if (clos->knowledge == KNOWS_LEAVES)
        return part->kind == PART_UPLINKS && from == fault->switches[0];
    bool way_known = fault->harm != HARM_DEAD && !clos->model.spec.judging.round_trip;
    return fabric_part_is_link(part) && from == fault->switches[0] &&
           clos_switch_of(clos, part->to) == fault->switches[1] &&
           (way_known ? part->ways == fault->ways || part->ways == ways_in_use(clos, *fault)
                      : part->ways & fault->ways);
}

static bool names(struct clos *clos, const struct suspect *suspect, const struct clos_fault *fault)
{
    if (fault->scope == SCOPE_CABLING)
        return suspect->scope == SCOPE_CABLING && suspect->port_count == 2 &&
               (suspect->ports[0] | 1) == (fault->ports[0] | 1) &&
               (suspect->ports[1] ^ 1) == suspect->ports[0];
    /* A leaf with one host cannot be told from that host's port. */
    uint32_t hosts = clos->model.host_count;
    if (fault->scope == SCOPE_SWITCH && suspect->scope == SCOPE_PORT)
        return hosts % clos->hosts_per_leaf == 1 && suspect->host == hosts - 1 &&
               clos_leaf_of(clos, suspect->ports[0]) == fault->switches[0];
    bool named = false;
    for (uint32_t i = 0; suspect->finding && i < suspect->finding->part_count; i++)
        named |= is_the_fault(clos, suspect, &suspect->finding->parts[i], fault);
    for (uint32_t i = 0; named && i < suspect->finding->part_count; i++)
        named = is_the_fault(clos, suspect, &suspect->finding->parts[i], fault) ||
                !can_be_cleared(clos, &suspect->finding->parts[i]);
    return named;
}

bool cases_named_exactly(struct clos *clos)
{
    const struct model *model = &clos->model;
    const struct suspects *suspects = &model->planner->suspects;
    size_t count = clos->fault_count + model->flaw_count;
    if (suspects->count != count)
        return false;
    for (size_t f = 0; f < count; f++) {
        bool named = false;
        for (const struct suspect *suspect = suspects->items; suspect < suspects->items + count;
             suspect++)
            named |= f < clos->fault_count
                         ? names(clos, suspect, &clos->faults[f])
                         : model_names(model, suspect, &model->flaws[f - clos->fault_count]);
        if (!named)
            return false;
    }
    return true;
}

static void print_suspect(const struct clos *clos, const struct suspect *suspect)
{
    printf("  named %s %s, %s, port %u:", suspect_scope_name(suspect->scope),
           suspect_direction_name(suspect->ways), link_reason_name(suspect->reason),
           suspect->ports[0]);
    for (uint32_t i = 0; suspect->finding && i < suspect->finding->part_count; i++) {
        const struct fabric_part *part = &suspect->finding->parts[i];
        printf(" (kind %u, ways %u, %d-%d)", part->kind, part->ways,
               (int)clos_switch_of(clos, part->from),
               fabric_part_is_link(part) ? (int)clos_switch_of(clos, part->to) : -1);
    }
    printf("\n");
}

void cases_print(const struct clos *clos)
{
    const struct model *model = &clos->model;
    const struct planner *planner = model->planner;
    printf("%u hosts, %u rails, %u a leaf, %u leaves a pod, %u spines, %u cores, knowledge %u%s; "
           "%u rounds, %u of retests\n",
           model->host_count, model->rail_count, clos->hosts_per_leaf, clos->leaves_per_pod,
           clos->spines, clos->cores, clos->knowledge,
           model->spec.judging.round_trip ? ", pings" : "", planner->round_number,
           planner->retest_rounds);
    for (const struct clos_fault *fault = clos->faults; fault < clos->faults + clos->fault_count;
         fault++)
        printf("  %s %u-%u, harm %u of %.2f, ways %u, silent %d, port %u\n",
               suspect_scope_name(fault->scope), fault->switches[0], fault->switches[1],
               fault->harm, fault->size, fault->ways, fault->silent, fault->ports[0]);
    for (const struct flaw *flaw = model->flaws; flaw < model->flaws + model->flaw_count; flaw++)
        printf("  port %u, flaw %u of %.2f\n", flaw->port, flaw->kind, flaw->size);
    for (size_t i = 0; i < planner->suspects.count && i < 6; i++)
        print_suspect(clos, &planner->suspects.items[i]);
}
