/* How often the production scheduling and blame code names the faults of modelled fleets. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "fleet_model.h"

#define SEEDS 1000

typedef void setup_fn(struct model *model);

static uint32_t pick(struct model *model, uint32_t count)
{
    return (uint32_t)(number_random(&model->random) % count);
}

static void draw_fleet(struct model *model, uint64_t seed)
{
    uint64_t random = seed;
    uint32_t hosts = 8 + (uint32_t)(number_random(&random) % 57);
    model_init(model, hosts, 1U << (number_random(&random) % 4), random);
}

/* No two faults are on one host, where one could hide the other. Half are at their mildest. */
static void draw_flaws(struct model *model, enum flaw_kind first, enum flaw_kind last)
{
    uint64_t hosts_used = 0;
    model->flaw_count = 1 + pick(model, MODEL_MAX_FLAWS);
    for (struct flaw *flaw = model->flaws; flaw < model->flaws + model->flaw_count; flaw++) {
        uint32_t rail = pick(model, model->rail_count);
        uint32_t ports[2];
        for (int end = 0; end < 2; end++) {
            uint32_t host;
            do
                host = pick(model, model->host_count);
            while (hosts_used >> host & 1);
            hosts_used |= UINT64_C(1) << host;
            ports[end] = host * model->rail_count + rail;
        }
        *flaw = (struct flaw){first + pick(model, last - first + 1), ports[0], ports[1],
                              pick(model, 2), 0};
        double severity = pick(model, 2) ? model_uniform(model) : 0;
        double least_loss = model->spec.judging.round_trip ? 0.05 : 0.01;
        flaw->size =
            flaw->kind == FLAW_LOSSY_PORT ? least_loss + 0.2 * severity : 0.25 + 0.65 * severity;
    }
}

/* A sweep with any miss or any extra suspect counts as missing all its faults. */
static void assert_accurate(setup_fn *setup, const char *what)
{
    size_t faults = 0;
    size_t named = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct model model;
        draw_fleet(&model, seed);
        setup(&model);
        model_run(&model);
        faults += model.flaw_count;
        named += model_named_exactly(&model) ? model.flaw_count : 0;
        model_free(&model);
    }
    print_message("%s: %zu of %zu faults named exactly\n", what, named, faults);
    assert_true(100 * named >= 99 * faults);
}

static void any_flaws(struct model *model)
{
    draw_flaws(model, 0, FLAW_KIND_COUNT - 1);
}

/* A sparse pattern would not cross most paths. */
static void port_flaws_in(struct model *model, enum pattern_kind pattern)
{
    model->spec.schedule.pattern.kind = pattern;
    any_flaws(model);
    for (size_t i = 0; i < model->flaw_count; i++)
        if (model->flaws[i].kind == FLAW_BAD_PATH)
            model->flaws[i].kind = FLAW_SLOW_SENDER;
}

static void ring(struct model *model)
{
    port_flaws_in(model, PATTERN_RING);
}

static void bisection(struct model *model)
{
    port_flaws_in(model, PATTERN_BISECTION);
}

/* One to three new hosts, of which the first has a fault. */
static void bipartite(struct model *model)
{
    port_flaws_in(model, PATTERN_BIPARTITE);
    model_use_bipartite(model, 1 + pick(model, 3));
    struct flaw *flaw = model->flaws;
    for (size_t i = 0; i < model->flaw_count; i++)
        if (model->flaws[i].port < model->rail_count)
            flaw = &model->flaws[i];
    flaw->port %= model->rail_count;
    /* When the only new port of a rail is dead, no link reaches its peers' faults. */
    if (flaw->kind == FLAW_DEAD_PORT && model->spec.schedule.pattern.first_peer == 1) {
        model->flaws[0] = *flaw;
        model->flaw_count = 1;
    }
}

static void pings(struct model *model)
{
    model_use_pings(model);
    draw_flaws(model, FLAW_DEAD_PORT, FLAW_LOSSY_PORT);
}

static void names_the_faults_in_all_pairs(void **state)
{
    (void)state;
    assert_accurate(any_flaws, "all pairs");
}

static void names_the_faults_in_sparse_patterns(void **state)
{
    (void)state;
    assert_accurate(ring, "ring");
    assert_accurate(bisection, "bisection");
    assert_accurate(bipartite, "bipartite");
}

static void names_ports_that_lose_a_ping_now_and_then(void **state)
{
    (void)state;
    assert_accurate(pings, "pings");
}

static void healthy_fleets_pass_without_suspects(void **state)
{
    (void)state;
    uint64_t retests = 0;
    for (uint64_t seed = 1; seed <= UINT64_C(2) * SEEDS; seed++) {
        struct model model;
        draw_fleet(&model, seed);
        if (seed > SEEDS)
            model_use_bipartite(&model, 1 + pick(&model, 3));
        model_run(&model);
        assert_int_equal(model.survey->suspects.count, 0);
        assert_int_equal(model.survey->tally.counts[VERDICT_PASS],
                         survey_planned_links(model.survey));
        retests += model.survey->retests;
        model_free(&model);
    }
    assert_true(retests > 0); /* noise did put links under the floor */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_the_faults_in_all_pairs),
        cmocka_unit_test(names_the_faults_in_sparse_patterns),
        cmocka_unit_test(names_ports_that_lose_a_ping_now_and_then),
        cmocka_unit_test(healthy_fleets_pass_without_suspects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
