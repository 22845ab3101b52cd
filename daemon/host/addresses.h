/* The part of the inventory that joins ports' GIDs to the host's interfaces and routes. */
#pragma once

#include "host/inventory.h"

/* Gives the device's ports their GIDs. `lengths` has each port's table's. Returns an errno value.
 */
int addresses_read_gids(struct device *device, struct ibv_context *context, const int *lengths);

/* Adds IP addresses, prefixes, interface names and routes, and drops the GIDs of other network
 * namespaces. False when out of memory. */
bool addresses_resolve(struct inventory *inventory);
