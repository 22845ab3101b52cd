/* The reply to GET /v1/host. */
#pragma once

#include <jansson.h>

#include "host/reading.h"

/* `reading` has HOST_COUNTERS and HOST_FINDINGS. A new reference, or NULL when out of memory. */
json_t *host_describe(const struct host_reading *reading, const struct config *config);
