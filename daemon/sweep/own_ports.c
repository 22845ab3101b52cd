#include "sweep/own_ports.h"

#include "host/member.h"
#include "host/port_counters.h"
#include "host/port_list.h"
#include "host/port_rates.h"

/* A driver may count one flap under several names. */
static void add_counters(json_t *json, const struct device *device, const struct port *port)
{
    struct counted_port counted =
        port_counters_locate(device->verbs, port->number, port_interface(port));
    struct counters counters = port_counters_read(&counted);
    uint64_t flaps = 0;
    for (size_t i = 0; i < counters.count; i++) {
        const struct counter *counter = &counters.items[i];
        enum counter_kind kind = counter_kind_of(counter->name);
        if (kind == COUNTER_FLAP && counter->value > flaps)
            flaps = counter->value;
        if (kind == COUNTER_DAMAGE && counter->saturated)
            json_object_set_new(json, "saturated", json_string(counter->name));
    }
    json_object_set_new(json, "flaps", json_real((double)flaps));
    counters_free(&counters);
}

static json_t *describe_port(const struct port_record *record, const struct device *device,
                             const struct port *port)
{
    json_t *json = port_list_port_to_json(port);
    json_object_del(json, "gids");
    json_object_del(json, "pkeys");
    json_object_set_new(json, "pcie_bits_per_s", json_real(port->pcie_bits_per_s));
    json_object_set_new(json, "usable_bits_per_s", json_real(port->usable_bits_per_s));
    const struct port_entry *entry = port_record_find(record, port->device, port->number);
    json_object_set_new(json, "reached", json_boolean(entry && entry->reached));
    add_counters(json, device, port);
    return json;
}

json_t *own_ports_read(struct known_ports *known, const struct config *config)
{
    struct inventory *inventory = inventory_read(config);
    if (!inventory)
        return NULL;
    struct host_ports reading;
    known_ports_read(known, config, &reading);
    json_decref(reading.host);
    json_t *ports = json_array();
    port_rates_read(inventory);
    for (size_t d = 0; d < inventory->device_count; d++) {
        const struct device *device = &inventory->devices[d];
        for (size_t p = 0; p < device->port_count; p++)
            if (!device->ports[p].excluded)
                ports =
                    member_append(ports, describe_port(&reading.record, device, &device->ports[p]));
    }
    inventory_free(inventory);
    return ports;
}
