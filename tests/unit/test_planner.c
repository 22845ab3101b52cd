/* Patterns, rounds and verdicts on modelled fleets. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "fleet_model.h"

#define MAX_HOSTS 13

static uint64_t count_of(const struct model *model, enum verdict verdict)
{
    return model->planner->tally.counts[verdict];
}

static void quiet_fleet(struct model *model, uint32_t hosts, uint32_t rails)
{
    model_init(model, hosts, rails, 1);
    model->noise = 0;
}

static void add_flaw(struct model *model, struct flaw flaw)
{
    model->flaws[model->flaw_count++] = flaw;
}

static const struct suspect *only_suspect(const struct model *model)
{
    assert_int_equal(model->planner->suspects.count, 1);
    return model->planner->suspects.items;
}

static void assert_covers(struct pattern_spec pattern)
{
    struct model model;
    unsigned met[MAX_HOSTS][MAX_HOSTS] = {{0}};
    bool tested[MAX_HOSTS] = {false};
    quiet_fleet(&model, pattern.host_count, 1);
    model.spec.schedule.pattern = pattern;
    model.spec.directions[1] = false;
    model_run(&model);
    assert_int_equal(count_of(&model, VERDICT_PASS), pattern_pair_count(&pattern));
    assert_int_equal(model.planner->round_number, schedule_round_count(model.planner->schedule));
    for (size_t i = 0; i < model.planner->link_count; i++) {
        const uint32_t *ends = model.planner->links[i].ends;
        assert_int_equal(met[ends[0]][ends[1]] + met[ends[1]][ends[0]], 0);
        met[ends[0]][ends[1]]++;
        tested[ends[0]] = tested[ends[1]] = true;
        assert_int_equal(ends[0] == ends[1], pattern.kind == PATTERN_LOOPBACK);
        if (pattern.kind == PATTERN_BIPARTITE)
            assert_true(ends[0] < pattern.first_peer && ends[1] >= pattern.first_peer);
        if (pattern_is_shared(pattern.kind))
            assert_int_equal(ends[pattern.kind == PATTERN_INCAST], pattern.target);
    }
    for (uint32_t host = 0; host < pattern.host_count; host++)
        assert_true(tested[host]);
    if (pattern.kind == PATTERN_ALL_PAIRS)
        assert_int_equal(model.planner->round_number,
                         pattern.host_count - 1 + pattern.host_count % 2);
    model_free(&model);
}

static void every_pattern_covers_every_host_and_no_pair_twice(void **state)
{
    (void)state;
    for (enum pattern_kind kind = 0; kind < PATTERN_PAIRS; kind++)
        for (uint32_t hosts = 2; hosts <= MAX_HOSTS; hosts++)
            for (uint32_t seed = 0; seed < hosts - 1; seed++)
                assert_covers((struct pattern_spec){.kind = kind,
                                                    .host_count = hosts,
                                                    .first_peer = seed + 1,
                                                    .target = seed,
                                                    .seed = seed});
    const struct pair chain[] = {{{0, 1}}, {{1, 2}}, {{2, 3}}, {{3, 4}}};
    assert_covers((struct pattern_spec){
        .kind = PATTERN_PAIRS, .host_count = 5, .pairs = chain, .pair_count = 4});
}

static void crosses_rails_repeats_and_limits_concurrency(void **state)
{
    (void)state;
    struct model model;
    quiet_fleet(&model, 4, 3);
    model.spec.schedule.cross_rails = true;
    model.spec.schedule.repeat = 2;
    model.spec.schedule.max_concurrent = 4;
    model_run(&model);
    for (uint32_t rail_pair = 0; rail_pair < 9; rail_pair++)
        assert_int_equal(model.planner->rail_pairs[rail_pair].tally.counts[VERDICT_PASS], 12 * 2);
    assert_int_equal(model.planner->round_number, 3 * 3 * 2 * 2);
    model_free(&model);
}

static void two_hosts_leave_blame_undecided(void **state)
{
    (void)state;
    struct model model;
    quiet_fleet(&model, 2, 4);
    add_flaw(&model, (struct flaw){FLAW_SLOW_SENDER, .port = 2, .size = 0.5});
    model_run(&model);
    assert_int_equal(only_suspect(&model)->scope, SCOPE_UNDECIDED);
    assert_int_equal(only_suspect(&model)->ports[0], 2);
    assert_int_equal(only_suspect(&model)->ports[1], 6);
    model_free(&model);
}

static void three_hosts_are_enough_for_any_one_fault(void **state)
{
    (void)state;
    for (uint32_t hosts = 3; hosts <= 5; hosts++) {
        for (unsigned variant = 0; variant < 2 * FLAW_KIND_COUNT; variant++) {
            struct model model;
            quiet_fleet(&model, hosts, 2);
            add_flaw(&model, (struct flaw){variant / 2, 3, 5, variant % 2, .size = 0.5});
            model_run(&model);
            if (!model_named_exactly(&model))
                fail_msg("%u hosts, fault %u", hosts, variant);
            model_free(&model);
        }
    }
}

static void two_bad_paths_do_not_condemn_the_port_they_share(void **state)
{
    (void)state;
    struct model model;
    quiet_fleet(&model, 6, 1);
    add_flaw(&model, (struct flaw){FLAW_BAD_PATH, 0, 1, true, .size = 0.5});
    add_flaw(&model, (struct flaw){FLAW_BAD_PATH, 0, 2, true, .size = 0.5});
    model_run(&model);
    assert_true(model_named_exactly(&model));
    model_free(&model);
}

static void one_way_tests_are_retested_the_same_way(void **state)
{
    (void)state;
    for (int left_out = 0; left_out < 2; left_out++) {
        struct model model;
        quiet_fleet(&model, 8, 1);
        model.spec.directions[left_out] = false;
        add_flaw(&model, (struct flaw){FLAW_SLOW_RECEIVER, .port = 3, .size = 0.5});
        model_run(&model);
        assert_true(model_named_exactly(&model));
        model_free(&model);
    }
}

static void a_broken_port_sits_out(void **state)
{
    (void)state;
    struct model model;
    quiet_fleet(&model, 16, 1);
    add_flaw(&model, (struct flaw){FLAW_DEAD_PORT, .port = 5});
    model_run(&model);
    assert_true(model_named_exactly(&model));
    assert_int_equal(count_of(&model, VERDICT_FAIL), 2 * 2);
    assert_int_equal(count_of(&model, VERDICT_INCONCLUSIVE), 2 * 13);
    model_free(&model);
}

static void a_low_link_rate_explains_its_links(void **state)
{
    (void)state;
    struct model model;
    quiet_fleet(&model, 4, 2);
    model.ports[3].bits_per_s /= 2;
    add_flaw(&model, (struct flaw){FLAW_SLOW_SENDER, .port = 3, .size = 0.5});
    model_run(&model);
    assert_int_equal(only_suspect(&model)->reason, REASON_LOW_RATE);
    assert_int_equal(model.planner->retests, 0);
    model_free(&model);
}

static void upset_host_2(struct model *model, const struct link_trial *trial,
                         struct link_outcome *outcome, enum fault_code fault)
{
    for (int end = 0; end < 2; end++) {
        if (port_matrix_host_of(&model->matrix, trial->ports.ends[end]) == 2) {
            *outcome = (struct link_outcome){.fault = fault, .side = end};
            model->interferences++;
        }
    }
}

static void lose_host(struct model *model, const struct link_trial *trial,
                      struct link_outcome *outcome)
{
    upset_host_2(model, trial, outcome, FAULT_PEER_LOST);
}

static void occupy_host(struct model *model, const struct link_trial *trial,
                        struct link_outcome *outcome)
{
    upset_host_2(model, trial, outcome, FAULT_QUEUE_TIMEOUT);
}

static void occupy_host_once(struct model *model, const struct link_trial *trial,
                             struct link_outcome *outcome)
{
    if (model->interferences == 0)
        occupy_host(model, trial, outcome);
}

static void an_unusable_host_costs_its_own_links_and_few_tries(void **state)
{
    (void)state;
    const struct {
        void (*interfere)(struct model *, const struct link_trial *, struct link_outcome *);
        enum fault_code answer;
        unsigned tries;
        unsigned untested;
    } cases[] = {
        {lose_host, FAULT_PEER_UNREACHABLE, 1, 22},
        {occupy_host, FAULT_NONE, 3, 22},
        {occupy_host_once, FAULT_NONE, 1, 0},
        {lose_host, FAULT_NONE, 3, 22}, /* it answers the coordinator, but no partner */
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct model model;
        quiet_fleet(&model, 12, 1);
        model.interfere = cases[i].interfere;
        model.answer = cases[i].answer;
        model_run(&model);
        assert_int_equal(model.interferences, cases[i].tries);
        assert_int_equal(count_of(&model, VERDICT_INCONCLUSIVE), cases[i].untested);
        assert_int_equal(count_of(&model, VERDICT_PASS), 12 * 11 - cases[i].untested);
        assert_int_equal(model.planner->suspects.count, 0);
        model_free(&model);
    }
}

static void congest_first_round(struct model *model, const struct link_trial *trial,
                                struct link_outcome *outcome)
{
    (void)trial;
    if (model->interferences++ == 0)
        outcome->readings[0].figure /= 2;
}

static void a_clear_miss_stays_failed_though_it_passes_alone(void **state)
{
    (void)state;
    struct model model;
    quiet_fleet(&model, 8, 1);
    model.interfere = congest_first_round;
    model_run(&model);
    assert_int_equal(count_of(&model, VERDICT_FAIL), 1);
    assert_int_equal(model.planner->suspects.count, 0);
    assert_int_equal(model.planner->suspects.transient, 1);
    model_free(&model);
}

static void nobody_is_named_without_a_retest(void **state)
{
    (void)state;
    struct model model;
    quiet_fleet(&model, 8, 1);
    model.spec.max_retest_rounds = 0;
    add_flaw(&model, (struct flaw){FLAW_SLOW_SENDER, .port = 3, .size = 0.5});
    model_run(&model);
    assert_int_equal(model.planner->suspects.count, 0);
    assert_int_equal(model.planner->suspects.unsettled, 7);
    model_free(&model);
}

static void a_port_is_named_again_from_its_own_links_alone(void **state)
{
    (void)state;
    const struct pair failed[] = {{{0, 2}}, {{2, 1}}, {{3, 2}}};
    for (enum flaw_kind kind = FLAW_SLOW_SENDER; kind <= FLAW_SLOW_HOST; kind++) {
        struct model model;
        quiet_fleet(&model, 4, 1);
        model.spec.schedule.only = failed;
        model.spec.schedule.only_count = 3;
        model.standards.reference = MODEL_BITS_PER_S;
        add_flaw(&model, (struct flaw){kind, .port = 2, .size = 0.5});
        model_run(&model);
        assert_true(model_named_exactly(&model));
        model_free(&model);
    }
}

static void a_slow_new_host_is_held_against_its_peers(void **state)
{
    (void)state;
    for (uint32_t peers = 2; peers <= 8; peers++) {
        for (unsigned variant = 0; variant < 2 * FLAW_BAD_PATH; variant++) {
            struct model model;
            quiet_fleet(&model, 1 + peers, 2);
            model_use_bipartite(&model, 1);
            model.spec.schedule.cross_rails = variant % 2;
            add_flaw(&model, (struct flaw){variant / 2, .port = 1, .size = 0.25});
            model_run(&model);
            if (!model_named_exactly(&model))
                fail_msg("%u peers, fault %u", peers, variant);
            assert_float_equal(model.planner->rail_pairs[3].reference / MODEL_BITS_PER_S, 1, 1e-6);
            model_free(&model);
        }
    }
}

static void mend_for_retests(struct model *model, const struct link_trial *trial,
                             struct link_outcome *outcome)
{
    (void)trial;
    if (model->planner->phase == PHASE_RETESTS)
        outcome->readings[0].figure = outcome->readings[1].figure = MODEL_BITS_PER_S;
}

static void narrow_misses_that_recur_are_not_noise(void **state)
{
    (void)state;
    const struct {
        enum flaw_kind kind;
        uint32_t repeat;
        uint64_t failed;
    } cases[] = {{FLAW_SLOW_SENDER, 2, 6}, {FLAW_BAD_PATH, 4, 4}, {FLAW_BAD_PATH, 1, 0}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct model model;
        quiet_fleet(&model, 4, 1);
        model.spec.schedule.repeat = cases[i].repeat;
        model.interfere = mend_for_retests;
        add_flaw(&model, (struct flaw){cases[i].kind, 2, 3, false, .size = 0.15});
        model_run(&model);
        assert_int_equal(count_of(&model, VERDICT_FAIL), cases[i].failed);
        assert_int_equal(model.planner->suspects.transient, cases[i].failed);
        for (uint32_t port = 0; port < 4; port++)
            assert_int_equal(
                record_fails_under_load(&model.planner->evidence.records[port][WAY_SEND]),
                port == 2 && cases[i].kind == FLAW_SLOW_SENDER);
        model_free(&model);
    }
}

static void put_host_4_further(struct model *model, const struct link_trial *trial,
                               struct link_outcome *outcome)
{
    (void)model;
    outcome->readings[0].figure =
        trial->ports.ends[0] == 4 || trial->ports.ends[1] == 4 ? 3000 : 2000;
}

static void round_trips_are_held_against_the_baselines_longest(void **state)
{
    (void)state;
    for (int was_further = 0; was_further < 2; was_further++) {
        struct model model;
        quiet_fleet(&model, 5, 1);
        model_use_pings(&model);
        model.spec.judging.max_drop_ratio = 0.1;
        model.standards =
            (struct rail_pair){.baseline = 2000, .baseline_max = was_further ? 3000 : 2000};
        model.interfere = put_host_4_further;
        model_run(&model);
        assert_int_equal(count_of(&model, VERDICT_FAIL), was_further ? 0 : 4);
        model_free(&model);
    }
}

static void wall_off_rack(struct model *model, const struct link_trial *trial,
                          struct link_outcome *outcome)
{
    (void)model;
    if (trial->ports.ends[0] >= 8 || trial->ports.ends[1] >= 8)
        *outcome =
            (struct link_outcome){.fault = FAULT_PEER_UNREACHABLE, .side = FAULT_SIDE_REMOTE};
}

static void good_hosts_are_kept_beside_a_rack_that_is_walled_off(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct model model;
        quiet_fleet(&model, 8 + 5, 1);
        model.spec.schedule.pattern.seed = seed;
        model.interfere = wall_off_rack;
        model_run(&model);
        assert_int_equal(count_of(&model, VERDICT_PASS), 8 * 7);
        for (uint32_t host = 0; host < model.host_count; host++)
            assert_int_equal(host_health_fault(schedule_health(model.planner->schedule), host) !=
                                 FAULT_NONE,
                             host >= 8);
        model_free(&model);
    }
}

static void a_port_that_was_busy_rejoins_the_pattern(void **state)
{
    (void)state;
    struct model model;
    quiet_fleet(&model, 32, 1);
    model.interfere = occupy_host_once;
    model_run(&model);
    assert_int_equal(count_of(&model, VERDICT_PASS), 32 * 31);
    assert_int_equal(model.planner->round_number, 31 + 1 + 4);
    model_free(&model);
}

static void cut_pairs_off_for_a_while(struct model *model, const struct link_trial *trial,
                                      struct link_outcome *outcome)
{
    (void)trial;
    if (model->recalls > 20)
        *outcome = (struct link_outcome){.fault = FAULT_PEER_LOST, .side = FAULT_SIDE_REMOTE};
}

static void an_outage_that_the_coordinator_does_not_see_costs_no_link(void **state)
{
    (void)state;
    struct model model;
    quiet_fleet(&model, 12, 2);
    model.interfere = cut_pairs_off_for_a_while;
    model.recalls = 60;
    model_run(&model);
    assert_int_equal(count_of(&model, VERDICT_PASS), 2 * 12 * 11);
    model_free(&model);
}

static void a_host_that_answers_and_never_works_is_given_up(void **state)
{
    (void)state;
    struct model model;
    quiet_fleet(&model, 12, 1);
    model.interfere = lose_host;
    model.recalls = 20;
    model_run(&model);
    assert_int_equal(count_of(&model, VERDICT_INCONCLUSIVE), 22);
    assert_in_range(model.interferences, 20, 3 + 20);
    for (uint32_t host = 0; host < model.host_count; host++)
        assert_int_equal(host_health_fault(schedule_health(model.planner->schedule), host) !=
                             FAULT_NONE,
                         host == 2);
    model_free(&model);
}

static void count_tests(struct model *model, const struct link_trial *trial,
                        struct link_outcome *outcome)
{
    (void)trial, (void)outcome;
    model->interferences++;
}

static void a_resumed_sweep_of_millions_runs_only_what_is_left(void **state)
{
    (void)state;
    struct model first;
    struct model second;
    struct model *models[] = {&first, &second};
    for (int i = 0; i < 2; i++) {
        quiet_fleet(models[i], 360, 8);
        models[i]->spec.schedule.repeat = 2;
    }
    model_run(&first);
    /* The first of the tests that are left has one of its two links. */
    second.taken = first.planner->links;
    second.taken_count = first.planner->link_count - 1999;
    second.interfere = count_tests;
    model_run(&second);
    assert_int_equal(second.interferences, 1000);
    assert_int_equal(count_of(&second, VERDICT_PASS), 2 * 8 * 360 * 359);
    model_free(&first);
    model_free(&second);
}

static void ten_million_links(void **state)
{
    (void)state;
    struct model model;
    model_init(&model, 1120, 8, 1);
    add_flaw(&model, (struct flaw){FLAW_SLOW_RECEIVER, .port = 4321, .size = 0.25});
    model_run(&model);
    assert_true(model.planner->link_count > 10000000);
    assert_true(model_named_exactly(&model));
    assert_int_equal(count_of(&model, VERDICT_FAIL), 1119);
    model_free(&model);
}

/* Flows that collide spread a healthy all-to-all's links over 30% to 100% of the rate. */
static void run_all_to_all(struct model *model)
{
    uint32_t ports = port_matrix_size(&model->matrix);
    for (uint32_t from = 0; model->planner->phase == PHASE_PATTERN && from < ports; from++) {
        for (uint32_t i = 1; i < model->host_count; i++) {
            bool is_slow = model->flaw_count > 0 && from == model->flaws[0].port;
            struct link_outcome outcome = {0};
            outcome.readings[0].figure =
                MODEL_BITS_PER_S * (0.3 + 0.7 * model_uniform(model)) / (is_slow ? 2 : 1);
            struct collective_link link = {
                .ports = {{from, (from + i * model->rail_count) % ports}},
                .qps = 1,
                .heard_from = PORT_MATRIX_NO_PORT};
            planner_record_collective(model->planner, link, &outcome, NULL);
        }
    }
}

static void an_uneven_all_to_all_fails_only_for_a_slow_port(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 6; seed++) {
        struct model model;
        model_init(&model, 128, 4, seed);
        model.spec.schedule.pattern.kind = PATTERN_ALL_TO_ALL;
        model.spec.schedule.collective = model.spec.judging.collective = true;
        model.spec.directions[1] = false;
        model.begin_round = run_all_to_all;
        if (seed % 2)
            add_flaw(&model, (struct flaw){FLAW_SLOW_SENDER, .port = 77, .size = 0.5});
        model_run(&model);
        assert_true(model_named_exactly(&model));
        assert_in_range(count_of(&model, VERDICT_FAIL), seed % 2 * 120, seed % 2 * 127);
        assert_int_equal(count_of(&model, VERDICT_PASS) + count_of(&model, VERDICT_FAIL),
                         4 * 128 * 127);
        assert_in_range(model.planner->retest_rounds, 1, 6);
        model_free(&model);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pattern_covers_every_host_and_no_pair_twice),
        cmocka_unit_test(crosses_rails_repeats_and_limits_concurrency),
        cmocka_unit_test(two_hosts_leave_blame_undecided),
        cmocka_unit_test(three_hosts_are_enough_for_any_one_fault),
        cmocka_unit_test(two_bad_paths_do_not_condemn_the_port_they_share),
        cmocka_unit_test(one_way_tests_are_retested_the_same_way),
        cmocka_unit_test(a_broken_port_sits_out),
        cmocka_unit_test(a_low_link_rate_explains_its_links),
        cmocka_unit_test(an_unusable_host_costs_its_own_links_and_few_tries),
        cmocka_unit_test(a_clear_miss_stays_failed_though_it_passes_alone),
        cmocka_unit_test(nobody_is_named_without_a_retest),
        cmocka_unit_test(a_port_is_named_again_from_its_own_links_alone),
        cmocka_unit_test(a_slow_new_host_is_held_against_its_peers),
        cmocka_unit_test(narrow_misses_that_recur_are_not_noise),
        cmocka_unit_test(round_trips_are_held_against_the_baselines_longest),
        cmocka_unit_test(good_hosts_are_kept_beside_a_rack_that_is_walled_off),
        cmocka_unit_test(a_port_that_was_busy_rejoins_the_pattern),
        cmocka_unit_test(an_outage_that_the_coordinator_does_not_see_costs_no_link),
        cmocka_unit_test(a_host_that_answers_and_never_works_is_given_up),
        cmocka_unit_test(a_resumed_sweep_of_millions_runs_only_what_is_left),
        cmocka_unit_test(an_uneven_all_to_all_fails_only_for_a_slow_port),
        cmocka_unit_test(ten_million_links),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
