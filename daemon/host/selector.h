/* Lists of ports as the config writes them, separated by commas or spaces. An entry is a PCI
 * address, or a device or interface name (with * and ?), each with an optional port as in
 * "mlx5_0:2" or "mlx5_0/2"; or a CIDR that holds one of the port's addresses. */
#pragma once

#include "host/port.h"

/* False, and why, when an entry is none of these. */
bool selector_check(const char *list, char *why, size_t size);

/* `list` may be NULL. An entry that selector_check refuses matches nothing. */
bool selector_matches(const char *list, const struct port *port);

/* Whether one of the port's IP addresses is in `subnet`. */
bool selector_subnet_matches(const struct subnet *subnet, const struct port *port);
