/* How well the production code names the faults of modelled fabrics. With SHOW=1 in the environment
 * it prints those that it misses. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "fabric_cases.h"
#include "localize/fabric_blame.h"

/* The arguments, if there are any: ./dev test --full gives more fabrics, and larger ones. */
static unsigned fabrics = 200;
static unsigned most_hosts = 256;
static uint64_t first_seed = 1;

/* Frees it. */
static bool sweeps_exactly(struct clos *clos, uint64_t seed)
{
    model_run(&clos->model);
    bool exact = cases_named_exactly(clos);
    if (!exact && getenv("SHOW")) {
        print_message("seed %u: ", (unsigned)seed);
        cases_print(clos);
    }
    clos_free(clos);
    return exact;
}

static void names_up_to_three_faults(void **state)
{
    (void)state;
    unsigned named = 0;
    for (uint64_t seed = first_seed; seed < first_seed + fabrics; seed++) {
        struct clos clos;
        cases_draw_fabric(&clos, seed, most_hosts, cases_knowledge(seed));
        cases_add_faults(&clos);
        named += sweeps_exactly(&clos, seed);
    }
    print_message("%u of %u fabrics had all their faults named exactly\n", named, fabrics);
    assert_true(100 * named >= 97 * fabrics);
}

/* Most of them are oversubscribed. */
static void healthy_fabrics_pass(void **state)
{
    (void)state;
    for (uint64_t seed = first_seed; seed < first_seed + fabrics; seed++) {
        struct clos clos;
        cases_draw_fabric(&clos, seed, most_hosts, seed % 4 ? cases_knowledge(seed) : KNOWS_LEAVES);
        if (seed % 3 == 0)
            clos.model.spec.schedule.pattern.kind = PATTERN_BISECTION;
        model_run(&clos.model);
        const struct planner *planner = clos.model.planner;
        assert_int_equal(planner->suspects.count, 0);
        assert_int_equal(planner->tally.counts[VERDICT_PASS], planner_planned_links(planner));
        assert_int_equal(planner->coverage.covered, planner->coverage.known);
        assert_int_equal(planner->coverage.known > 0, clos.knowledge != KNOWS_LEAVES);
        clos_free(&clos);
    }
}

/* One of its uplinks is bad, or the leaf itself. */
static void names_the_leaf_where_routes_are_hidden(void **state)
{
    (void)state;
    unsigned named = 0;
    for (uint64_t seed = first_seed; seed < first_seed + fabrics; seed++) {
        struct clos clos;
        cases_draw_fabric(&clos, seed, 64, KNOWS_LEAVES);
        do {
            clos.fault_count = 0;
            cases_add_fault(&clos, seed % 4 ? SCOPE_UPLINK : SCOPE_SWITCH);
        } while (clos.fault_count == 0 || clos_tier_of(&clos, clos.faults[0].switches[0]) > 0);
        named += sweeps_exactly(&clos, seed);
    }
    print_message("%u of %u leaves were named\n", named, fabrics);
    assert_true(100 * named >= 90 * fabrics);
}

/* Leaves of `size` hosts, one spine, and nothing known of them. */
static void make_flat(struct clos *clos, uint32_t leaves, uint32_t size, uint32_t rails,
                      uint64_t seed)
{
    *clos = (struct clos){
        .knowledge = KNOWS_NOTHING, .hosts_per_leaf = size, .leaves_per_pod = leaves, .spines = 1};
    model_init(&clos->model, leaves * size, rails, seed);
    clos_init(clos);
}

static void assert_parts_first_leaf(const struct clos *clos, const struct suspect *suspect)
{
    uint32_t rails = clos->model.rail_count;
    assert_int_equal(suspect->scope, SCOPE_GROUP);
    assert_int_equal(suspect->ways, WAYS_BOTH);
    unsigned first = suspect->sides[0];
    for (uint32_t host = 0; host < clos->model.host_count; host++)
        assert_int_equal(suspect->sides[(size_t)host * rails],
                         host < clos->hosts_per_leaf ? first : first ^ (SIDE_FROM | SIDE_TO));
}

static void folds_failures_into_a_group_without_a_topology(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 24; seed++) {
        struct clos clos;
        enum harm_kind harm = seed % 3;
        make_flat(&clos, 2, 4U << seed / 3 % 4, 1, seed);
        clos.faults[clos.fault_count++] =
            (struct clos_fault){SCOPE_UPLINK, harm, 0.7, .ways = WAYS_BOTH};
        model_run(&clos.model);
        const struct planner *planner = clos.model.planner;

        assert_int_equal(planner->suspects.count, 1);
        assert_parts_first_leaf(&clos, planner->suspects.items);
        if (harm != HARM_DEAD)
            assert_in_range(planner->retest_rounds, 3, 6);
        clos_free(&clos);
    }
}

static void a_bad_port_beside_a_group_is_named_too(void **state)
{
    (void)state;
    struct clos clos;
    make_flat(&clos, 2, 8, 1, 1);
    clos.faults[clos.fault_count++] =
        (struct clos_fault){SCOPE_UPLINK, HARM_SLOW, 0.7, .ways = WAYS_BOTH};
    clos.model.flaws[clos.model.flaw_count++] = (struct flaw){FLAW_SLOW_SENDER, 11, .size = 0.5};
    model_run(&clos.model);
    const struct suspects *suspects = &clos.model.planner->suspects;
    assert_int_equal(suspects->count, 2);
    assert_parts_first_leaf(&clos, &suspects->items[0]);
    assert_true(model_names(&clos.model, &suspects->items[1], clos.model.flaws));
    clos_free(&clos);
}

static void an_oversubscribed_link_between_two_groups_is_no_fault(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 12; seed++) {
        struct clos clos;
        make_flat(&clos, 2, 4U << seed % 3, 1 + seed % 2, seed);
        model_run(&clos.model);
        assert_int_equal(clos.model.planner->suspects.count, 0);
        assert_int_equal(clos.model.planner->tally.counts[VERDICT_FAIL], 0);
        clos_free(&clos);
    }
}

static void oversubscription_among_several_unknown_leaves_is_no_fault(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 12; seed++) {
        struct clos clos = {.knowledge = KNOWS_NOTHING,
                            .hosts_per_leaf = 8,
                            .leaves_per_pod = 4,
                            .spines = 2U << seed % 3};
        model_init(&clos.model, 24 + 8 * (seed % 2), 1, seed);
        clos_init(&clos);
        model_run(&clos.model);
        assert_int_equal(clos.model.planner->suspects.count, 0);
        assert_int_equal(clos.model.planner->tally.counts[VERDICT_FAIL], 0);
        clos_free(&clos);
    }
}

static void a_bad_path_does_not_hide_among_links_that_share(void **state)
{
    (void)state;
    for (uint32_t leaves = 2; leaves <= 4; leaves++) {
        struct clos clos;
        make_flat(&clos, leaves, 4, 1, leaves);
        clos.model.flaws[clos.model.flaw_count++] = (struct flaw){FLAW_BAD_PATH, 1, 6, .size = 0.9};
        assert_true(sweeps_exactly(&clos, leaves));
    }
}

/* All the flows through the uplinks are then its own, and equally slow. */
static void a_slow_host_alone_on_its_leaf_is_named(void **state)
{
    (void)state;
    for (enum knowledge knowledge = 0; knowledge <= KNOWS_NOTHING; knowledge++) {
        struct clos clos = {
            .knowledge = knowledge, .hosts_per_leaf = 8, .leaves_per_pod = 2, .spines = 4};
        model_init(&clos.model, 9, 1, 1);
        clos.model.flaws[clos.model.flaw_count++] = (struct flaw){FLAW_SLOW_HOST, 8, .size = 0.3};
        clos_init(&clos);
        assert_true(sweeps_exactly(&clos, knowledge));
    }
}

/* With few hosts, the first flows that fail cross both directions, or share a port. */
static void a_cable_that_is_dead_both_ways_is_named_so(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 300; seed++) {
        uint32_t leaves = 2 + seed % 3;
        struct clos clos = {
            .hosts_per_leaf = 2,
            .leaves_per_pod = leaves,
            .spines = 2,
            .fault_count = 1,
            .faults = {{SCOPE_UPLINK, HARM_DEAD, .switches = {0, leaves}, .ways = WAYS_BOTH}}};
        model_init(&clos.model, 2 * leaves, 1, seed);
        if (seed % 2)
            model_use_pings(&clos.model);
        clos.model.spec.schedule.pattern.kind = PATTERN_TOPOLOGY;
        clos_init(&clos);
        model_run(&clos.model);
        assert_true(cases_named_exactly(&clos));
        assert_int_equal(clos.model.planner->suspects.items->ways, WAYS_BOTH);
        clos_free(&clos);
    }
}

static void make_slow_uplink(struct clos *clos, enum pattern_kind pattern)
{
    *clos = (struct clos){.hosts_per_leaf = 4,
                          .leaves_per_pod = 4,
                          .spines = 4,
                          .fault_count = 1,
                          .faults = {{SCOPE_UPLINK, HARM_SLOW, 0.8, .ways = WAYS_BOTH}}};
    model_init(&clos->model, 16, 1, 1);
    clos->model.spec.schedule.pattern.kind = pattern;
    clos_init(clos);
}

static void a_fault_that_the_budget_leaves_unconfirmed_is_counted(void **state)
{
    (void)state;
    struct clos clos;
    make_slow_uplink(&clos, PATTERN_TOPOLOGY);
    clos.model.spec.max_retest_rounds = 0;
    model_run(&clos.model);
    assert_int_equal(clos.model.planner->suspects.count, 0);
    assert_true(clos.model.planner->unconfirmed_faults > 0);
    clos_free(&clos);
}

static void a_completed_sweeps_failures_outlast_the_repair(void **state)
{
    (void)state;
    struct clos before;
    struct clos after;
    make_slow_uplink(&before, PATTERN_ALL_PAIRS);
    model_run(&before.model);
    make_slow_uplink(&after, PATTERN_ALL_PAIRS);
    after.fault_count = 0;
    after.model.taken = before.model.planner->links;
    after.model.taken_count = before.model.planner->pattern_links;
    after.model.taken_are_final = true;
    for (size_t i = 0; i < after.model.taken_count; i++)
        before.model.planner->links[i].near_miss = false;
    model_run(&after.model);
    assert_true(before.model.planner->tally.counts[VERDICT_FAIL] > 0);
    assert_int_equal(after.model.planner->tally.counts[VERDICT_FAIL],
                     before.model.planner->tally.counts[VERDICT_FAIL]);
    clos_free(&after);
    clos_free(&before);
}

static void add_switch_delays(struct model *model, const struct link_trial *trial,
                              struct link_outcome *outcome)
{
    const uint32_t *ends = trial->ports.ends;
    outcome->readings[0].figure =
        650 + 850.0 * clos_route((struct clos *)model, ends[0], ends[1], 0).count;
}

static void latency_may_grow_with_each_switch(void **state)
{
    (void)state;
    struct clos clos = {.hosts_per_leaf = 8, .leaves_per_pod = 4, .spines = 2};
    model_init(&clos.model, 32, 1, 1);
    model_use_pings(&clos.model);
    clos.model.spec.judging = (struct judge_rules){.round_trip = true, .min_ratio_to_median = 0.5};
    clos.model.spec.schedule.pattern.kind = PATTERN_TOPOLOGY;
    clos_init(&clos);
    clos.model.interfere = add_switch_delays;
    model_run(&clos.model);
    assert_int_equal(clos.model.planner->suspects.count, 0);
    assert_int_equal(clos.model.planner->tally.counts[VERDICT_FAIL], 0);
    clos_free(&clos);
}

static void finds_swapped_cables_without_a_topology(void **state)
{
    (void)state;
    struct clos clos;
    make_flat(&clos, 1, 6, 4, 1);
    clos.faults[clos.fault_count++] = (struct clos_fault){SCOPE_CABLING, .ports = {10, 11}};
    model_run(&clos.model);
    assert_true(cases_named_exactly(&clos));
    const struct miscabled_port *miscabled = clos.model.planner->suspects.items->cabling;
    assert_int_equal(miscabled->found.rail, 3);
    assert_int_equal(miscabled->expected.rail, 2);
    clos_free(&clos);
}

/* Every link of a bisection shares uplinks, so none of them can show it. */
static void a_slow_rail_is_still_a_rail(void **state)
{
    (void)state;
    struct clos clos = {.hosts_per_leaf = 8, .leaves_per_pod = 4, .spines = 4};
    model_init(&clos.model, 32, 2, 1);
    clos.model.spec.schedule.pattern.kind = PATTERN_BISECTION;
    clos.model.flaws[clos.model.flaw_count++] = (struct flaw){FLAW_SLOW_RAIL, 1, .size = 0.8};
    clos_init(&clos);
    model_run(&clos.model);
    assert_true(cases_named_exactly(&clos));
    clos_free(&clos);
}

static void a_bad_path_is_not_put_down_to_an_uplink(void **state)
{
    (void)state;
    for (enum knowledge knowledge = 0; knowledge <= KNOWS_LEAVES; knowledge++) {
        struct clos clos = {
            .knowledge = knowledge, .hosts_per_leaf = 4, .leaves_per_pod = 4, .spines = 4};
        model_init(&clos.model, 16, 1, 1);
        clos.model.flaws[clos.model.flaw_count++] =
            (struct flaw){FLAW_BAD_PATH, 1, 14, .size = 0.9};
        clos_init(&clos);
        model_run(&clos.model);
        assert_true(cases_named_exactly(&clos));
        clos_free(&clos);
    }
}

/* Two hosts on two leaves. The second spine has another address from each side, and its cable to
 * the first leaf is dead both ways. */
static void a_cable_is_not_taken_for_the_only_port_behind_it(void **state)
{
    (void)state;
    struct fabric_map *map = fabric_map_new(NULL, 2);
    struct flow_evidence flows[32];
    struct fabric_finding findings[4];
    fabric_map_place(map, 0, &(struct place){TOPOLOGY_GATEWAY, .id = "a"});
    fabric_map_place(map, 1, &(struct place){TOPOLOGY_GATEWAY, .id = "b"});
    for (uint32_t i = 0; i < 32; i++) {
        uint32_t from = i % 2;
        bool dead = i / 2 % 2;
        struct trace trace = {.count = 3};
        trace.hops[0].s6_addr[0] = (uint8_t)(1 + from);
        trace.hops[1].s6_addr[0] = (uint8_t)(10 + i % 4);
        trace.hops[2].s6_addr[0] = (uint8_t)(2 - from);
        uint32_t route = fabric_map_add_route(map, from, !from, &trace);
        map->routes[route].answered = (uint8_t)(dead ? 1 + from : 3);
        flows[i] = (struct flow_evidence){{from, !from},
                                          {route, FABRIC_NONE},
                                          .passed = !dead,
                                          .failed = 2 * dead,
                                          .reason = dead ? FAULT_RDMA_PATH_BLOCKED : 0};
    }
    fabric_map_join_addresses(map);
    assert_int_equal(fabric_blame(map, flows, 32, findings, 4), 1);
    assert_int_equal(findings->scope, SCOPE_UPLINK);
    assert_int_equal(findings->ways, WAYS_BOTH);
    assert_int_equal(findings->uplink_count, 1);
    assert_int_equal(findings->switches[0], map->ports[0].leaf);
    assert_int_equal(map->switches[findings->switches[1]].address.s6_addr[0], 12);
    fabric_map_free(map);
}

int main(int argc, char **argv)
{
    if (argc == 4) {
        fabrics = (unsigned)strtoul(argv[1], NULL, 10);
        most_hosts = (unsigned)strtoul(argv[2], NULL, 10);
        first_seed = strtoul(argv[3], NULL, 10);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_up_to_three_faults),
        cmocka_unit_test(healthy_fabrics_pass),
        cmocka_unit_test(names_the_leaf_where_routes_are_hidden),
        cmocka_unit_test(folds_failures_into_a_group_without_a_topology),
        cmocka_unit_test(a_bad_port_beside_a_group_is_named_too),
        cmocka_unit_test(an_oversubscribed_link_between_two_groups_is_no_fault),
        cmocka_unit_test(oversubscription_among_several_unknown_leaves_is_no_fault),
        cmocka_unit_test(a_bad_path_does_not_hide_among_links_that_share),
        cmocka_unit_test(a_slow_host_alone_on_its_leaf_is_named),
        cmocka_unit_test(a_cable_that_is_dead_both_ways_is_named_so),
        cmocka_unit_test(a_fault_that_the_budget_leaves_unconfirmed_is_counted),
        cmocka_unit_test(a_completed_sweeps_failures_outlast_the_repair),
        cmocka_unit_test(latency_may_grow_with_each_switch),
        cmocka_unit_test(a_cable_is_not_taken_for_the_only_port_behind_it),
        cmocka_unit_test(finds_swapped_cables_without_a_topology),
        cmocka_unit_test(a_slow_rail_is_still_a_rail),
        cmocka_unit_test(a_bad_path_is_not_put_down_to_an_uplink),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
