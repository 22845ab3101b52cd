/* An interface's statistics, as `ethtool -S` shows them. */
#pragma once

#include "host/counters.h"

/* Adds those that are about the wire; for a bond, each summed over its members. Blocks, and takes
 * milliseconds under a lock that all of the host's network configuration needs. */
void ethtool_read_counters(const char *netdev, struct counters *counters);
