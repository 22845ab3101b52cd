/* Numbers, text and faults in JSON that another host may have sent. What is missing reads as 0, and
 * a json_t that is returned is a new reference. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/fault.h"

double wire_number(const json_t *object, const char *key);
const char *wire_text(const json_t *object, const char *key); /* never NULL */
bool wire_flag(const json_t *object, const char *key);

/* null for a value that is not finite. */
json_t *wire_real(double value);

/* A result's `error`; null for no fault. */
json_t *wire_fault_to_json(const struct fault *fault);
