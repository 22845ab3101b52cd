/* What is wrong with this host's own set-up, before any test has run. */
#pragma once

#include <jansson.h>

#include "host/inventory.h"
#include "rdma/memlock.h"

/* An array of {code, severity, device, port, detail, hint}, as a new reference; NULL when out of
 * memory. Blocks. */
json_t *findings_list(const struct inventory *inventory, const struct memlock *memlock,
                      const struct config *config);
