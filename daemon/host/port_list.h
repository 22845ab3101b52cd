/* A host's ports as JSON: written for /v1/host and for peers, and read back from peers. */
#pragma once

#include <jansson.h>

#include "host/inventory.h"

#define PORT_LIST_MAX_PORTS 256
#define PORT_LIST_MAX_ADDRESSES 256

struct port_list {
    char host[PORT_NAME_BYTES];
    char trouble[256];  /* the devices that it cannot use, and why; may be empty */
    char withheld[128]; /* the names of those that it was not given; likewise */
    char hint[320];     /* what to do about either */
    int most_qps;       /* by its [limits] */
    struct port *ports;
    size_t port_count;
};

/* New references, or NULL when out of memory. */
json_t *port_list_to_json(const struct inventory *inventory, const struct config *config);
json_t *port_list_port_to_json(const struct port *port);

/* False when `json` is malformed or memory ran out. Call port_list_clear either way. */
bool port_list_from_json(const json_t *json, struct port_list *port_list);
void port_list_clear(struct port_list *port_list);

/* One end of a path, as the peer protocol carries it and as a result's `local` and `remote` show
 * it. */
json_t *path_end_to_json(const struct path_end *end);
bool path_end_from_json(const json_t *json, struct path_end *end);
