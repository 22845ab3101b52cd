/* The part of the inventory that joins ports' GIDs to the host's interfaces and routes. */
#pragma once

#include "host/inventory.h"

/* Adds IP addresses, prefixes, interface names and routes, and drops the GIDs of other network
 * namespaces. False when out of memory. */
bool addresses_resolve(struct inventory *inventory);
