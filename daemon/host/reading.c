#include "host/reading.h"

#include <stdlib.h>

#include "base/text.h"
#include "host/neighbours.h"
#include "host/port_counters.h"
#include "host/port_rates.h"
#include "rdma/sysfs.h"

static void read_counters(const struct device *device, struct port *port)
{
    struct counted_port counted =
        port_counters_locate(device->verbs, port->number, port_interface(port));
    struct counters *counters = &port->counters;
    *counters = port_counters_read(&counted);
    size_t kept = 0;
    for (size_t i = 0; i < counters->count; i++) {
        const struct counter *counter = &counters->items[i];
        enum counter_kind kind = counter_kind_of(counter->name);
        if (counter->value > INT64_MAX) /* the driver means "not available" */
            continue;
        if (kind == COUNTER_FLAP) /* it may count one flap under several names */
            port->flaps = fmax(port->flaps, (double)counter->value);
        if (kind == COUNTER_DAMAGE && counter->saturated)
            text_copy(port->saturated, sizeof port->saturated, counter->name);
        counters->items[kept++] = *counter;
    }
    counters->count = kept;
}

static bool read_device(struct device *device, unsigned parts, struct host_reading *reading)
{
    if (parts & HOST_FINDINGS)
        device->pcie = pci_read_link(PATH_OF("%s/device", device->sysfs_path));
    if (parts & (HOST_FINDINGS | HOST_RATES))
        device->narrowest = pci_narrowest_hop(device->sysfs_path);
    struct port **ports = reallocarray(reading->ports, reading->port_count + device->port_count + 1,
                                       sizeof(struct port *));
    if (!ports)
        return false;
    reading->ports = ports;
    for (struct port *port = device->ports; port < device->ports + device->port_count; port++) {
        if (port->excluded)
            continue;
        ports[reading->port_count++] = port;
        if (parts & HOST_COUNTERS)
            read_counters(device, port);
    }
    return true;
}

bool host_read(const struct config *config, unsigned parts, struct host_reading *reading)
{
    struct inventory *inventory = inventory_read(config);
    *reading = (struct host_reading){.inventory = inventory};
    bool ok = inventory != NULL;
    for (size_t d = 0; ok && d < inventory->device_count; d++)
        ok = read_device(&inventory->devices[d], parts, reading);
    if (ok && parts & HOST_RATES)
        port_rates_read(inventory);
    if (ok && parts & (HOST_NEIGHBOURS | HOST_FRESH_NEIGHBOURS))
        neighbours_read(inventory, parts & HOST_FRESH_NEIGHBOURS);
    if (ok && parts & HOST_FINDINGS) {
        reading->memlock = memlock_raise();
        ok = findings_list(inventory, &reading->memlock, config, &reading->findings);
    }
    if (!ok)
        host_reading_clear(reading);
    return ok;
}

void host_reading_clear(struct host_reading *reading)
{
    inventory_free(reading->inventory);
    free(reading->ports);
    free(reading->findings.items);
    *reading = (struct host_reading){0};
}
