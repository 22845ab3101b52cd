/* This host's port record: brought up to date whenever the ports are read through it, and kept in
 * the state directory if there is one. Everything here blocks, and is for one thread at a time. */
#pragma once

#include "health/port_record.h"

struct known_ports;

struct port_reading {
    json_t *host; /* the reply to /v1/host; NULL when out of memory */
    struct port_record record;
    char trouble[512]; /* why the file cannot be read or written; else empty */
};

/* Reads the file and the ports. NULL when out of memory. */
struct known_ports *known_ports_open(const struct config *config);

/* Takes NULL. */
void known_ports_free(struct known_ports *known);

/* The caller releases `reading->host`. */
void known_ports_read(struct known_ports *known, const struct config *config,
                      struct port_reading *reading);

/* The same, but it forgets what is lost, takes ports that are down to be meant so, and replaces a
 * file that cannot be read. With `trouble`, nothing has changed. */
void known_ports_accept(struct known_ports *known, const struct config *config,
                        struct port_reading *reading);
