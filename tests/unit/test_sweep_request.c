/* With --schema this prints what schemas/sweep-request.schema.json must hold. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "field_schema.h"
#include "source_path.h"
#include "sweep/request.h"

#define INCAST "'hosts': 'a,b', 'pattern': 'incast', 'target': 't', "

static struct sweep_request request;
static struct problem problem;

/* The members of a body, with ' for ". */
static bool parse(const char *members)
{
    char text[512];
    text_format(text, sizeof text, "{%s}", members);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *body = json_loads(text, 0, NULL);
    assert_non_null(body);
    sweep_request_free(&request);
    bool parsed = sweep_request_parse(body, NULL, &request, &problem);
    json_decref(body);
    return parsed;
}

static void defaults_follow_the_kind_and_the_pattern(void **state)
{
    (void)state;
    assert_true(parse("'hosts': ['n[1-2]', 'n2,n3']"));
    assert_int_equal(request.hosts.count, 3);
    assert_true(request.spec.judging.min_ratio_to_median == 0.9 && request.spec.directions[1]);
    assert_true(parse("'hosts': 'a,b', 'test': {'kind': 'ping'}, 'rails': [0, 'x']"));
    assert_true(request.spec.judging.min_ratio_to_median == 0.125 &&
                request.spec.judging.round_trip);
    assert_string_equal(request.rails.names[0], "0");
    assert_true(parse("'hosts': 'a,b', 'pattern': 'INCAST', 'target': 'c', 'rails': 'all'"));
    assert_int_equal(request.spec.schedule.pattern.target, 2);
    assert_true(request.spec.schedule.cross_rails && !request.spec.directions[1]);
    assert_true(parse("'pairs': [['a', 'b'], ['b', 'c']]"));
    assert_int_equal(request.fields.pattern, PATTERN_PAIRS);
    assert_true(parse("'hosts': 'n[1-4096]'"));
}

static void what_cannot_work_is_refused_at_its_field(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"", "missing_field", "/hosts"},
        {"'host': 'a'", "unknown_field", "/host"},
        {"'hosts': 'a'", "invalid_field", "/hosts"},
        {"'hosts': []", "invalid_field", "/hosts"},
        {"'hosts': [1, 2]", "invalid_field", "/hosts"},
        {"'hosts': 'n[3-1]'", "invalid_field", "/hosts"},
        {"'hosts': 'a:99999,b'", "invalid_field", "/hosts"},
        {"'hosts': 'n[1-999999999]'", "limit_exceeded", "/hosts"},
        {"'hosts': 'n[1-8000]'", "limit_exceeded", "/hosts"},
        {"'hosts': 'n[1-100]', 'repeat': 1e6", "limit_exceeded", "/hosts"},
        {"'hosts': 'a,b', 'pattern': 'incast'", "missing_field", "/target"},
        {"'hosts': 'a,b', 'target': 'a'", "invalid_field", "/target"},
        {"'hosts': 'a,b', 'pattern': 'incast', 'target': 'n[1-2]'", "invalid_field", "/target"},
        {"'hosts': 'a,b', 'pattern': 'incast', 'target': 'c', 'max_concurrent_tests': 1",
         "invalid_field", "/max_concurrent_tests"},
        {"'hosts': 'a,b', 'bystanders': 'c,d'", "invalid_field", "/bystanders"},
        {INCAST "'bystanders': 'c'", "invalid_field", "/bystanders"},
        {INCAST "'bystanders': 'c,t'", "invalid_field", "/bystanders"},
        {INCAST "'bystanders': 'a,b'", "invalid_field", "/bystanders"},
        {INCAST "'expect': {'min_bystander_ratio': 0.8}", "invalid_field",
         "/expect/min_bystander_ratio"},
        {INCAST "'expect': {'priority': 8}", "invalid_field", "/expect/priority"},
        {INCAST "'expect': {'priority': 0}, 'test': {'kind': 'ping'}", "invalid_field",
         "/expect/priority"},
        {"'hosts': 'a,b', 'expect': {'congestion': 'ecn'}", "invalid_field", "/expect/congestion"},
        {"'hosts': 'a,b', 'pattern': 'bipartite', 'peers': 'b'", "invalid_field", "/peers"},
        {"'pairs': [['a', 'b'], ['a', 'A']]", "invalid_field", "/pairs/1"},
        {"'pairs': ['a', 'b']", "invalid_field", "/pairs/0"},
        {"'hosts': 'a', 'pattern': 'loopback', 'rails': 'all'", "invalid_field", "/rails"},
        {"'hosts': 'a,b', 'rails': []", "invalid_field", "/rails"},
        {"'hosts': 'a,b', 'test': 1", "invalid_field", "/test"},
        {"'hosts': 'a,b', 'test': {'peer': 'a'}", "invalid_field", "/test/peer"},
        {"'hosts': 'a,b', 'test': {'remote': {'port': 1}}", "invalid_field", "/test/remote/port"},
        {"'hosts': 'a,b', 'test': {'size_bytes': 'all'}", "invalid_field", "/test/size_bytes"},
        {"'hosts': 'a,b', 'test': {'durations': 1}", "unknown_field", "/test/durations"},
        {"'hosts': 'a,b', 'expect': {'baseline': {}}", "invalid_field", "/expect/baseline"},
        {"'hosts': 'a,b', 'expect': {'baseline': {'metric': 'p50_ns', 'rails': []}}",
         "invalid_field", "/expect/baseline"},
        {"'hosts': 'a,b', 'expect': {'max_drop_ratio': 0.1}", "invalid_field",
         "/expect/max_drop_ratio"},
        {"'hosts': 'a,b', 'paths': 33", "invalid_field", "/paths"},
        {"'hosts': 'a,b', 'paths': 4, 'test': {'qps': 2}", "invalid_field", "/paths"},
        {"'hosts': 'a,b', 'paths': 4, 'test': {'flow_label': [1, 2]}", "invalid_field", "/paths"},
        {"'hosts': 'a,b', 'paths': 4, 'test': {'transport': 'tcp'}", "invalid_field", "/paths"},
        {"'hosts': 'a,b', 'paths': 4, 'test': {'connect': 'cm'}", "invalid_field", "/paths"},
        {"'hosts': 'a,b', 'topology': {'sha256': 'x'}", "invalid_field", "/topology"},
        {"'hosts': 'a,b', 'pattern': 'topology', 'test': {'flow_label': 1}", "invalid_field",
         "/test/flow_label"},
        {"'hosts': 'a,b', 'pattern': 'topology', 'test': {'transport': 'tcp'}", "invalid_field",
         "/test/transport"},
        {"'hosts': 'a,b', 'pattern': 'uplinks', 'test': {'kind': 'ping'}", "invalid_field",
         "/test/kind"},
        {"'hosts': 'a,b', 'pattern': 'uplinks', 'test': {'direction': 'forward'}", "invalid_field",
         "/test/direction"},
        {"'hosts': 'a,b', 'pattern': 'uplinks', 'max_concurrent_tests': 1", "invalid_field",
         "/max_concurrent_tests"},
        {"'hosts': 'a,b', 'pattern': 'uplinks', 'rails': 'all'", "invalid_field", "/rails"},
        {"'resume': 'x', 'paths': 2", "invalid_field", "/paths"},
        {"'hosts': 'a,b', 'failed_links_of': 'x'", "invalid_field", "/hosts"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        if (parse(cases[i][0]) || strcmp(problem.code, cases[i][1]) != 0 ||
            strcmp(problem.pointer, cases[i][2]) != 0)
            fail_msg("%s: %s at %s: %s", cases[i][0], problem.code, problem.pointer,
                     problem.detail);
}

static void each_pair_gets_the_paths_that_its_test_and_its_ports_call_for(void **state)
{
    (void)state;
    static const struct {
        const char *members;
        double bond_members;
        uint32_t paths[2]; /* within a subnet, and across routers */
    } cases[] = {
        {"'test': {}", 0, {1, 8}},
        {"'test': {'kind': 'latency'}", 0, {1, 4}},
        {"'paths': 3", 0, {3, 3}},
        {"'test': {'qps': 1}", 0, {1, 1}},
        {"'test': {'qps': 64}", 0, {0, 32}},
        {"'test': {'threads': 12}", 0, {0, 12}},
        {"'test': {'flow_label': [5, 6]}, 'paths': 2", 0, {0, 0}},
        {"'test': {'connect': 'cm'}", 0, {0, 0}},
        {"'test': {}", 2, {0, 16}},
        {"'test': {}", 8, {0, 0}},
        {"'test': {'kind': 'ping'}", 2, {1, 4}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char members[128];
        struct port_facts near = {.fabric = FABRIC_ROCE,
                                  .neighbour.gateway = "192.0.2.1",
                                  .bond_members = cases[i].bond_members};
        struct port_facts far = {.fabric = FABRIC_ROCE, .neighbour.gateway = "198.51.100.1"};
        struct slot slots[] = {{SLOT_ACTIVE, &near}, {SLOT_ACTIVE, &near}, {SLOT_ACTIVE, &far}};
        struct port_matrix matrix = {.host_count = 3, .rail_count = 1, .slots = slots};
        text_format(members, sizeof members, "'hosts': 'a,b,c', %s", cases[i].members);
        assert_true(parse(members));
        for (uint32_t routed = 0; routed < 2; routed++)
            assert_int_equal(
                flow_labels_of_pair(&request.spec.labels, &matrix, (uint32_t[]){0, 1 + routed})
                    .count,
                cases[i].paths[routed]);
    }
}

static void a_repeat_inherits_what_it_does_not_say(void **state)
{
    (void)state;
    assert_true(parse("'hosts': 'n[1-3]', 'repeat': 5, 'test': {'duration_s': 7}, "
                      "'expect': {'active_ports': 2, 'min_ratio_to_median': 0.8}"));
    json_t *echo = sweep_request_to_json(&request);
    assert_true(parse("'failed_links_of': 'x', 'expect': {'min_ratio_to_median': 0.7}"));
    assert_true(
        sweep_request_inherit(&request, &(struct stored_sweep){.request = echo}, NULL, &problem));
    json_decref(echo);
    assert_int_equal(request.hosts.count, 3);
    assert_int_equal(request.spec.schedule.repeat, 1);
    assert_int_equal(request.spec.inventory.active_ports, 2);
    assert_true(request.test.duration_s == 7 && request.spec.judging.min_ratio_to_median == 0.7);
}

static void an_older_sweep_is_inherited_as_it_was_meant(void **state)
{
    (void)state;
    json_t *earlier = json_pack("{ss s{si s{si s{si} s{si}}}}", "hosts", "a,b", "test", "qps", 1,
                                "expect", "min_bits_per_s", 1, "forward", "min_bits_per_s", 2,
                                "reverse", "min_bits_per_s", 3);
    assert_true(parse("'resume': 'x'"));
    assert_true(sweep_request_inherit(&request, &(struct stored_sweep){.request = earlier}, NULL,
                                      &problem));
    json_decref(earlier);
    assert_true(request.test.qps_defaulted);
    assert_true(request.test.expect.directions[DIRECTION_REVERSE].min_bits_per_s == 3);
}

static void the_default_floor_applies_only_where_the_tests_have_it(void **state)
{
    (void)state;
    static const char *const without[] = {
        "'hosts': 'a,b', 'test': {'kind': 'ping'}",
        "'hosts': 'a,b', 'test': {'size_bytes': 512}",
        "'hosts': 'a,b', 'test': {'expect': {'min_bits_per_s': 1}}",
        "'hosts': 'a,b', 'test': {'expect': {'min_link_ratio': 0}}",
        "'hosts': 'a,b', 'pattern': 'loopback'",
    };
    assert_true(parse("'hosts': 'a,b'"));
    assert_true(request.spec.judging.min_link_ratio == 0.5);
    for (size_t i = 0; i < sizeof without / sizeof *without; i++) {
        assert_true(parse(without[i]));
        assert_true(request.spec.judging.min_link_ratio == 0);
    }
}

static void the_schema_file_is_the_tables(void **state)
{
    (void)state;
    json_t *file = json_load_file(source_path("schemas/sweep-request.schema.json"), 0, NULL);
    json_t *schema = sweep_fields_schema();
    if (!json_equal(file, schema))
        fail_msg("run: build/tests/unit/test_sweep_request --schema > "
                 "schemas/sweep-request.schema.json");
    json_decref(schema);
    json_decref(file);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--schema") == 0) {
        json_t *schema = sweep_fields_schema();
        json_dumpf(schema, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
        json_decref(schema);
        return puts("") < 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_follow_the_kind_and_the_pattern),
        cmocka_unit_test(what_cannot_work_is_refused_at_its_field),
        cmocka_unit_test(each_pair_gets_the_paths_that_its_test_and_its_ports_call_for),
        cmocka_unit_test(a_repeat_inherits_what_it_does_not_say),
        cmocka_unit_test(an_older_sweep_is_inherited_as_it_was_meant),
        cmocka_unit_test(the_default_floor_applies_only_where_the_tests_have_it),
        cmocka_unit_test(the_schema_file_is_the_tables),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    sweep_request_free(&request);
    return failures;
}
