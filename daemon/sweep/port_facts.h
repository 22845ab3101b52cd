/* What a sweep's coordinator keeps of each host's ports. */
#pragma once

#include "host/port_list.h"
#include "localize/port_matrix.h"
#include "path/place.h"

struct port_facts port_facts_of(const struct port *port);

/* Fills in `host` from a port list; the caller frees its `ports`. False, with `host` unchanged,
 * when the list is malformed or memory ran out. A host with a device that may only be slow gets its
 * other ports but is not `answered`, so that no missing port is held against it. */
bool port_facts_read(const json_t *json, struct port_matrix_host *host);

/* place_find for the port. Its host is `host` to the user and `own_name` to itself. */
struct place port_facts_place(const struct port_facts *facts, const struct topology *topology,
                              const char *host, const char *own_name, const char *rail);
