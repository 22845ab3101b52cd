/* What the links of a latency sweep with a load measured, for each pair of rails. No I/O. */
#pragma once

#include <jansson.h>

#include "localize/port_matrix.h"

struct link_row;

/* Starts zeroed. */
struct loaded_latency {
    struct loaded_rail_pair *first;
};

/* Takes any row, and skips retests and those without such figures. False when out of memory. */
bool loaded_latency_add(struct loaded_latency *loaded, const struct port_matrix *matrix,
                        const struct link_row *row);

/* The summary's `loaded_latency`. A new reference. */
json_t *loaded_latency_to_json(const struct loaded_latency *loaded,
                               const struct port_matrix *matrix);

void loaded_latency_clear(struct loaded_latency *loaded);
