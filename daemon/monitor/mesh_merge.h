/* Makes one suspect of those that are one fault: the ports of a host or a rail, and what many hosts
 * say of one part of the fabric. No I/O. */
#pragma once

#include "monitor/fleet_map.h"

/* The member of a stored suspect of the fabric that has its struct mesh_sighting. */
#define MESH_SIGHTING_MEMBER "sighting"

/* The suspects of all the views, critical ones first, and at most SUSPECTS_MAX. With `map`, which
 * may be NULL, they are a fleet's: switches get its names, and many paths make a group. A new
 * reference. */
json_t *mesh_suspects_to_json(const struct mesh_view *views, size_t count,
                              const struct fleet_map *map);

/* The same for the fabric's among the suspects of hosts' histories, in no order. The result can be
 * merged again. A new reference. */
json_t *mesh_merge_histories(const json_t *suspects);
