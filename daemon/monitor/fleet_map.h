/* The fabric as the hosts' views tell of it: its picture, the names of its switches, and the ports
 * that are plugged in at the wrong place. No I/O. */
#pragma once

#include "monitor/mesh_view.h"

struct fleet_map;

/* `hosts` has a name for each view. All must outlive it, and `topology` may be NULL. NULL when out
 * of memory; freeing takes that. */
struct fleet_map *fleet_map_new(const struct topology *topology, const char *const *hosts,
                                const struct mesh_view *views, size_t count);
void fleet_map_free(struct fleet_map *fleet);

/* As fabric_document. */
json_t *fleet_map_document(const struct fleet_map *fleet);

/* One host knows only some of a switch's addresses. This gives it the name that the document has.
 */
void fleet_map_rename(const struct fleet_map *fleet, struct finding_names *names);

/* Suspects without ids, one for a swap. The caller frees them. NULL when out of memory. */
struct mesh_suspect *fleet_map_find_miscabled(const struct fleet_map *fleet, size_t *count);
