/* The part of the inventory that joins ports' GIDs to the host's interfaces and routes. */
#pragma once

#include "rdma/inventory.h"

/* Gives the device's ports their GIDs, of which there can be `capacity`. Returns an errno value. */
int addresses_read_gids(struct device *device, struct ibv_context *context, size_t capacity);

/* Adds IP addresses, prefixes, interface names and routes. False when out of memory. */
bool addresses_resolve(struct inventory *inventory);
