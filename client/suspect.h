/* A suspect of a sweep or of the mesh, for people. Documents are lent. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Whether the fault lies between leaves, so that its endpoints only stand for those that met it. */
bool suspect_is_in_fabric(const json_t *suspect);

/* The "from" or the "to" of one of its `uplinks`, with the port. It ends no line. */
void suspect_print_uplink_end(const json_t *uplink, bool is_from);

/* The port at that end, or NULL when it adds nothing to the switch's name. */
const char *suspect_uplink_port(const json_t *uplink, bool is_from);

/* The switches beside one that has no name, because it answers no trace. A new reference. */
json_t *suspect_neighbours(const json_t *suspect);

/* Its scope and its parts, such as "uplink leaf1 to spine2". It ends no line. */
void suspect_print_name(const json_t *suspect);

/* A line on the ports that met a fault in the fabric. The mesh's evidence names them itself. */
void suspect_print_pair(const json_t *suspect, int indent);

/* Lines that say where to go and look: a cable's two places, a group's hosts, a port's leaf. */
void suspect_print_places(const json_t *suspect, int indent);

/* A sweep's or an acceptance's, under a heading, each with its evidence. */
void suspect_print_all(const json_t *suspects);
