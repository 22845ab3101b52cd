#include "fleet_model.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/text.h"

void model_init(struct model *model, uint32_t host_count, uint32_t rail_count, uint64_t seed)
{
    *model = (struct model){
        .host_count = host_count,
        .rail_count = rail_count,
        .noise = 0.03,
        .random = seed,
        .spec = {.schedule = {.pattern = {.host_count = host_count}, .repeat = 1},
                 .judging = {.min_ratio_to_median = SURVEY_RATIO_TO_MEDIAN,
                             .max_loss_ratios = {SURVEY_LOSS_RATIO, SURVEY_LOSS_RATIO}},
                 .directions = {true, true},
                 .max_retest_rounds = SURVEY_RETEST_ROUNDS},
        .hosts = calloc(host_count, sizeof(struct roster_host)),
        .ports = calloc((size_t)host_count * rail_count, sizeof(struct port_facts)),
    };
    for (uint32_t port = 0; port < host_count * rail_count; port++) {
        struct port_facts *facts = &model->ports[port];
        *facts = (struct port_facts){.number = 1,
                                     .order = (int)(port % rail_count),
                                     .active = true,
                                     .bits_per_s = MODEL_BITS_PER_S};
        text_format(facts->device, sizeof facts->device, "mlx5_%d", facts->order);
        text_format(facts->pci, sizeof facts->pci, "0000:%02x:00.0", facts->order);
        text_format(facts->rail, sizeof facts->rail, "%d", facts->order);
        if (facts->order == 0)
            model->hosts[port / rail_count] =
                (struct roster_host){.answered = true, .port_count = rail_count, .ports = facts};
    }
}

void model_use_pings(struct model *model)
{
    model->spec.judging = (struct judge_rules){.round_trip = true};
    model->spec.directions[1] = false;
}

void model_use_bipartite(struct model *model, uint32_t new_hosts)
{
    model->spec.schedule.pattern.kind = PATTERN_BIPARTITE;
    model->spec.schedule.pattern.first_peer = new_hosts;
    model->spec.schedule.yardsticks = true;
}

void model_free(struct model *model)
{
    survey_free(model->survey);
    roster_free(&model->roster);
    free(model->hosts);
    free(model->ports);
}

double model_uniform(struct model *model)
{
    return (double)(number_random(&model->random) >> 11) * 0x1p-53;
}

static double gaussian(struct model *model)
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
    case FLAW_BAD_PATH:
        return (from == flaw->port && to == flaw->other) ||
               (flaw->variant && to == flaw->port && from == flaw->other);
    default:
        return from == flaw->port || to == flaw->port;
    }
}

static void lose_pings(struct model *model, struct link_reading *reading)
{
    double arrives = (1 - reading->loss_ratio) * (1 - reading->loss_ratio);
    reading->lost = 0;
    for (int ping = 0; ping < MODEL_PINGS; ping++)
        reading->lost += model_uniform(model) > arrives;
    reading->loss_ratio = reading->lost / MODEL_PINGS;
}

static void measure(struct model *model, uint32_t from, uint32_t to, struct link_outcome *outcome,
                    struct link_reading *reading)
{
    double share = 1;
    for (const struct flaw *flaw = model->flaws; flaw < model->flaws + model->flaw_count; flaw++) {
        if (!touches(model, flaw, from, to))
            continue;
        if (flaw->kind == FLAW_DEAD_PORT) {
            outcome->fault = FAULT_RDMA_PATH_BLOCKED;
            outcome->side = FAULT_SIDE_PATH;
        }
        if (flaw->kind == FLAW_LOSSY_PORT)
            reading->loss_ratio += flaw->size;
        share = fmin(share, 1 - flaw->size);
    }
    reading->figure = MODEL_BITS_PER_S * share * (1 + model->noise * gaussian(model));
    reading->lost = 1e6 * reading->loss_ratio;
    if (model->spec.judging.round_trip)
        lose_pings(model, reading);
}

static void run_round(struct model *model, uint32_t *used_in)
{
    struct survey *survey = model->survey;
    const struct pattern_spec *pattern = &model->spec.schedule.pattern;
    for (size_t i = 0; i < survey->round.count; i++) {
        const struct link_trial *trial = &survey->round.trials[i];
        const uint32_t *ends = trial->ports.ends;
        struct link_outcome outcome = {0};
        for (int end = 0; end < 2; end++) {
            if (!pattern_is_shared(pattern->kind) ||
                roster_host_of(&model->roster, ends[end]) != pattern->target)
                assert_true(used_in[ends[end]] != survey->round_number);
            measure(model, ends[end], ends[!end], &outcome, &outcome.readings[end]);
        }
        used_in[ends[0]] = used_in[ends[1]] = survey->round_number;
        if (model->interfere)
            model->interfere(model, trial, &outcome);
        survey_record(survey, i, &outcome, NULL);
    }
}

void model_run(struct model *model)
{
    char error[256];
    for (const struct flaw *flaw = model->flaws; flaw < model->flaws + model->flaw_count; flaw++)
        if (flaw->kind == FLAW_DEAD_PORT && flaw->variant)
            model->ports[flaw->port].active = false;
    assert_true(roster_build(&model->roster, model->hosts, model->host_count,
                             &(struct rail_choice){0}, error, sizeof error));
    model->survey = survey_new(&model->spec, &model->roster, (struct survey_listener){0});
    assert_non_null(model->survey);
    for (uint32_t lane = 0; lane < roster_lane_count(&model->roster); lane++)
        model->survey->lanes[lane] = model->standards;
    uint32_t *used_in = calloc(roster_size(&model->roster), sizeof *used_in);
    for (enum survey_step step; (step = survey_next(model->survey)) != SURVEY_DONE;) {
        for (uint32_t host = 0; host < model->host_count; host++)
            if (schedule_host_in_doubt(model->survey->schedule, host))
                schedule_settle_host(model->survey->schedule, host, model->answer);
        if (step == SURVEY_RUN)
            run_round(model, used_in);
    }
    free(used_in);
    survey_conclude(model->survey);
    assert_int_equal(link_tally_total(&model->survey->tally), survey_planned_links(model->survey));
}

static bool names(const struct model *model, const struct suspect *suspect, const struct flaw *flaw)
{
    const uint32_t *ports = suspect->ports;
    if (flaw->kind == FLAW_BAD_PATH)
        return suspect->scope == SCOPE_PATH &&
               suspect->ways == (flaw->variant ? WAYS_BOTH : WAYS_SEND) &&
               touches(model, flaw, ports[0], ports[1]);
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
    const struct suspects *suspects = &model->survey->suspects;
    size_t named = 0;
    for (size_t f = 0; f < model->flaw_count; f++)
        for (size_t s = 0; s < suspects->count; s++)
            named += names(model, &suspects->items[s], &model->flaws[f]);
    return named == model->flaw_count && suspects->count == named;
}
