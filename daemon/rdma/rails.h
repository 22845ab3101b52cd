/* Rails: the names by which a port is paired with its counterpart on another host. */
#pragma once

#include "rdma/inventory.h"

/* Checks [rails] and exclude_ports. False, with a message that names the line, when one is bad. */
bool rails_check_config(const struct config *config, char *why, size_t size);

/* Marks the excluded ports and names the others' rails. A port that is not active keeps the rail
 * that it had when this process last saw it active. Any thread. */
void rails_assign(struct inventory *inventory, const struct config *config);

const char *rails_source_name(enum rail_source source);

/* For a device whose ports are unknown: whether exclude_ports has its name or PCI address. */
bool rails_excludes_device(const struct config *config, const struct device *device);
