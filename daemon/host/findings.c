#include "host/findings.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "host/member.h"
#include "rdma/rails.h"
#include "rdma/sysfs.h"

#define PHYSICAL_STATE_DISABLED 3

struct kind_of_finding {
    const char *code;
    const char *severity;
    const char *hint;
};

static const struct kind_of_finding no_device = {
    "no_device", "error",
    "Load the NIC's driver and ib_uverbs. In a container, map /dev/infiniband. Without an RDMA "
    "NIC, `rdma link add rxe0 type rxe netdev NAME` makes a software one."};
static const struct kind_of_finding device_unusable = {
    "device_unusable", "error",
    "Check that the daemon's user may open /dev/infiniband/uverbs*, that the provider library is "
    "installed (ibverbs-providers), and the kernel log."};
static const struct kind_of_finding port_inactive = {
    "port_inactive", "error",
    "Check the cable, the switch port and `ip link`. If the port is unused, add it to "
    "exclude_ports in the config."};
static const struct kind_of_finding port_unmanaged = {
    "port_inactive", "error",
    "The link is up, but no subnet manager has configured it. Start one, such as opensm."};
static const struct kind_of_finding no_address = {
    "no_address", "warning",
    "Give the interface an IP address. Without one it reaches no further than its own segment."};
static const struct kind_of_finding memlock_low = {
    "memlock_low", "warning",
    "Set LimitMEMLOCK=infinity in the systemd unit, or run `ulimit -l unlimited` before starting "
    "the daemon."};
static const struct kind_of_finding pcie_narrowed = {
    "pcie_narrowed", "warning",
    "Reseat the card, or move it to a slot of its own width and generation; `lspci -vv` shows "
    "both ends of the link."};
static const struct kind_of_finding arp_unsafe = {
    "arp_unsafe", "warning",
    "Set net.ipv4.conf.all.arp_ignore=1 and arp_announce=2, and give each address its own routing "
    "rule; or put each port in a subnet of its own."};

/* `device` may be NULL and `port` 0. `*list` becomes NULL when memory runs out. */
__attribute__((format(printf, 5, 6))) static void add(json_t **list,
                                                      const struct kind_of_finding *kind,
                                                      const char *device, int port,
                                                      const char *format, ...)
{
    char detail[512];
    va_list args;
    va_start(args, format);
    text_vformat(detail, sizeof detail, format, args);
    va_end(args);
    *list = member_append(*list,
                          json_pack("{ss ss ss? so ss ss}", "code", kind->code, "severity",
                                    kind->severity, "device", device, "port",
                                    member_number(port, 1), "detail", detail, "hint", kind->hint));
}

static void check_presence(json_t **list, const struct inventory *inventory)
{
    char buffer[96];
    if (inventory->device_count > 0)
        return;
    if (inventory->list_error == 0)
        add(list, &no_device, NULL, 0, "this host has no RDMA device");
    else if (inventory->list_error == ENOSYS)
        add(list, &no_device, NULL, 0, "this host has no RDMA device: ib_uverbs is not loaded");
    else
        add(list, &no_device, NULL, 0, "RDMA devices cannot be listed: %s",
            strerror_r(inventory->list_error, buffer, sizeof buffer));
}

static void check_memlock(json_t **list, const struct memlock *memlock, const struct config *config)
{
    if (memlock->allowed_bytes != MEMLOCK_UNLIMITED &&
        memlock->allowed_bytes < config->limits.pinned_bytes)
        add(list, &memlock_low, NULL, 0,
            "the memlock limit is %" PRId64 " bytes, and tests may need up to %" PRId64,
            memlock->allowed_bytes, config->limits.pinned_bytes);
}

static void check_pcie(json_t **list, const struct device *device)
{
    struct pci_link link = inventory_pci_link(device);
    if ((link.width > 0 && link.width < link.max_width) ||
        (link.gt_per_s > 0 && link.gt_per_s < link.max_gt_per_s))
        add(list, &pcie_narrowed, device->name, 0,
            "%s runs PCIe at %g GT/s x%d, and is capable of %g GT/s x%d", device->name,
            link.gt_per_s, link.width, link.max_gt_per_s, link.max_width);
}

static void check_port(json_t **list, const struct port *port)
{
    if (port->state != IBV_PORT_ACTIVE)
        add(list, port->state == IBV_PORT_INIT ? &port_unmanaged : &port_inactive, port->device,
            port->number, "port %d of %s is in state %s%s", port->number, port->device,
            inventory_state_name(port->state),
            port->physical_state == PHYSICAL_STATE_DISABLED ? " (disabled)" : "");
    else if (port->fabric != FABRIC_INFINIBAND && !inventory_port_has_ip(port))
        add(list, &no_address, port->device, port->number,
            "port %d of %s has no IP address beyond a link-local one", port->number, port->device);
}

/* The kernel goes by the larger of the interface's setting and the one for all. */
static bool read_arp_setting(const char *netdev, const char *name, uint64_t *value)
{
    char directory[64];
    uint64_t all;
    text_format(directory, sizeof directory, "/proc/sys/net/ipv4/conf/%s", netdev);
    if (!sysfs_read_number(directory, name, value) ||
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
    for (size_t d = 0; d < inventory->device_count; d++)
        for (size_t p = 0; p < inventory->devices[d].port_count; p++) {
            const struct port *other = &inventory->devices[d].ports[p];
            for (size_t i = 0; other != port && i < other->address_count; i++) {
                const struct port_address *theirs = &other->addresses[i];
                if (is_ipv4(theirs) && theirs->ifindex != address->ifindex &&
                    subnet_overlaps(&address->ip, &theirs->ip))
                    return theirs;
            }
        }
    return NULL;
}

static void check_arp(json_t **list, const struct inventory *inventory, const struct port *port)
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

static void check_device(json_t **list, const struct inventory *inventory,
                         const struct device *device, const struct config *config)
{
    bool wanted = device->port_count == 0 && !rails_excludes_device(config, device);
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
        add(list, &device_unusable, device->name, 0, "%s: %s", device->name, device->error);
    check_pcie(list, device);
}

json_t *findings_list(const struct inventory *inventory, const struct memlock *memlock,
                      const struct config *config)
{
    json_t *list = json_array();
    check_presence(&list, inventory);
    for (size_t d = 0; d < inventory->device_count; d++)
        check_device(&list, inventory, &inventory->devices[d], config);
    check_memlock(&list, memlock, config);
    return list;
}
