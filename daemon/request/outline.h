/* What follows from a request alone, before any device has been seen. */
#pragma once

#include "engine/plan.h"
#include "request/request.h"

/* The part of a plan that does not depend on the link. It is enough for the plan_* predicates in
 * engine/plan.h. */
struct plan request_outline(const struct request *request);

/* On either side. The load's memory does not count. */
bool request_uses_gpu(const struct request *request);

bool request_has_direction(const struct request *request, enum direction direction);

/* Who posts the verb in that direction. */
enum role request_active_role(const struct request *request, enum direction direction);

/* The direction in which `role` has that end. */
enum direction request_direction_of(const struct request *request, enum role role, enum end end);

/* That side's pkey_index, or else the other's, or REQUEST_UNSET. */
int64_t request_pkey_index(const struct request *request, enum role role);
