/* With --schema this prints what schemas/accept-request.schema.json must hold. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "field_schema.h"
#include "localize/judge.h"
#include "source_path.h"

static void the_schema_file_is_the_tables(void **state)
{
    (void)state;
    json_t *file = json_load_file(source_path("schemas/accept-request.schema.json"), 0, NULL);
    json_t *schema = accept_fields_schema();
    if (!json_equal(file, schema))
        fail_msg("run: build/tests/unit/test_accept --schema > schemas/accept-request.schema.json");
    json_decref(schema);
    json_decref(file);
}

static double payload_gbits(enum fabric fabric, double gbits, double usable_gbits, double mtu)
{
    return judge_payload_rate(&(struct port_facts){.fabric = fabric,
                                                   .bits_per_s = gbits * 1e9,
                                                   .usable_bits_per_s = usable_gbits * 1e9,
                                                   .mtu = mtu}) /
           1e9;
}

static void the_payload_rate_leaves_out_headers_line_code_and_a_shared_slot(void **state)
{
    (void)state;
    assert_float_equal(payload_gbits(FABRIC_ROCE, 100, 100, 4096), 98.04, 0.01);
    assert_float_equal(payload_gbits(FABRIC_ROCE, 100, 100, 1024), 92.59, 0.01);
    assert_float_equal(payload_gbits(FABRIC_INFINIBAND, 400, 400, 4096), 397.48, 0.01);
    assert_float_equal(payload_gbits(FABRIC_INFINIBAND, 56, 56, 4096), 53.96, 0.01);
    assert_float_equal(payload_gbits(FABRIC_INFINIBAND, 40, 40, 4096), 31.80, 0.01);
    assert_float_equal(payload_gbits(FABRIC_ROCE, 100, 63, 4096), 50.4, 0.01);
    assert_true(payload_gbits(FABRIC_ROCE, 100, 0, 4096) == 0);
}

static enum verdict verdict_at(double gbits, struct rail_pair rail_pair)
{
    const struct port_facts facts = {
        .fabric = FABRIC_ROCE, .bits_per_s = 100e9, .usable_bits_per_s = 100e9, .mtu = 4096};
    struct slot slots[] = {{SLOT_ACTIVE, &facts}, {SLOT_ACTIVE, &facts}};
    const struct port_matrix matrix = {.host_count = 2, .rail_count = 1, .slots = slots};
    struct link link = {.ends = {0, 1}, .figure = (float)(gbits * 1e9)};
    judge_against_fleet(&(struct judge_rules){.min_payload_ratio = 0.9}, &matrix, &rail_pair,
                        &link);
    return link.verdict;
}

static void a_link_needs_its_share_of_that_unless_it_is_one_flow_of_many(void **state)
{
    (void)state;
    assert_int_equal(verdict_at(88.3, (struct rail_pair){0}), VERDICT_PASS);
    assert_int_equal(verdict_at(88.1, (struct rail_pair){0}), VERDICT_FAIL);
    assert_int_equal(verdict_at(60, (struct rail_pair){.one_flow = true}), VERDICT_PASS);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--schema") == 0) {
        json_t *schema = accept_fields_schema();
        json_dumpf(schema, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
        json_decref(schema);
        return puts("") < 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_schema_file_is_the_tables),
        cmocka_unit_test(the_payload_rate_leaves_out_headers_line_code_and_a_shared_slot),
        cmocka_unit_test(a_link_needs_its_share_of_that_unless_it_is_one_flow_of_many),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
