/* This host's ports, as a sweep's coordinator is told of them. */
#pragma once

#include <jansson.h>

#include "host/known_ports.h"

/* What port_facts_read reads. Blocks. A new reference, or NULL when out of memory. */
json_t *own_ports_read(struct known_ports *known, const struct config *config);
