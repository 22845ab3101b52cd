#pragma once

#include <jansson.h>

#include "base/text.h"
#include "host/counters.h"

/* Of the counters in an object of names and values, where null is a saturated one. */
static inline struct common_counters made_up_common_counters(json_t *json)
{
    struct counters counters = {0};
    const char *name;
    const json_t *value;
    json_object_foreach (json, name, value) {
        struct counter counter = {.value = (uint64_t)json_integer_value(value),
                                  .saturated = json_is_null(value)};
        text_copy(counter.name, sizeof counter.name, name);
        counters_add(&counters, &counter);
    }
    struct common_counters common = common_counters_of(&counters);
    counters_free(&counters);
    return common;
}
