/* This host's port record: brought up to date whenever the ports are read through it, and kept in
 * the state directory if there is one. Reading blocks, and belongs on the thread of the offload
 * that it was opened with. */
#pragma once

#include "host/port_record.h"

struct known_ports;
struct offload;

struct host_ports {
    json_t *host; /* the reply to /v1/host; NULL when out of memory */
    struct port_record record;
    char trouble[512]; /* why the file cannot be read or written; else empty */
};

/* Reads the file and the ports. NULL when out of memory. */
struct known_ports *known_ports_open(const struct config *config, struct offload *offload);

/* Once the offload has no jobs left. Takes NULL. */
void known_ports_free(struct known_ports *known);

/* The caller releases `reading->host`. */
void known_ports_read(struct known_ports *known, const struct config *config,
                      struct host_ports *reading);

/* The same, but it forgets what is lost and what has reached other hosts, takes ports that are down
 * to be meant so, and replaces a file that cannot be read. With `trouble`, nothing has changed. */
void known_ports_accept(struct known_ports *known, const struct config *config,
                        struct host_ports *reading);

/* On the main thread: records, in the background, that a port has passed a test with another host.
 */
void known_ports_note_reached(struct known_ports *known, const struct config *config,
                              const char *device, int port);
