/* How often the production scheduling and blame code names the faults of modelled fleets. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "fleet_model.h"

#define SEEDS 1000

typedef void setup_fn(struct model *model);

static void draw_fleet(struct model *model, uint64_t seed)
{
    uint64_t random = seed;
    uint32_t hosts = 8 + (uint32_t)(number_random(&random) % 57);
    uint64_t model_seed = random;
    model_init(model, hosts, 1U << (number_random(&random) % 4), model_seed);
}

/* Half are at their mildest. */
static double draw_size(struct model *model, enum flaw_kind kind)
{
    double severity = model_pick(model, 2) ? model_uniform(model) : 0;
    if (kind == FLAW_LOSSY_PORT)
        return (model->spec.judging.round_trip ? 0.05 : 0.01) + 0.2 * severity;
    if (kind == FLAW_RETRANSMITTING_PORT)
        return 0.005 + 0.05 * severity;
    return kind == FLAW_LATE_PORT ? 17 + 100 * severity : 0.25 + 0.65 * severity;
}

/* Each on a host of its own. */
static void draw_flaws(struct model *model, enum flaw_kind first, enum flaw_kind last)
{
    uint64_t hosts_used = 0;
    model->flaw_count = 1 + model_pick(model, MODEL_MAX_FLAWS);
    for (struct flaw *flaw = model->flaws; flaw < model->flaws + model->flaw_count; flaw++) {
        uint32_t rail = model_pick(model, model->rail_count);
        uint32_t ports[2];
        for (int end = 0; end < 2; end++) {
            uint32_t host;
            do
                host = model_pick(model, model->host_count);
            while (hosts_used >> host & 1);
            hosts_used |= UINT64_C(1) << host;
            ports[end] = host * model->rail_count + rail;
        }
        *flaw = (struct flaw){first + model_pick(model, last - first + 1), ports[0], ports[1],
                              .variant = model_pick(model, 2)};
        flaw->size = draw_size(model, flaw->kind);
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
    model_use_bipartite(model, 1 + model_pick(model, 3));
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

/* On two of its ports. A slow host would hide the other fault, which is on one of them. */
static void two_on_one_host(struct model *model)
{
    struct flaw *flaws = model->flaws;
    do
        any_flaws(model);
    while (model->flaw_count < 2 || flaws[0].kind == FLAW_SLOW_HOST ||
           flaws[1].kind == FLAW_SLOW_HOST);
    if (model->rail_count == 1)
        return;
    uint32_t first = flaws[0].port - flaws[0].port % model->rail_count;
    uint32_t rail =
        (flaws[0].port + 1 + model_pick(model, model->rail_count - 1)) % model->rail_count;
    flaws[1].port = first + rail;
    flaws[1].other += rail - flaws[1].other % model->rail_count;
}

static void among_jobs(struct model *model)
{
    model->disturbances = 0.05;
    model->congestion = 0.05;
    any_flaws(model);
}

/* With a fault of a port beside it, which may be on that rail. */
static void slow_rail(struct model *model)
{
    draw_flaws(model, FLAW_DEAD_PORT, FLAW_KIND_COUNT - 1);
    model->flaws[0].kind = FLAW_SLOW_RAIL;
    model->flaws[0].size = 0.6 + 0.35 * model_uniform(model);
}

static void late_ports(struct model *model)
{
    model_use_pings(model);
    model->disturbances = 0.01;
    draw_flaws(model, FLAW_LATE_PORT, FLAW_LATE_PORT);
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

static void names_ports_by_their_pings(void **state)
{
    (void)state;
    assert_accurate(pings, "pings");
    assert_accurate(late_ports, "late pings");
}

static void names_faults_that_come_together(void **state)
{
    (void)state;
    assert_accurate(two_on_one_host, "two on one host");
    assert_accurate(slow_rail, "a slow rail");
    assert_accurate(among_jobs, "among jobs");
}

/* Up to a fifth of the bandwidth tests, and a hundredth of the pings. */
static void healthy_fleets_never_fail_for_what_disturbs_them(void **state)
{
    (void)state;
    unsigned passed = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct model model;
        draw_fleet(&model, seed);
        model.disturbances = (seed % 2 ? 0.2 : 0.01) * model_uniform(&model);
        model.congestion = 0.2 * model_uniform(&model) * (double)(seed % 2);
        if (seed % 2 == 0)
            model_use_pings(&model);
        model_run(&model);
        assert_int_equal(model.planner->suspects.count, 0);
        assert_int_equal(model.planner->tally.counts[VERDICT_FAIL], 0);
        passed += model.planner->tally.counts[VERDICT_INCONCLUSIVE] == 0;
        model_free(&model);
    }
    print_message("disturbed: %u of %d fleets passed, and the rest were inconclusive\n", passed,
                  SEEDS);
    assert_true(passed > SEEDS / 2);
}

static void healthy_fleets_pass_without_suspects(void **state)
{
    (void)state;
    uint64_t retests = 0;
    for (uint64_t seed = 1; seed <= UINT64_C(2) * SEEDS; seed++) {
        struct model model;
        draw_fleet(&model, seed);
        if (seed > SEEDS)
            model_use_bipartite(&model, 1 + model_pick(&model, 3));
        model_run(&model);
        assert_int_equal(model.planner->suspects.count, 0);
        assert_int_equal(model.planner->tally.counts[VERDICT_PASS],
                         planner_planned_links(model.planner));
        retests += model.planner->retests;
        model_free(&model);
    }
    assert_true(retests > 0); /* noise did put links under the floor */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_the_faults_in_all_pairs),
        cmocka_unit_test(names_the_faults_in_sparse_patterns),
        cmocka_unit_test(names_ports_by_their_pings),
        cmocka_unit_test(names_faults_that_come_together),
        cmocka_unit_test(healthy_fleets_never_fail_for_what_disturbs_them),
        cmocka_unit_test(healthy_fleets_pass_without_suspects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
