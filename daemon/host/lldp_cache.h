/* The latest that lldpd has told. A thread of its own asks, so a hung lldpd holds up no reading.
 * Any thread. */
#pragma once

#include "host/lldpd.h"

/* Asks again if that is due, or with `fresh` in any case. Only with `fresh` does it wait, for half
 * a second at most, and not for an lldpd that was silent the last time. */
void lldp_cache_refresh(bool fresh);

/* As lldp_choose, for the lowest interfaces under `netdev`. */
void lldp_cache_find(const char *netdev, struct neighbour *neighbour);

enum lldpd_state lldp_cache_state(void);
