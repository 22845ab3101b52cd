/* Finds what is at the other end of each port's cable. */
#pragma once

#include "host/inventory.h"

/* Fills in what struct port has with HOST_NEIGHBOURS. With `fresh` it may wait a moment for
 * answers; without, they show in a later reading. Any thread. */
void neighbours_read(struct inventory *inventory, bool fresh);
