#include "host/findings.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "rdma/sysfs.h"

#define PHYSICAL_STATE_DISABLED 3

struct kind_of_finding {
    const char *code;
    enum finding_level level;
    const char *hint;
};

static const struct kind_of_finding no_device = {
    "no_device", FINDING_ERROR,
    "Load the NIC's driver and ib_uverbs. In a container, map /dev/infiniband. Without an RDMA "
    "NIC, `rdma link add rxe0 type rxe netdev NAME` makes a software one."};
static const struct kind_of_finding no_rail = {
    "no_device", FINDING_ERROR,
    "Switch RoCE on (`devlink dev param show`), give a switchdev card a function that carries it, "
    "or run the daemon in the network namespace that has the ports' addresses."};
static const struct kind_of_finding port_inactive = {
    "port_inactive", FINDING_PORT_INACTIVE,
    "Check the cable, the switch port and `ip link`. If the port is unused, add it to "
    "exclude_ports in the config."};
static const struct kind_of_finding port_unmanaged = {
    "port_inactive", FINDING_PORT_INACTIVE,
    "The link is up, but no subnet manager has configured it. Start one, such as opensm."};
static const struct kind_of_finding no_address = {
    "no_address", FINDING_WARNING,
    "Give the interface an IP address. Without one it reaches no further than its own segment."};
static const struct kind_of_finding memlock_low = {
    "memlock_low", FINDING_WARNING,
    "Set LimitMEMLOCK=infinity in the systemd unit, or run `ulimit -l unlimited` before starting "
    "the daemon."};
static const struct kind_of_finding pcie_narrowed = {
    "pcie_narrowed", FINDING_WARNING,
    "Reseat the card and its riser, or move it to a wider or faster slot; `lspci -tv` shows the "
    "way to the root, and `lspci -vv` each link on it."};
static const struct kind_of_finding bond_degraded = {
    "bond_degraded", FINDING_WARNING,
    "Check that member's cable and switch port; /proc/net/bonding has each member's state."};
static const struct kind_of_finding arp_unsafe = {
    "arp_unsafe", FINDING_WARNING,
    "Set net.ipv4.conf.all.arp_ignore=1 and arp_announce=2, and give each address its own routing "
    "rule; or put each port in a subnet of its own."};

/* `device` may be NULL and `port` 0. */
__attribute__((format(printf, 5, 6))) static void add(struct findings *list,
                                                      const struct kind_of_finding *kind,
                                                      const char *device, int port,
                                                      const char *format, ...)
{
    struct finding *items = reallocarray(list->items, list->count + 1, sizeof *items);
    list->incomplete |= !items;
    if (!items)
        return;
    list->items = items;
    struct finding *finding = &items[list->count++];
    *finding = (struct finding){kind->code, kind->level, kind->hint, .port = port};
    text_copy(finding->device, sizeof finding->device, device);
    va_list args;
    va_start(args, format);
    text_vformat(finding->detail, sizeof finding->detail, format, args);
    va_end(args);
}

static void add_unusable(struct findings *list, const struct device *device, const char *why)
{
    struct kind_of_finding kind = {"device_unusable", FINDING_ERROR, device->hint};
    add(list, &kind, device->name, 0, "%s: %s", device->name, why);
}

/* Excluded ports are normal. They are a finding only when the host has no other port, and the
 * config excluded none of them. */
static void check_exclusions(struct findings *list, const struct inventory *inventory)
{
    const struct device *end = inventory->devices + inventory->device_count;
    const struct device *withheld = NULL;
    for (const struct device *device = inventory->devices; device < end; device++) {
        if (device->excluded == EXCLUSION_CONFIG || (!device->excluded && device->error[0]))
            return;
        for (size_t p = 0; p < device->port_count; p++)
            if (!device->ports[p].excluded || device->ports[p].excluded == EXCLUSION_CONFIG)
                return;
        if (device->excluded == EXCLUSION_WITHHELD && !withheld)
            withheld = device;
    }
    const struct device *first = inventory->devices;
    enum exclusion why = first->port_count ? first->ports[0].excluded : first->excluded;
    if (withheld)
        add_unusable(list, withheld, port_exclusion_words(EXCLUSION_WITHHELD));
    else
        add(list, &no_rail, NULL, 0, "this host has no RDMA port that can be tested (%s: %s)",
            first->name, why ? port_exclusion_words(why) : "it has no ports");
}

static void check_presence(struct findings *list, const struct inventory *inventory)
{
    char buffer[96];
    if (inventory->device_count > 0)
        check_exclusions(list, inventory);
    else if (inventory->list_error == 0)
        add(list, &no_device, NULL, 0, "this host has no RDMA device");
    else if (inventory->list_error == ENOSYS)
        add(list, &no_device, NULL, 0, "this host has no RDMA device: ib_uverbs is not loaded");
    else
        add(list, &no_device, NULL, 0, "RDMA devices cannot be listed: %s",
            strerror_r(inventory->list_error, buffer, sizeof buffer));
}

static void check_memlock(struct findings *list, const struct memlock *memlock,
                          const struct config *config)
{
    if (memlock->allowed_bytes != MEMLOCK_UNLIMITED &&
        memlock->allowed_bytes < config->limits.pinned_bytes)
        add(list, &memlock_low, NULL, 0,
            "the memlock limit is %" PRId64 " bytes, and tests may need up to %" PRId64,
            memlock->allowed_bytes, config->limits.pinned_bytes);
}

/* A card need not carry all its ports, or all members of a bond, at once. */
static void check_pcie(struct findings *list, const struct device *device)
{
    double fastest = 0;
    for (const struct port *port = device->ports; port < device->ports + device->port_count; port++)
        if (!port->excluded)
            fastest = fmax(fastest, (double)port->link_bits_per_s / fmax(port->bond_members, 1));
    struct pci_hop hop = device->narrowest;
    if (hop.bits_per_s <= 0 || hop.bits_per_s >= fastest)
        return;
    char has[UNITS_TEXT_BYTES];
    char needs[UNITS_TEXT_BYTES];
    add(list, &pcie_narrowed, device->name, 0,
        "%s has a port of %s, but the PCIe link at %s runs at %g GT/s x%d and carries %s",
        device->name, units_format(fastest, UNIT_BITS_PER_S, needs), hop.address, hop.gt_per_s,
        hop.width, units_format(hop.bits_per_s, UNIT_BITS_PER_S, has));
}

static void check_port(struct findings *list, const struct port *port)
{
    if (port->state != IBV_PORT_ACTIVE)
        add(list, port->state == IBV_PORT_INIT ? &port_unmanaged : &port_inactive, port->device,
            port->number, "port %d of %s is in state %s%s", port->number, port->device,
            port_state_name(port->state),
            port->physical_state == PHYSICAL_STATE_DISABLED ? " (disabled)" : "");
    else if (fabric_is_ethernet(port->fabric) && !port_has_ip(port))
        add(list, &no_address, port->device, port->number,
            "port %d of %s has no IP address beyond a link-local one", port->number, port->device);
    if (port->bond_members_down > 0)
        add(list, &bond_degraded, port->device, port->number,
            "port %d of %s is on the bond %s, which has %d member%s down", port->number,
            port->device, port_interface(port), port->bond_members_down,
            port->bond_members_down == 1 ? "" : "s");
}

/* The kernel goes by the larger of the interface's setting and the one for all. */
static bool read_arp_setting(const char *netdev, const char *name, uint64_t *value)
{
    uint64_t all;
    if (!sysfs_read_number(PATH_OF("/proc/sys/net/ipv4/conf/%s", netdev), name, value) ||
        !sysfs_read_number("/proc/sys/net/ipv4/conf/all", name, &all))
        return false;
    *value = all > *value ? all : *value;
    return true;
}

static bool is_ipv4(const struct port_address *address)
{
    return address->has_ip && address->netdev[0] && subnet_is_ipv4(&address->ip);
}

/* An address of another port and interface in the same subnet, or NULL. */
static const struct port_address *find_neighbour(const struct inventory *inventory,
                                                 const struct port *port,
                                                 const struct port_address *address)
{
    FOR_EACH_PORT (device, other, inventory)
        for (size_t i = 0; other != port && i < other->address_count; i++) {
            const struct port_address *theirs = &other->addresses[i];
            if (is_ipv4(theirs) && theirs->ifindex != address->ifindex &&
                subnet_overlaps(&address->ip, &theirs->ip))
                return theirs;
        }
    return NULL;
}

static void check_arp(struct findings *list, const struct inventory *inventory,
                      const struct port *port)
{
    for (size_t i = 0; i < port->address_count; i++) {
        const struct port_address *address = &port->addresses[i];
        const struct port_address *neighbour =
            is_ipv4(address) ? find_neighbour(inventory, port, address) : NULL;
        uint64_t ignore;
        uint64_t announce;
        if (!neighbour || !read_arp_setting(address->netdev, "arp_ignore", &ignore) ||
            !read_arp_setting(address->netdev, "arp_announce", &announce) ||
            ((ignore == 1 || ignore == 2) && announce == 2))
            continue;
        char subnet[SUBNET_TEXT_BYTES];
        struct subnet network = subnet_network(&address->ip);
        subnet_format(&network, subnet);
        add(list, &arp_unsafe, port->device, port->number,
            "%s shares %s with %s and has arp_ignore=%" PRIu64 ", arp_announce=%" PRIu64
            ", so peers can learn the wrong port's MAC address",
            address->netdev, subnet, neighbour->netdev, ignore, announce);
        return;
    }
}

static void check_device(struct findings *list, const struct inventory *inventory,
                         const struct device *device)
{
    bool wanted = device->port_count == 0 && !device->excluded;
    for (size_t p = 0; p < device->port_count; p++) {
        const struct port *port = &device->ports[p];
        if (port->excluded)
            continue;
        wanted = true;
        check_port(list, port);
        check_arp(list, inventory, port);
    }
    if (!wanted)
        return;
    if (device->error[0])
        add_unusable(list, device, device->error);
    check_pcie(list, device);
}

bool findings_list(const struct inventory *inventory, const struct memlock *memlock,
                   const struct config *config, struct findings *list)
{
    check_presence(list, inventory);
    for (size_t d = 0; d < inventory->device_count; d++)
        check_device(list, inventory, &inventory->devices[d]);
    check_memlock(list, memlock, config);
    return !list->incomplete;
}
