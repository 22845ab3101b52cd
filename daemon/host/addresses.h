/* The part of the inventory that joins ports' GIDs to the host's interfaces and routes. */
#pragma once

#include "host/inventory.h"

/* Reads the GIDs of the device's ports. `lengths` has the length of each port's GID table. Returns
 * an errno value. */
int addresses_read_gids(struct device *device, struct ibv_context *context, const int *lengths);

/* Adds IP addresses, prefixes, interface names and routes, and drops the GIDs of other network
 * namespaces. False when out of memory. */
bool addresses_resolve(struct inventory *inventory);
