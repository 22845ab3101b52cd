/* Rails: the names by which a port is paired with its counterpart on another host. */
#pragma once

#include "host/inventory.h"

/* Checks [rails] and exclude_ports. False, with a message that names the line, when one is
 * invalid. */
bool rails_check_config(const struct config *config, char *why, size_t size);

/* Marks what the config excludes, and names the rails of the ports that remain. A port that is not
 * active keeps the rail that it had when this process last saw it active. Any thread. */
void rails_assign(struct inventory *inventory, const struct config *config);

const char *rails_source_name(enum rail_source source);
