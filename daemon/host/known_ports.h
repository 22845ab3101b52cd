/* Reads the host together with its port record, which every reading brings up to date. The record
 * is kept in the state directory, if there is one. Reading blocks, and must run on the thread of
 * the offload that was given to known_ports_open. */
#pragma once

#include "host/reading.h"

struct known_ports;
struct offload;

/* Reads the file and the ports. NULL when out of memory. */
struct known_ports *known_ports_open(const struct config *config, struct offload *offload);

/* Once the offload has no jobs left. Takes NULL. */
void known_ports_free(struct known_ports *known);

/* As host_read, and also fills in the record and each port's `use` and `reached`. */
bool known_ports_read(struct known_ports *known, const struct config *config, unsigned parts,
                      struct host_reading *reading);

/* Reads the host, for a sweep or a peer's poll: a port list without addresses or excluded ports.
 * A new reference, or NULL when out of memory. */
json_t *known_ports_list(struct known_ports *known, const struct config *config, unsigned parts);

/* Starts the record afresh from the ports of this moment, and takes those that are down to be
 * spares. It replaces a file that cannot be read. With a `record_error`, nothing has changed. */
void known_ports_accept(struct known_ports *known, const struct config *config,
                        struct host_reading *reading);

/* On the main thread: records, in the background, that a port has passed a test with another host.
 */
void known_ports_note_reached(struct known_ports *known, const struct config *config,
                              const char *device, int port);
