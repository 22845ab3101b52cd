/* A sweep or an acceptance that names no hosts, and so takes the whole fleet's. */
#pragma once

#include <jansson.h>

#include "base/problem.h"
#include "fleet/membership.h"

/* A copy of `body` with the members as its hosts; or `body` itself when it needs none, or the
 * config has no fleet. A new reference. NULL and `problem` while the fleet cannot serve. */
json_t *whole_fleet_fill(json_t *body, const struct members *members, const struct config *config,
                         struct problem *problem);

/* A warning that it may have covered only a part of the fleet. Zeroed, it is none. */
struct fleet_doubt {
    const char *code;
    char detail[512];
    bool forbids_pass;
};

/* For its end. `min_hosts` is negative when it was not given. */
struct fleet_doubt whole_fleet_doubt(const struct hostlist *tested, int64_t min_hosts,
                                     const struct membership *membership);
