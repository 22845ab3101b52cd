/* This host's RDMA devices and their ports. Reading them blocks, so keep it off the main thread. */
#pragma once

#include "base/config.h"
#include "host/device.h"

struct inventory {
    struct device *devices; /* in PCI order */
    size_t device_count;
    struct ibv_device **verbs_list;
    int list_error; /* the errno value with which libibverbs refused to list devices, or 0 */
};

/* Two loops, so `break` ends only one device's ports. */
// NOLINTBEGIN(bugprone-macro-parentheses): it declares its first two arguments
#define FOR_EACH_PORT(owner, each, inventory)                                                      \
    for (struct device *owner = (inventory)->devices;                                              \
         owner < (inventory)->devices + (inventory)->device_count; owner++)                        \
        for (struct port *each = owner->ports; each < owner->ports + owner->port_count; each++)
// NOLINTEND(bugprone-macro-parentheses)

/* Reads devices, ports, addresses and routes, and names the rails. It opens only the devices that
 * have changed, and leaves none open. One that hangs costs the first reading 2 s, and has an
 * `error` and no ports until it answers. Any thread. NULL when out of memory. */
struct inventory *inventory_read(const struct config *config);
void inventory_free(struct inventory *inventory);

/* Whether a device that is not excluded does not answer, but is not yet known to hang. Its missing
 * ports are then no fault. A `name` or `pci` that is not NULL narrows it to that device. */
bool inventory_awaits(const struct inventory *inventory, const char *name, const char *pci);
