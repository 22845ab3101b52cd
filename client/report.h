/* A test, for people. */
#pragma once

#include <jansson.h>

#include "table.h"

/* Everything: who tested whom, the figures, checks, warnings, the verdict and any error. */
void report_test(const json_t *test);

/* Such as "bandwidth write/rc". Returns `out`. */
const char *report_kind(const json_t *test, char *out, size_t size);

/* The name of the host on the side "local" or "remote"; any other side's own name. */
const char *report_host(const json_t *test, const char *side);
