/* Where this host's own ports are plugged in, as /v1/topology shows it. */
#pragma once

#include <jansson.h>

#include "base/members.h"

/* Reads the host, so it blocks. A new reference, or NULL when out of memory. */
json_t *host_topology_describe(const struct config *config, const struct members *members);
