/* The reply to GET /v1/host. */
#pragma once

#include <jansson.h>

#include "base/config.h"

/* Blocks on sysfs, so call it off the main thread. A new reference, or NULL when out of memory. */
json_t *host_describe(const struct config *config);
