#include "host/port_rates.h"

#include <math.h>
#include <string.h>

#include "rdma/sysfs.h"

#define FASTEST_MBITS 100000000 /* some drivers say 2^32 - 1 for unknown */

/* A bond over ports that the driver has not merged gives each of them its GIDs. */
static int count_ports_under(const struct inventory *inventory, const char *netdev)
{
    int count = 0;
    FOR_EACH_PORT (device, port, inventory)
        count += port->link_bits_per_s > 0 && strcmp(port_interface(port), netdev) == 0;
    return count;
}

struct members {
    int all; /* 0 unless it is a bond */
    int down;
    int standby;
};

static bool member_says(const char *name, const char *file, const char *word)
{
    char text[16];
    return sysfs_read_text(PATH_OF_NETDEV(name), file, text, sizeof text) &&
           strcmp(text, word) == 0;
}

static struct members count_members(const char *directory)
{
    char names[256];
    struct members members = {0};
    sysfs_read_text(directory, "bonding/slaves", names, sizeof names);
    for (char *rest = names, *name; (name = strtok_r(rest, " ", &rest)); members.all++) {
        if (member_says(name, "bonding_slave/mii_status", "down"))
            members.down++;
        else
            members.standby += member_says(name, "bonding_slave/state", "backup");
    }
    return members;
}

static void correct_port(const struct inventory *inventory, const struct device *device,
                         struct port *port)
{
    const char *netdev = port_interface(port);
    const char *directory = PATH_OF_NETDEV(netdev);
    uint64_t mbits = 0;
    if (!fabric_is_ethernet(port->fabric) || port->link_bits_per_s == 0 || !netdev[0] ||
        !sysfs_read_number(directory, "speed", &mbits) || mbits == 0 || mbits > FASTEST_MBITS)
        return;
    struct members members = count_members(directory);
    int sending = members.all - members.down - members.standby;
    int sharers = members.all ? count_ports_under(inventory, netdev) : 1;
    int64_t bits_per_s = (int64_t)mbits * 1000000 / (sharers > 1 ? sharers : 1);
    /* A container sees only a VLAN or macvlan of the bond, but mlx5's own rate can be trusted. */
    if (!members.all && device->vendor_id == VENDOR_MELLANOX)
        sending = (int)(bits_per_s / port->link_bits_per_s);
    port->bond_members = sending > 1 && sharers <= 1 ? sending : 0;
    port->bond_members_down = members.down;
    port->link_bits_per_s = bits_per_s;
}

void port_rates_correct(struct inventory *inventory)
{
    FOR_EACH_PORT (device, port, inventory)
        if (!device->silent) /* asking for its interface's speed would hang too */
            correct_port(inventory, device, port);
}

/* Soft-RoCE and Soft-iWARP name the interface that they run on. Older kernels also give them its
 * PCI device. */
bool port_rates_is_software(const char *sysfs_path, const char *pci)
{
    return !pci[0] || sysfs_has(sysfs_path, "parent");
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
            /* EFA's rate may be its driver's default, and says nothing of the instance's cap. */
            port->usable_bits_per_s =
                port->fabric == FABRIC_EFA ? 0 : share * (double)port->link_bits_per_s;
        }
    }
}
