/* A request's JSON, as people's editors and shells leave it. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/problem.h"

/* A new reference, or NULL and a `problem` that names the line and the column. */
json_t *body_parse(const char *bytes, size_t size, int64_t max_nesting, struct problem *problem);
