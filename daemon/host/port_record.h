/* Which ports a host has had, and whether each has been up and has reached another host. No I/O. */
#pragma once

#include <jansson.h>

#include "host/port.h"

#define PORT_RECORD_MAX 256

struct port_entry {
    char device[PORT_NAME_BYTES];
    int port;
    char pci[PORT_PCI_BYTES]; /* these two may be empty */
    char guid[PORT_GUID_BYTES];
    enum port_use use;
    bool reached;  /* it has passed a test with another host */
    bool optional; /* it may vanish without being lost */
    bool lost;     /* as of the last merge; not stored */
};

struct port_record {
    char host[256];
    int64_t since_s; /* wall time at which it began; 0 once an operator has accepted it */
    size_t count;
    struct port_entry entries[PORT_RECORD_MAX];
};

/* `seen` lists the ports that are present now, the active ones as PORT_HAS_BEEN_UP. Adds their
 * history from `record`, and appends the ports that only `record` has, as lost. Does nothing if
 * `record` is another host's. */
void port_record_merge(struct port_record *seen, const struct port_record *record);

/* A port that is not lost, or NULL. */
const struct port_entry *port_record_find(const struct port_record *record, const char *device,
                                          int port);

size_t port_record_count_lost(const struct port_record *record);

/* A new reference, or NULL when out of memory. */
json_t *port_record_to_json(const struct port_record *record);

/* Takes anything, NULL too. False unless all of it is a record. */
bool port_record_from_json(json_t *json, struct port_record *record);
