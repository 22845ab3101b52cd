/* Numbers, text and faults in JSON. A json_t that is returned is a new reference. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/fault.h"

const char *wire_text(const json_t *object, const char *key); /* "" where it is missing */

/* null for a value that is not finite. */
json_t *wire_real(double value);

/* RFC 3339; null for 0. */
json_t *wire_time(int64_t wall_ms);

/* A result's `error`; null for no fault. */
json_t *wire_fault_to_json(const struct fault *fault);
