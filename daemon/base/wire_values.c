#include "base/wire_values.h"

#include <math.h>

#include "base/clock.h"

const char *wire_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

json_t *wire_real(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *wire_time(int64_t wall_ms)
{
    char text[CLOCK_TEXT_BYTES];
    clock_format(wall_ms, text);
    return wall_ms ? json_string(text) : json_null();
}

json_t *wire_fault_to_json(const struct fault *fault)
{
    if (fault->code == FAULT_NONE)
        return json_null();
    return json_pack("{s:s, s:s, s:s, s:s, s:s}", "code", fault_code_name(fault->code), "side",
                     fault_side_name(fault->side), "stage", fault_stage_name(fault->stage),
                     "detail", fault->detail, "hint", fault->hint);
}
