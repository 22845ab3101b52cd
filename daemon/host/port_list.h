/* A host's ports as JSON: written for /v1/host and for peers, and read back from peers. */
#pragma once

#include <jansson.h>

#include "host/inventory.h"

#define OFFER_MAX_PORTS 256
#define OFFER_MAX_ADDRESSES 256

struct offer {
    char host[INVENTORY_NAME_BYTES];
    char trouble[256];  /* the devices that it cannot use, and why; may be empty */
    char withheld[128]; /* the names of those that it was not given; likewise */
    char hint[320];     /* what to do about either */
    int most_qps;       /* by its [limits] */
    struct port *ports;
    size_t port_count;
};

/* New references, or NULL when out of memory. */
json_t *offer_to_json(const struct inventory *inventory, const struct config *config);
json_t *offer_port_to_json(const struct port *port);

/* False when `json` is malformed or memory ran out. Call offer_clear either way. */
bool offer_from_json(const json_t *json, struct offer *offer);
void offer_clear(struct offer *offer);
