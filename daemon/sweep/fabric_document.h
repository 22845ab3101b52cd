/* A fabric's switches and the links between them, as the API shows them. */
#pragma once

#include <jansson.h>

#include "localize/fabric_map.h"

/* Of a port of the map. Those of a port without a leaf are not read. */
struct fabric_port_names {
    const char *host;
    const char *rail; /* may be NULL */
};

/* `names` has one for each port of the map. A new reference, which is a JSON null when no port has
 * a leaf; NULL when out of memory. */
json_t *fabric_document(const struct fabric_map *map, const struct fabric_port_names *names);
