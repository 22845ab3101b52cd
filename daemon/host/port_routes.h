/* Which of the host's routes leave by each port. */
#pragma once

#include "host/inventory.h"

/* Fills in each port's `routes` and gateways. Blocks. */
void port_routes_read(struct inventory *inventory);
