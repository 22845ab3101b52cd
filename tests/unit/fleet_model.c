#include "fleet_model.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/text.h"
#include "result/rules.h"

void model_init(struct model *model, uint32_t host_count, uint32_t rail_count, uint64_t seed)
{
    *model = (struct model){
        .host_count = host_count,
        .rail_count = rail_count,
        .noise = 0.03,
        .random = seed,
        .spec = {.schedule = {.pattern = {.host_count = host_count}, .repeat = 1},
                 .judging = {.min_ratio_to_median = PLANNER_RATIO_TO_MEDIAN,
                             .min_ratio_to_rails = PLANNER_RATIO_TO_RAILS,
                             .min_link_ratio = RULES_MIN_LINK_RATIO,
                             .flows = INT64_MAX},
                 .directions = {true, true},
                 .max_retest_rounds = PLANNER_RETEST_ROUNDS},
        .hosts = calloc(host_count, sizeof(struct port_matrix_host)),
        .ports = calloc((size_t)host_count * rail_count, sizeof(struct port_facts)),
    };
    for (uint32_t port = 0; port < host_count * rail_count; port++) {
        struct port_facts *facts = &model->ports[port];
        *facts = (struct port_facts){.number = 1,
                                     .order = (int)(port % rail_count),
                                     .active = true,
                                     .bits_per_s = MODEL_BITS_PER_S,
                                     .usable_bits_per_s = MODEL_BITS_PER_S,
                                     .pcie_bits_per_s = MODEL_BITS_PER_S,
                                     .mtu = 4096};
        text_format(facts->device, sizeof facts->device, "mlx5_%d", facts->order);
        text_format(facts->pci, sizeof facts->pci, "0000:%02x:00.0", facts->order);
        text_format(facts->rail, sizeof facts->rail, "%d", facts->order);
        if (facts->order == 0)
            model->hosts[port / rail_count] = (struct port_matrix_host){
                .answered = true, .port_count = rail_count, .ports = facts};
    }
}

void model_use_pings(struct model *model)
{
    model->spec.judging = (struct judge_rules){.round_trip = true,
                                               .confirm_by_retest = true,
                                               .min_ratio_to_median = PLANNER_PING_RATIO_TO_MEDIAN};
    model->spec.directions[1] = false;
}

void model_use_bipartite(struct model *model, uint32_t new_hosts)
{
    model->spec.schedule.pattern.kind = PATTERN_BIPARTITE;
    model->spec.schedule.pattern.first_peer = new_hosts;
    model->spec.schedule.known_good_pairs = true;
}

void model_free(struct model *model)
{
    planner_free(model->planner);
    port_matrix_free(&model->matrix);
    free(model->hosts);
    free(model->ports);
}

double model_uniform(struct model *model)
{
    return (double)(number_random(&model->random) >> 11) * 0x1p-53;
}

uint32_t model_pick(struct model *model, uint32_t count)
{
    return (uint32_t)(number_random(&model->random) % count);
}

double model_gaussian(struct model *model)
{
    return sqrt(-2 * log(1 - model_uniform(model))) * cos(2 * M_PI * model_uniform(model));
}

static bool touches(const struct model *model, const struct flaw *flaw, uint32_t from, uint32_t to)
{
    uint32_t host = flaw->port / model->rail_count;
    switch (flaw->kind) {
    case FLAW_SLOW_SENDER:
        return from == flaw->port;
    case FLAW_SLOW_RECEIVER:
        return to == flaw->port;
    case FLAW_SLOW_HOST:
        return from / model->rail_count == host || to / model->rail_count == host;
    case FLAW_SLOW_RAIL:
        return from % model->rail_count == flaw->port % model->rail_count ||
               to % model->rail_count == flaw->port % model->rail_count;
    case FLAW_BAD_PATH:
        return (from == flaw->port && to == flaw->other) ||
               (flaw->variant && to == flaw->port && from == flaw->other);
    default:
        return from == flaw->port || to == flaw->port;
    }
}

static void miss(struct link_reading *reading, enum check_name name, enum disturbance_cause excuse)
{
    reading->check =
        (struct summary_check){name, excuse ? VERDICT_INCONCLUSIVE : VERDICT_FAIL, true, excuse};
}

/* What all the flaws do to one direction. */
struct harm {
    double share; /* of the rate, that is left */
    double loss_ratio;
    double lateness;
};

/* Switches make some pairs three times as far apart as others. */
static void measure_pings(struct model *model, struct harm harm, struct link_reading *reading)
{
    double arrives = (1 - harm.loss_ratio) * (1 - harm.loss_ratio);
    for (int ping = 0; ping < MODEL_PINGS; ping++)
        reading->lost += model_uniform(model) > arrives;
    reading->figure =
        MODEL_PING_NS * harm.lateness * (1 + (model->noise > 0) * 2 * model_uniform(model));
    if (model_uniform(model) < model->disturbances) { /* half of them unnoticed */
        reading->figure *= 30;
        if (model_uniform(model) < 0.5)
            reading->disturbance = (struct disturbance){DISTURBANCE_CPU_BUSY, FAULT_SIDE_LOCAL, 1};
    }
    if (reading->lost > rules_losses_by_chance(MODEL_PINGS))
        miss(reading, CHECK_LOSS, DISTURBANCE_NONE);
}

static void measure_stream(struct model *model, struct harm harm, struct link_reading *reading)
{
    double taken = model_uniform(model) < model->disturbances ? 0.7 * model_uniform(model) : 0;
    double undisturbed = MODEL_BITS_PER_S * harm.share * (1 + model->noise * model_gaussian(model));
    double floor = model->spec.judging.min_link_ratio * MODEL_BITS_PER_S;
    reading->figure = undisturbed * (1 - taken);
    reading->lost = MODEL_PACKETS * harm.loss_ratio;
    reading->comparable = true;
    if (taken > 0)
        reading->disturbance =
            (struct disturbance){DISTURBANCE_FOREIGN_TRAFFIC, FAULT_SIDE_LOCAL, taken};
    if (harm.loss_ratio > RULES_MAX_LOSS_RATIO)
        miss(reading, CHECK_LOSS, DISTURBANCE_NONE);
    else if (reading->figure < floor &&
             !(model->spec.judging.shared && model->planner->phase != PHASE_RETESTS))
        miss(reading, CHECK_LINK_RATIO,
             undisturbed >= floor ? reading->disturbance.cause : DISTURBANCE_NONE);
}

static void raise_counter(struct link_outcome *outcome, int end, enum counter_kind kind,
                          double count)
{
    struct summary_rise *rise = &outcome->ports[end].rises[kind];
    if (kind == COUNTER_LOSS) /* the receiver counts it too */
        outcome->ports[!end].rises[kind].count += count;
    text_copy(rise->counter, sizeof rise->counter,
              kind == COUNTER_LOSS ? "packet_seq_err" : "symbol_error");
    rise->count += count;
}

/* A test ends with its first fault, so a flaw that strikes once waits for a test that runs. */
static void strike(struct flaw *flaw, enum fault_code fault, int side, struct link_outcome *outcome)
{
    if (flaw->struck || outcome->fault != FAULT_NONE)
        return;
    flaw->struck = true;
    outcome->fault = fault;
    outcome->side = side;
}

/* `sender` is the end of the trial that `from` is. */
static void apply_flaw(struct flaw *flaw, uint32_t from, uint32_t to, int sender, struct harm *harm,
                       struct link_outcome *outcome)
{
    switch (flaw->kind) {
    case FLAW_DEAD_PORT:
        outcome->fault = outcome->fault ? outcome->fault : FAULT_RDMA_PATH_BLOCKED;
        outcome->side = outcome->fault == FAULT_PORT_DOWN ? outcome->side : FAULT_SIDE_PATH;
        break;
    case FLAW_RETRANSMITTING_PORT:
        raise_counter(outcome, sender, COUNTER_LOSS, flaw->size * outcome->packets);
        break;
    case FLAW_DAMAGED_PORT:
        if (to == flaw->port)
            raise_counter(outcome, !sender, COUNTER_DAMAGE, 1000 * flaw->size);
        break;
    case FLAW_FLAP:
        if (from == flaw->port)
            strike(flaw, FAULT_PORT_DOWN, sender, outcome);
        break;
    case FLAW_CORRUPTION:
        strike(flaw, FAULT_DATA_CORRUPT, FAULT_SIDE_PATH, outcome);
        break;
    case FLAW_NARROW_PCIE:
    case FLAW_LOW_MTU:
        break;
    case FLAW_LATE_PORT:
        harm->lateness = flaw->size;
        break;
    default:
        harm->loss_ratio += flaw->kind == FLAW_LOSSY_PORT ? flaw->size : 0;
        harm->share *= 1 - flaw->size;
    }
}

static void measure(struct model *model, const uint32_t ends[2], int sender,
                    struct link_outcome *outcome)
{
    struct harm harm = {.share = 1, .lateness = 1};
    for (struct flaw *flaw = model->flaws; flaw < model->flaws + model->flaw_count; flaw++)
        if (touches(model, flaw, ends[sender], ends[!sender]))
            apply_flaw(flaw, ends[sender], ends[!sender], sender, &harm, outcome);
    if (model->planner->phase != PHASE_RETESTS && model_uniform(model) < model->congestion / 2)
        raise_counter(outcome, sender, COUNTER_LOSS,
                      0.01 * model_uniform(model) * outcome->packets);
    (model->spec.judging.round_trip ? measure_pings : measure_stream)(model, harm,
                                                                      &outcome->readings[sender]);
}

static void run_round(struct model *model, uint32_t *used_in)
{
    struct planner *planner = model->planner;
    const struct pattern_spec *pattern = &model->spec.schedule.pattern;
    struct link_outcome *outcomes = malloc((planner->round.count + 1) * sizeof *outcomes);
    if (model->begin_round)
        model->begin_round(model);
    for (size_t i = 0; i < planner->round.count; i++) {
        const struct link_trial *trial = &planner->round.trials[i];
        const uint32_t *ends = trial->ports.ends;
        struct link_outcome outcome = {.packets = model->spec.judging.round_trip ? MODEL_PINGS
                                                                                 : MODEL_PACKETS};
        for (int end = 0; end < 2; end++) {
            if (!pattern_is_shared(pattern->kind) ||
                port_matrix_host_of(&model->matrix, ends[end]) != pattern->target)
                assert_true(used_in[ends[end]] != planner->round_number);
            measure(model, ends, end, &outcome);
        }
        used_in[ends[0]] = used_in[ends[1]] = planner->round_number;
        if (model->interfere)
            model->interfere(model, trial, &outcome);
        outcomes[i] = outcome;
    }
    model->planner_ns -= clock_thread_cpu_ns();
    for (size_t i = 0; i < planner->round.count; i++)
        planner_record(planner, i, &outcomes[i], NULL);
    model->planner_ns += clock_thread_cpu_ns();
    free(outcomes);
}

static enum planner_step take_step(struct model *model)
{
    model->planner_ns -= clock_thread_cpu_ns();
    enum planner_step step = planner_next(model->planner);
    model->planner_ns += clock_thread_cpu_ns();
    return step;
}

static bool map_uplinks(struct model *model)
{
    model->planner_ns -= clock_thread_cpu_ns();
    bool traces = planner_map_uplinks(model->planner);
    model->planner_ns += clock_thread_cpu_ns();
    return traces;
}

void model_run(struct model *model)
{
    char error[256];
    for (const struct flaw *flaw = model->flaws; flaw < model->flaws + model->flaw_count; flaw++) {
        struct port_facts *facts = &model->ports[flaw->port];
        facts->active &= flaw->kind != FLAW_DEAD_PORT || !flaw->variant;
        facts->pcie_bits_per_s /= flaw->kind == FLAW_NARROW_PCIE ? 2 : 1;
        facts->mtu /= flaw->kind == FLAW_LOW_MTU ? 4 : 1;
    }
    if (model->spec.schedule.pattern.kind != PATTERN_ALL_PAIRS)
        model->spec.judging.coverage = COVERAGE_SOME_PAIRS;
    if (model->spec.schedule.only)
        model->spec.judging.coverage = COVERAGE_REPEAT;
    assert_true(port_matrix_build(&model->matrix, model->hosts, model->host_count,
                                  &(struct rail_choice){0}, error, sizeof error));
    if (model->prepare)
        model->prepare(model);
    model->planner = planner_new(&model->spec, &model->matrix, (struct planner_listener){0});
    assert_non_null(model->planner);
    for (uint32_t rail_pair = 0; rail_pair < port_matrix_rail_pair_count(&model->matrix);
         rail_pair++)
        model->planner->rail_pairs[rail_pair] = model->standards;
    model->planner->failures_are_final = model->taken_are_final;
    for (size_t i = 0; i < model->taken_count; i++)
        planner_take_over(model->planner, &model->taken[i], 1);
    model->planner->awaited = model->recalls > 0;
    while (map_uplinks(model))
        model->trace(model);
    uint32_t *used_in = calloc(port_matrix_size(&model->matrix), sizeof *used_in);
    for (enum planner_step step; (step = take_step(model)) != PLANNER_DONE;) {
        for (uint32_t host = 0; host < model->host_count; host++)
            if (host_health_in_doubt(schedule_health(model->planner->schedule), host))
                schedule_settle_host(model->planner->schedule, host, model->answer);
        if (step == PLANNER_WAIT && model->recalls > 0) {
            model->planner->awaited = --model->recalls > 0;
            for (uint32_t host = 0; host < model->host_count; host++)
                schedule_settle_host(model->planner->schedule, host, FAULT_NONE);
        }
        if (step == PLANNER_TRACE)
            model->trace(model);
        if (step == PLANNER_RUN)
            run_round(model, used_in);
    }
    free(used_in);
    model->planner_ns -= clock_thread_cpu_ns();
    planner_conclude(model->planner);
    model->planner_ns += clock_thread_cpu_ns();
    assert_int_equal(link_tally_total(&model->planner->tally),
                     planner_planned_links(model->planner));
}

/* For the flaws that only one reason fits. */
static unsigned reason_of(enum flaw_kind kind)
{
    static const unsigned reasons[FLAW_SLOW_RAIL] = {
        [FLAW_RETRANSMITTING_PORT] = REASON_LOSS_COUNTERS,
        [FLAW_DAMAGED_PORT] = REASON_DAMAGE_COUNTERS,
        [FLAW_NARROW_PCIE] = REASON_LOW_PCIE_RATE,
        [FLAW_LOW_MTU] = REASON_LOW_MTU,
        [FLAW_FLAP] = REASON_LINK_FLAP,
    };
    return reasons[kind];
}

bool model_names(const struct model *model, const struct suspect *suspect, const struct flaw *flaw)
{
    const uint32_t *ports = suspect->ports;
    if (flaw->kind == FLAW_BAD_PATH)
        return suspect->scope == SCOPE_PATH &&
               suspect->ways == (flaw->variant ? WAYS_BOTH : WAYS_SEND) &&
               touches(model, flaw, ports[0], ports[1]);
    if (flaw->kind == FLAW_SLOW_RAIL)
        return suspect->scope == SCOPE_RAIL && touches(model, flaw, ports[0], ports[0]);
    /* One corrupt payload cannot tell its two hosts apart. */
    if (flaw->kind == FLAW_CORRUPTION)
        return suspect->reason == FAULT_DATA_CORRUPT &&
               (ports[0] == flaw->port || (suspect->port_count == 2 && ports[1] == flaw->port));
    if (reason_of(flaw->kind) && suspect->reason != reason_of(flaw->kind))
        return false;
    /* When all its ports have the same fault, the host is named. */
    if (suspect->scope == SCOPE_HOST && flaw->kind != FLAW_SLOW_HOST)
        return suspect->host == flaw->port / model->rail_count &&
               model->flaw_count >= model->rail_count;
    if (flaw->kind == FLAW_SLOW_HOST && model->rail_count > 1)
        return suspect->scope == SCOPE_HOST && suspect->ways == WAYS_BOTH &&
               suspect->host == flaw->port / model->rail_count;
    unsigned ways = flaw->kind == FLAW_SLOW_SENDER     ? WAYS_SEND
                    : flaw->kind == FLAW_SLOW_RECEIVER ? WAYS_RECEIVE
                                                       : WAYS_BOTH;
    return suspect->scope == SCOPE_PORT && suspect->ways == ways && ports[0] == flaw->port;
}

bool model_named_exactly(const struct model *model)
{
    const struct suspects *suspects = &model->planner->suspects;
    uint64_t accounted = 0; /* a bit for each suspect */
    if (suspects->count > model->flaw_count)
        return false;
    for (size_t f = 0; f < model->flaw_count; f++) {
        uint64_t naming = 0;
        for (size_t s = 0; s < suspects->count; s++)
            naming |= (uint64_t)model_names(model, &suspects->items[s], &model->flaws[f]) << s;
        if (!naming)
            return false;
        accounted |= naming;
    }
    return accounted == (UINT64_C(1) << suspects->count) - 1;
}
