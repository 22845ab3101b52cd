#include "base/wire_values.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

int64_t wire_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

double wire_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

double wire_number_or_nan(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

const char *wire_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

bool wire_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

json_t *wire_real(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *wire_fault_to_json(const struct fault *fault)
{
    if (fault->code == FAULT_NONE)
        return json_null();
    return json_pack("{s:s, s:s, s:s, s:s, s:s}", "code", fault_code_name(fault->code), "side",
                     fault_side_name(fault->side), "stage", fault->stage, "detail", fault->detail,
                     "hint", fault->hint);
}

struct fault wire_fault(const json_t *json)
{
    struct fault fault = {0};
    if (!json_is_object(json))
        return fault;
    fault.code = fault_code_from_name(wire_text(json, "code"));
    if (fault.code == FAULT_NONE) /* not known here, but its words still explain it */
        fault.code = FAULT_SETUP_FAILED;
    for (int side = FAULT_SIDE_LOCAL; side <= FAULT_SIDE_PATH; side++)
        if (strcmp(wire_text(json, "side"), fault_side_name(side)) == 0)
            fault.side = side;
    text_copy(fault.stage, sizeof fault.stage, wire_text(json, "stage"));
    text_copy(fault.detail, sizeof fault.detail, wire_text(json, "detail"));
    text_copy(fault.hint, sizeof fault.hint, wire_text(json, "hint"));
    return fault;
}

struct fault wire_fault_of(const json_t *json, enum fault_side side)
{
    struct fault fault = wire_fault(json);
    if (fault.side != FAULT_SIDE_PATH)
        fault.side = side;
    return fault;
}
