/* Which ports a sweep gets, and what is kept of its links: figures by port and by rail, and maps.
 */
#include <stdlib.h>
#include <string.h>

#include "accept/internal.h"

#define MAP_SIZE 32

static bool is_offered(const struct acceptance *acceptance, const bool *rails, uint32_t port)
{
    return port != PORT_MATRIX_NO_PORT && acceptance->matrix.slots[port].state != SLOT_EMPTY &&
           rails[port_matrix_rail_of(&acceptance->matrix, port)];
}

/* Rails that are down altogether are for the inventory and the readings to judge. */
void stage_figures_offer_ports(struct port_matrix *sweep, void *arg)
{
    struct acceptance *acceptance = arg;
    bool rails[PORT_MATRIX_MAX_RAILS] = {false};
    for (uint32_t rail = 0; rail < acceptance->matrix.rail_count; rail++)
        rails[rail] = steps_takes_rail(acceptance, rail);
    for (uint32_t port = 0; port < port_matrix_size(&acceptance->matrix); port++)
        acceptance->ports[port].offered = false;
    for (uint32_t rail = sweep->rail_count; rail-- > 0;) {
        bool any = false;
        for (uint32_t host = 0; host < sweep->host_count; host++) {
            struct slot *slot = &sweep->slots[port_matrix_port(sweep, host, rail)];
            uint32_t own = ports_of_sweep(acceptance, sweep, port_matrix_port(sweep, host, rail));
            if (!is_offered(acceptance, rails, own))
                *slot = (struct slot){SLOT_EMPTY, NULL};
            else if (slot->facts)
                acceptance->ports[own].offered = any = true;
        }
        if (!any)
            port_matrix_drop_rail(sweep, rail, false);
    }
    sweep->dead_rail_count = 0;
}

void stage_figures_drop_no_rails(struct acceptance *acceptance, const struct planner *planner)
{
    struct port_matrix *matrix = &acceptance->matrix;
    bool dropped[PORT_MATRIX_MAX_RAILS] = {false};
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++)
        dropped[port_matrix_rail_of(matrix, port)] |= acceptance->ports[port].offered;
    for (uint32_t port = 0; port < port_matrix_size(planner->matrix); port++) {
        uint32_t own = ports_of_sweep(acceptance, planner->matrix, port);
        if (own != PORT_MATRIX_NO_PORT && planner->matrix->slots[port].facts)
            dropped[port_matrix_rail_of(matrix, own)] = false;
    }
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++)
        if (dropped[port_matrix_rail_of(matrix, port)])
            matrix->slots[port].state = SLOT_EMPTY;
    judgement_drop_unused(acceptance);
}

/* The lower of two figures, where 0 is none. */
static double lower(double one, double other)
{
    return one > 0 && other > 0 ? fmin(one, other) : fmax(one, other);
}

void stage_figures_note_report(const uint32_t ends[2], const struct report *report, void *arg)
{
    struct acceptance *acceptance = arg;
    if (acceptance->step != STEP_LATENCY || report->outcome.fault != FAULT_NONE)
        return;
    for (int end = 0; end < 2; end++) {
        uint32_t port =
            ports_of_sweep(acceptance, sweep_planner(acceptance->sweep)->matrix, ends[end]);
        if (port != PORT_MATRIX_NO_PORT)
            acceptance->ports[port].p99_ns = lower(acceptance->ports[port].p99_ns,
                                                   report->summary.flows[DIRECTION_FORWARD].p99_ns);
    }
}

static uint32_t hosts_per_cell(const struct acceptance *acceptance)
{
    return (acceptance->matrix.host_count + MAP_SIZE - 1) / MAP_SIZE;
}

static uint32_t map_size(const struct acceptance *acceptance)
{
    return (acceptance->matrix.host_count + hosts_per_cell(acceptance) - 1) /
           hosts_per_cell(acceptance);
}

static void add_to_map(struct acceptance *acceptance, const struct link *link,
                       const uint32_t ends[2])
{
    const struct port_matrix *matrix = &acceptance->matrix;
    struct rail_figures *rail =
        &running_stage(acceptance)->rails[port_matrix_rail_of(matrix, ends[0])];
    size_t size = map_size(acceptance);
    if (!rail->map && !(rail->map = calloc(size * size, sizeof *rail->map)))
        return;
    struct map_cell *cell =
        &rail->map[port_matrix_host_of(matrix, ends[0]) / hosts_per_cell(acceptance) * size +
                   port_matrix_host_of(matrix, ends[1]) / hosts_per_cell(acceptance)];
    cell->verdict = cell->used ? verdict_worse(cell->verdict, link->verdict) : link->verdict;
    cell->used = true;
    cell->figure = steps_measures_time(steps_stage(acceptance->step))
                       ? fmaxf(cell->figure, link->figure)
                       : (float)lower(cell->figure, link->figure);
}

static void add_to_ports(struct acceptance *acceptance, const struct link *link,
                         const uint32_t ends[2])
{
    enum stage_name stage = steps_stage(acceptance->step);
    /* A test alone cannot stand in for a load on every port. */
    bool passed = link->verdict == VERDICT_PASS &&
                  (stage < ACCEPT_ALL_TO_ALL || (!link->retest && link->figure > 0));
    for (enum way way = WAY_SEND; way <= WAY_RECEIVE; way++) {
        struct accept_port *port = &acceptance->ports[ends[way]];
        port->passed |= (unsigned)passed << acceptance->step;
        if (stage == ACCEPT_BANDWIDTH)
            port->bits_per_s[way] = fmax(port->bits_per_s[way], link->figure);
        if (stage == ACCEPT_LATENCY)
            port->p50_ns = lower(port->p50_ns, link->figure);
        if (stage == ACCEPT_BURN_IN && way == WAY_SEND && !link->retest && link->figure > 0) {
            port->burn_in_sum += link->figure;
            port->burn_in_links++;
        }
    }
}

static double bus_rate_of(const json_t *document, const char *rail)
{
    size_t index = 0;
    const json_t *row = NULL;
    json_array_foreach (json_object_get(json_object_get(document, "summary"), "collectives"), index,
                        row)
        if (strcmp(wire_text(row, "rail"), rail) == 0)
            return json_number_value(json_object_get(row, "bus_bytes_per_s"));
    return 0;
}

static void add_rail(struct acceptance *acceptance, const struct planner *planner, uint32_t port,
                     uint32_t own_port, const json_t *document)
{
    const struct port_matrix *sweep = planner->matrix;
    const struct rail_pair *measured =
        &planner->rail_pairs[port_matrix_rail_pair(sweep, port, port)];
    struct rail_figures *rail =
        &running_stage(acceptance)->rails[port_matrix_rail_of(&acceptance->matrix, own_port)];
    if (measured->median <= 0)
        return;
    rail->sweeps++;
    rail->median += (measured->median - rail->median) / rail->sweeps;
    rail->min = lower(rail->min, measured->min);
    rail->max = fmax(rail->max, measured->max);
    rail->baseline = measured->baseline;
    if (acceptance->step == STEP_ALL_TO_ALL)
        rail->bus_bytes_per_s =
            bus_rate_of(document, sweep->rails[port_matrix_rail_of(sweep, port)].name);
}

static json_t *describe_map(const struct acceptance *acceptance, const struct map_cell *map)
{
    uint32_t size = map_size(acceptance);
    char verdicts[MAP_SIZE * MAP_SIZE + 1] = "";
    json_t *figures = json_array();
    for (uint32_t i = 0; i < size * size; i++) {
        verdicts[i] = *(map[i].used ? verdict_name(map[i].verdict) : "-");
        json_array_append_new(figures, positive_or_null(round((double)map[i].figure)));
    }
    return json_pack("{si si so ss}", "size", (int)size, "hosts_per_cell",
                     (int)hosts_per_cell(acceptance), "figures", figures, "verdicts", verdicts);
}

static void describe_rails(struct acceptance *acceptance)
{
    struct stage *stage = running_stage(acceptance);
    json_decref(stage->described_rails);
    stage->described_rails = json_array();
    for (uint32_t i = 0; i < acceptance->matrix.rail_count; i++) {
        const struct rail_figures *rail = &stage->rails[i];
        // clang-format off
        if (rail->map)
            json_array_append_new(stage->described_rails, json_pack("{ss so so so so so so}",
                "rail", acceptance->matrix.rails[i].name,
                "median", positive_or_null(rail->median),
                "min", positive_or_null(rail->min),
                "max", positive_or_null(rail->max),
                "baseline", positive_or_null(rail->baseline),
                "bus_bytes_per_s", positive_or_null(rail->bus_bytes_per_s),
                "map", describe_map(acceptance, rail->map)));
        // clang-format on
    }
}

enum verdict stage_figures_link_verdict(const struct planner *planner, const struct link *link)
{
    if (link->verdict != VERDICT_FAIL || link->retest || planner->search ||
        planner->spec.judging.round_trip || link->reason == REASON_COLLAPSED ||
        !judge_reason_is_rate(link->reason))
        return link->verdict;
    const struct failed_pair *pair =
        evidence_failed_pair(&planner->evidence, link->ends[0], link->ends[1]);
    if (evidence_has_faulty_end(&planner->evidence, link) ||
        (pair && failed_pair_is_confirmed(pair)))
        return VERDICT_FAIL;
    if (planner->rail_pairs[port_matrix_rail_pair(planner->matrix, link->ends[0], link->ends[1])]
            .crowded)
        return VERDICT_INCONCLUSIVE;
    for (enum way way = WAY_SEND; way <= WAY_RECEIVE; way++) {
        const struct record *record = evidence_record(&planner->evidence, link->ends[way], way);
        if (record->failed == record->links)
            return VERDICT_FAIL;
    }
    return pair && failed_pair_is_dismissed(pair) ? VERDICT_PASS : VERDICT_FAIL;
}

void stage_figures_take(struct acceptance *acceptance, const struct planner *planner,
                        const json_t *document)
{
    const struct port_matrix *sweep = planner->matrix;
    const struct fabric_map *map = planner->spec.map;
    uint32_t *own = calloc(port_matrix_size(sweep) + 1, sizeof *own);
    bool added[PORT_MATRIX_MAX_RAILS] = {false};
    for (uint32_t port = 0; own && port < port_matrix_size(sweep); port++) {
        own[port] = ports_of_sweep(acceptance, sweep, port);
        if (own[port] == PORT_MATRIX_NO_PORT || !sweep->slots[port].facts)
            continue;
        bool has_leaf = map && map->ports[port].leaf != FABRIC_NONE;
        acceptance->knows_leaves |= has_leaf;
        if (has_leaf)
            text_copy(acceptance->ports[own[port]].leaf, sizeof acceptance->ports->leaf,
                      map->switches[map->ports[port].leaf].name);
        if (!added[port_matrix_rail_of(sweep, port)])
            add_rail(acceptance, planner, port, own[port], document);
        added[port_matrix_rail_of(sweep, port)] = true;
    }
    for (size_t i = 0; own && i < planner->link_count; i++) {
        struct link judged = planner->links[i];
        const struct link *link = &judged;
        judged.verdict = stage_figures_link_verdict(planner, link);
        uint32_t ends[] = {own[link->ends[0]], own[link->ends[1]]};
        running_stage(acceptance)->tally.counts[link->verdict] += !link->retest;
        if (ends[0] == PORT_MATRIX_NO_PORT || ends[1] == PORT_MATRIX_NO_PORT)
            continue;
        add_to_ports(acceptance, link, ends);
        if (!link->retest)
            add_to_map(acceptance, link, ends);
    }
    free(own);
    describe_rails(acceptance);
}

void stage_figures_free(struct acceptance *acceptance)
{
    for (struct stage *stage = acceptance->stages; stage < acceptance->stages + ACCEPT_STAGE_COUNT;
         stage++) {
        for (size_t rail = 0; rail < PORT_MATRIX_MAX_RAILS; rail++)
            free(stage->rails[rail].map);
        json_decref(stage->described_rails);
        json_decref(stage->sweeps);
    }
}
