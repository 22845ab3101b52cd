/* HGX boards manage their NVSwitches through InfiniBand ports that reach no other host. */
#pragma once

#include "host/inventory.h"

/* A NIC has at most this many InfiniBand ports in one PCI slot. The bridge has more. */
#define NVSWITCH_PORTS_OF_OTHER_CARDS 2

/* Excludes the ports of each card whose vital product data marks it so. Only root can read that;
 * for other users such ports are known by their failing to every peer. Blocks. Any thread. */
void nvswitch_exclude_bridges(struct inventory *inventory);
