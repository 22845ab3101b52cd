#include "test/port_load.h"

#include "base/text.h"
#include "base/units.h"
#include "base/wire_values.h"

struct port_load port_load_read(const json_t *reply, const char *key)
{
    struct port_load load = {.bits_per_s = wire_number(reply, key)};
    text_copy(load.unseen, sizeof load.unseen, wire_text(reply, "unseen"));
    return load;
}

void port_load_refuse(const struct port_load *load, const struct path_end *end, struct fault *fault)
{
    if (load->bits_per_s <= 0 && load->unseen[0]) {
        fault_set(fault, FAULT_PORT_IN_USE, "%s port %d may be in use: %s", end->device, end->port,
                  load->unseen);
        fault_hint(fault, "If the port is idle, set if_in_use to run. In a container, the daemon "
                          "needs the host's network namespace to see all of a port's counters.");
        return;
    }
    char rate[UNITS_TEXT_BYTES];
    char share[40] = "";
    if (end->link_bits_per_s > 0)
        text_format(share, sizeof share, ", %.1f%% of its rate",
                    100 * load->bits_per_s / (double)end->link_bits_per_s);
    fault_set(fault, FAULT_PORT_IN_USE, "%s port %d carries %s of other traffic%s", end->device,
              end->port, units_format(load->bits_per_s, UNIT_BITS_PER_S, rate), share);
}
