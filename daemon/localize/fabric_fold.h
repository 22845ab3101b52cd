/* Joins findings that are one fault: the two directions of a cable, or what each neighbour
 * sees of a dead switch. No I/O. */
#pragma once

#include "localize/fabric_finding.h"

/* Sets `into[i]` to the finding that has taken over finding i, which is i itself or an earlier one.
 * False when out of memory. */
bool fabric_fold(const struct fabric_map *map, struct fabric_finding *findings, size_t count,
                 uint32_t *into);
