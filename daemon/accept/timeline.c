/* The burn-in over time. However long it runs, its sweeps fall into ACCEPT_MAX_PERIODS periods. */
#include "accept/internal.h"
#include "result/rules.h"

void timeline_begin_period(struct acceptance *acceptance)
{
    double share = acceptance->burnt_s / acceptance->request.fields.burn_in_s;
    struct period *period =
        &acceptance
             ->timeline[(size_t)fmin(round(share * ACCEPT_MAX_PERIODS), ACCEPT_MAX_PERIODS - 1)];
    if (!period->events)
        *period = (struct period){.started_ms = acceptance->read_ms, .events = json_array()};
    acceptance->period = period;
    for (uint32_t port = 0; port < port_matrix_size(&acceptance->matrix); port++)
        acceptance->ports[port].passed &= ~(1U << STEP_BURN_IN);
}

struct load {
    double duration_s;
    double bits_per_s;
    uint32_t ports;
};

/* In a ring all-reduce each port sends at the bus rate. Its rails each take their own time. */
static struct load load_of_collectives(const json_t *rows)
{
    struct load load = {.duration_s = NAN};
    size_t index = 0;
    const json_t *row = NULL;
    json_array_foreach (rows, index, row) {
        double ranks = json_number_value(json_object_get(row, "ranks"));
        load.ports += (uint32_t)ranks;
        load.bits_per_s += 8 * ranks * json_number_value(json_object_get(row, "bus_bytes_per_s"));
        load.duration_s =
            fmin(load.duration_s, json_number_value(json_object_get(row, "iterations")) *
                                      json_number_value(json_object_get(row, "time_s")));
    }
    load.duration_s = fmax(load.duration_s, 0);
    return load;
}

/* Tests in pairs leave one port of an odd rail idle in each round. */
static struct load load_of_pairs(const struct acceptance *acceptance, const struct planner *planner,
                                 const json_t *summary)
{
    const struct port_matrix *matrix = planner->matrix;
    struct load load = {.bits_per_s =
                            json_number_value(json_object_get(summary, "peak_total_bits_per_s"))};
    load.duration_s = load.bits_per_s > 0 ? steps_period_s(acceptance) : 0;
    for (uint32_t rail = 0; load.bits_per_s > 0 && rail < matrix->rail_count; rail++) {
        uint32_t active = 0;
        for (uint32_t host = 0; host < matrix->host_count; host++)
            active += matrix->slots[port_matrix_port(matrix, host, rail)].state == SLOT_ACTIVE;
        load.ports += active - active % 2;
    }
    return load;
}

static void name_collapse(struct acceptance *acceptance, struct ring ring, double best_bits_per_s)
{
    const uint32_t *ends = ring.slowest;
    if (acceptance->ports[ends[0]].faulty || acceptance->ports[ends[1]].faulty)
        return;
    char detail[ACCEPT_SENTENCE_BYTES] = "The link from ";
    char figures[2][UNITS_TEXT_BYTES];
    ports_name(detail, acceptance, ends[0]);
    text_append(detail, sizeof detail, " to ");
    ports_name(detail, acceptance, ends[1]);
    text_append(detail, sizeof detail,
                " held its ring to %s for a period of the burn-in, where another period had %s. "
                "Look for heat, other traffic, or a fault that comes and goes.",
                units_format(ring.bits_per_s, UNIT_BITS_PER_S, figures[0]),
                units_format(best_bits_per_s, UNIT_BITS_PER_S, figures[1]));
    judgement_add_suspect(acceptance, judgement_make_suspect(acceptance, SCOPE_UNDECIDED, ends, 2,
                                                             "collapsed", detail));
}

/* The sweep forgives a link that passes alone afterwards. But a ring that fell far below its own
 * best for a whole period is what a burn-in is there to find, even if the best comes later. */
static void judge_ring(struct acceptance *acceptance, const json_t *row)
{
    const json_t *slowest = json_object_get(row, "slowest");
    uint32_t ends[] = {ports_of_endpoint(acceptance, json_object_get(slowest, "from")),
                       ports_of_endpoint(acceptance, json_object_get(slowest, "to"))};
    if (ends[0] == PORT_MATRIX_NO_PORT || ends[1] == PORT_MATRIX_NO_PORT)
        return;
    struct rail_figures *rail =
        &running_stage(acceptance)->rails[port_matrix_rail_of(&acceptance->matrix, ends[0])];
    double bits_per_s = 8 * json_number_value(json_object_get(row, "bus_bytes_per_s"));
    double least =
        RULES_MIN_WORST_SECOND_RATIO * acceptance->request.fields.limits.min_ratio_to_median;
    rail->best_ring_bits_per_s = fmax(rail->best_ring_bits_per_s, bits_per_s);
    if (rail->worst_ring.bits_per_s <= 0 || bits_per_s < rail->worst_ring.bits_per_s)
        rail->worst_ring = (struct ring){bits_per_s, {ends[0], ends[1]}};
    if (rail->worst_ring.bits_per_s >= least * rail->best_ring_bits_per_s)
        return;
    name_collapse(acceptance, rail->worst_ring, rail->best_ring_bits_per_s);
    rail->worst_ring = (struct ring){0};
}

double timeline_take(struct acceptance *acceptance, const struct planner *planner,
                     const json_t *document)
{
    struct period *period = acceptance->period;
    const json_t *summary = json_object_get(document, "summary");
    const json_t *rows = json_object_get(summary, "collectives");
    struct load load =
        rows || !planner ? load_of_collectives(rows) : load_of_pairs(acceptance, planner, summary);
    period->duration_s = (double)(clock_wall_ms() - period->started_ms) / 1000;
    for (size_t i = 0; !acceptance_is_ending(acceptance) && i < json_array_size(rows); i++)
        judge_ring(acceptance, json_array_get(rows, i));
    period->loaded_s += load.duration_s;
    period->bits += load.bits_per_s * load.duration_s;
    if (load.ports > 0 && (period->ports == 0 || load.ports < period->ports))
        period->ports = load.ports;
    for (size_t i = 0; planner && i < planner->link_count; i++) {
        double least = planner->links[i].retest ? 0 : planner->links[i].figure;
        if (least > 0 && (period->min_bits_per_s <= 0 || least < period->min_bits_per_s))
            period->min_bits_per_s = least;
    }
    return load.duration_s;
}

static json_int_t count_of(const struct period *period, enum counter_kind kind)
{
    return (json_int_t)fmin(period->rises[kind], 1e18);
}

json_t *timeline_to_json(const struct acceptance *acceptance)
{
    json_t *periods = json_array();
    for (const struct period *period = acceptance->timeline;
         period < acceptance->timeline + ACCEPT_MAX_PERIODS; period++) {
        if (period->duration_s <= 0)
            continue;
        // clang-format off
        json_array_append_new(periods, json_pack("{so sf sI so so sI sI sI ss so}",
            "at", wire_time(period->started_ms),
            "duration_s", period->duration_s,
            "ports", (json_int_t)period->ports,
            "total_bits_per_s", positive_or_null(period->bits / period->loaded_s),
            "min_bits_per_s", positive_or_null(period->min_bits_per_s),
            "flaps", count_of(period, COUNTER_FLAP),
            "damage", count_of(period, COUNTER_DAMAGE),
            "loss", count_of(period, COUNTER_LOSS),
            "verdict", verdict_name(period->verdict),
            "events", json_copy(period->events)));
        // clang-format on
    }
    return periods;
}
