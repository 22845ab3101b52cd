/* The members of a suspect that place it in the fabric, for sweeps and the mesh. Each function
 * returns a new reference. */
#pragma once

#include <jansson.h>

#include "localize/cabling.h"
#include "localize/fabric_finding.h"

json_t *suspect_fabric_switches(const struct finding_names *names);
json_t *suspect_fabric_uplinks(const struct finding_names *names);

/* `found` or `expected` of a suspect's `cabling`. `rail` is the name of the place's, or NULL. */
json_t *suspect_fabric_place(const struct cable_place *place, const char *rail);

/* Appends the same in words: "leaf3 port 17 (rail 1)". */
void suspect_fabric_tell_place(const struct cable_place *place, const char *rail, char *sentence,
                               size_t size);
