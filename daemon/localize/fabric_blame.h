/* From flows that passed and failed to the fewest parts of the fabric that account for the failures
 * and spare the rest. For sweeps and the mesh. No I/O. */
#pragma once

#include "localize/fabric_finding.h"

/* Fills up to `capacity` findings, and returns their number. Even one
 * failed flow gives a finding, so the caller decides what is enough. 0 when out of memory. */
size_t fabric_blame(const struct fabric_map *map, struct flow_evidence *flows, size_t flow_count,
                    struct fabric_finding *findings, size_t capacity);
