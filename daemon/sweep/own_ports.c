#include "sweep/own_ports.h"

json_t *own_ports_read(struct known_ports *known, const struct config *config)
{
    return known_ports_list(known, config, HOST_RATES | HOST_COUNTERS);
}
