/* A host's ports as other hosts are told of them, for a test, a sweep or a poll. */
#pragma once

#include "base/codec.h"
#include "host/reading.h"

#define PORT_LIST_MAX_PORTS 256
#define PORT_LIST_MAX_ADDRESSES 256

struct port_list {
    char host[PORT_NAME_BYTES];
    char trouble[256];  /* the devices that it cannot use, and why; may be empty */
    char withheld[128]; /* the devices that its container or service may not open */
    char hint[320];     /* what to do about either */
    int most_qps;       /* by its [limits] */
    bool has_lost_ports;
    bool awaits_device; /* see inventory_awaits */
    struct port *ports; /* without their `counters` */
    size_t port_count;
};

enum port_list_form {
    PORT_LIST_FULL,
    PORT_LIST_BRIEF, /* no addresses, and no excluded ports */
};

/* These three fill `list`, which then needs port_list_clear even if they fail. The first two fail
 * only when out of memory, and the second reads the host as host_read does. */
bool port_list_make(const struct host_reading *reading, const struct config *config,
                    enum port_list_form form, struct port_list *list);
bool port_list_read(const struct config *config, unsigned parts, struct port_list *list);
bool port_list_from_json(const json_t *json, void *list);
void port_list_clear(struct port_list *list);

/* The functions that return JSON give a new reference, or NULL when out of memory. Those that read
 * it take anything, and refuse values that no port can have. */
json_t *port_list_to_json(const void *list);

/* A struct path_end in the peer protocol. */
json_t *path_end_write(const void *end);
bool path_end_read(const json_t *json, void *end);

/* The same as a result's `local` and `remote` show it. */
json_t *path_end_to_json(const struct path_end *end);

extern const struct codec_member neighbour_members[]; /* of a struct neighbour */

/* The last argument of a codec's member. */
extern const struct codec_member port_list_members[];
#define CODEC_PORT_LIST                                                                            \
    .form = CODEC_FORM_CUSTOM, .write = port_list_to_json, .read = port_list_from_json,            \
    .members = port_list_members
#define CODEC_PATH_END .form = CODEC_FORM_CUSTOM, .write = path_end_write, .read = path_end_read
