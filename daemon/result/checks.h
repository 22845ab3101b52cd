/* Sets each of a request's expectations beside what was measured. */
#pragma once

#include <jansson.h>

#include "request/request.h"

/* Fills in the document's `checks` from its results and counters. Unless the test `completed`,
 * every check is inconclusive. */
void checks_apply(json_t *document, const struct request *request, bool completed);
