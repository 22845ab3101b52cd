/* What a reader of a result should know before trusting it. Each function adds to `warnings`. */
#pragma once

#include <jansson.h>

#include "engine/plan.h"
#include "request/request.h"

void warnings_on_method(json_t *document, const struct plan *outline);

/* `prepared` and `halted` are that side's results of those operations, and may be NULL. */
void warnings_on_placement(json_t *document, enum role role, const json_t *prepared);
void warnings_on_pause(json_t *document, enum role role, const json_t *halted);
void warnings_on_counters(json_t *document, enum role role, const json_t *halted);
void warnings_on_traffic(json_t *document, enum role role, const json_t *halted, double own_bytes);

void warnings_on_run(json_t *document, const json_t *result, const json_t *const reports[2]);
