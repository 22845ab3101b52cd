/* Reading one member of an object that another host may have sent. What is missing reads as 0. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

int64_t wire_integer(const json_t *object, const char *key);
double wire_number(const json_t *object, const char *key);
const char *wire_text(const json_t *object, const char *key); /* never NULL */
bool wire_flag(const json_t *object, const char *key);

/* For a figure of which 0 is a true value. */
double wire_number_or_nan(const json_t *object, const char *key);
