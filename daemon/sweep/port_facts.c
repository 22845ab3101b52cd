#include "sweep/port_facts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/wire_values.h"

#define MAX_FIGURE 1e18

static double figure_at(const json_t *object, const char *key)
{
    double value = wire_number(object, key);
    return value >= 0 && value < MAX_FIGURE ? value : 0;
}

static void read_port(const json_t *json, struct port_facts *port)
{
    text_copy(port->device, sizeof port->device, wire_text(json, "device"));
    text_copy(port->pci, sizeof port->pci, wire_text(json, "pci"));
    text_copy(port->link_layer, sizeof port->link_layer, wire_text(json, "link_layer"));
    text_copy(port->rail, sizeof port->rail, wire_text(json, "rail"));
    port->number = (int)json_integer_value(json_object_get(json, "port"));
    port->order = (int)json_integer_value(json_object_get(json, "rail_index"));
    port->active = strcmp(wire_text(json, "state"), "active") == 0;
    port->virtual_function = wire_flag(json, "virtual_function");
    port->reached = wire_flag(json, "reached");
    port->bits_per_s = figure_at(json, "link_bits_per_s");
    port->usable_bits_per_s = figure_at(json, "usable_bits_per_s");
    port->pcie_bits_per_s = fmin(figure_at(json, "pcie_bits_per_s"), port->bits_per_s);
    port->flaps = figure_at(json, "flaps");
    text_copy(port->saturated, sizeof port->saturated, wire_text(json, "saturated"));
    port->mtu = figure_at(json, "mtu");
    port->bond_members = figure_at(json, "bond_members");
    const char *source = wire_text(json, "rail_source");
    port->origin = strcmp(source, "subnet") == 0 ? RAIL_BY_SUBNET : RAIL_BY_ORDER;
    if (strcmp(source, "config") == 0)
        port->origin = RAIL_BY_CONFIG;
}

bool port_facts_read(const json_t *ports, struct port_matrix_host *host)
{
    size_t count = json_array_size(ports);
    host->ports = calloc(count < PORT_MATRIX_MAX_RAILS ? count + 1 : PORT_MATRIX_MAX_RAILS,
                         sizeof *host->ports);
    if (!host->ports)
        return false;
    for (; host->port_count < count && host->port_count < PORT_MATRIX_MAX_RAILS; host->port_count++)
        read_port(json_array_get(ports, host->port_count), &host->ports[host->port_count]);
    host->answered = true;
    return true;
}
