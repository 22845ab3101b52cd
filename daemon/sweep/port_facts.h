/* A host's ports, read from its own description of them. */
#pragma once

#include <jansson.h>

#include "localize/port_matrix.h"

/* Fills in `host`, whose `ports` the caller frees. False when out of memory. */
bool port_facts_read(const json_t *ports, struct port_matrix_host *host);
