/* With --schema this prints what schemas/accept-request.schema.json must hold. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "field_schema.h"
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
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
