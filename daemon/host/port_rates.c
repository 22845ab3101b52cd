#include "host/port_rates.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "rdma/sysfs.h"

/* Soft-RoCE and Soft-iWARP name the interface that they run on. Older kernels also give them its
 * PCI device. */
bool port_rates_is_software(const char *sysfs_path, const char *pci)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/parent", sysfs_path);
    return !pci[0] || access(path, F_OK) == 0;
}

/* A card with a PCIe link to each socket shows as devices in several slots. */
static bool same_card(const struct device *device, const struct device *other)
{
    char guid[32];
    char other_guid[32];
    return pci_same_slot(device->pci, other->pci) ||
           (sysfs_read_text(device->sysfs_path, "sys_image_guid", guid, sizeof guid) &&
            guid[strspn(guid, "0:")] &&
            sysfs_read_text(other->sysfs_path, "sys_image_guid", other_guid, sizeof other_guid) &&
            strcmp(guid, other_guid) == 0);
}

/* The ports of one card, bonded or not, share its PCIe link, which need not carry them all at once,
 * and its virtual functions share a wire. Each can count on an equal part of the card at the least,
 * so a narrow PCIe link excuses nothing further. */
static double share_of_card(const struct inventory *inventory, const struct device *own,
                            double pcie_bits_per_s)
{
    double total = 0;
    int count = 0;
    bool one_wire = false;
    for (const struct device *device = inventory->devices;
         device < inventory->devices + inventory->device_count; device++) {
        if (!same_card(own, device))
            continue;
        for (size_t p = 0; p < device->port_count; p++) {
            const struct port *port = &device->ports[p];
            one_wire |= port->virtual_function;
            if (port->link_bits_per_s == 0 || port->excluded == EXCLUSION_NO_ROCE)
                continue;
            total += (double)port->link_bits_per_s;
            count += port->bond_members ? port->bond_members : 1;
        }
    }
    if (count < 2)
        return 1;
    return one_wire ? 1.0 / count : fmin(fmax(pcie_bits_per_s / total, 1.0 / count), 1);
}

void port_rates_read(struct inventory *inventory)
{
    for (size_t d = 0; d < inventory->device_count; d++) {
        const struct device *device = &inventory->devices[d];
        double pcie_bits_per_s = device->pci[0] ? device->narrowest.bits_per_s : 0;
        bool software = port_rates_is_software(device->sysfs_path, device->pci);
        double share = software ? 0 : share_of_card(inventory, device, pcie_bits_per_s);
        for (struct port *port = device->ports; port < device->ports + device->port_count; port++) {
            port->pcie_bits_per_s = pcie_bits_per_s;
            /* EFA reaches its rate only with its own transport. */
            port->usable_bits_per_s =
                port->fabric == FABRIC_EFA ? 0 : share * (double)port->link_bits_per_s;
        }
    }
}
