#include "host/device.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "rdma/sysfs.h"

#define VENDOR_AMAZON 0x1d0f
#define VENDOR_BROADCOM 0x14e4
#define VENDOR_SOFT_ROCE 0xffffff

void device_init(struct device *device, const char *name, struct ibv_device *verbs)
{
    *device = (struct device){.verbs = verbs};
    text_copy(device->name, sizeof device->name, name);
    text_format(device->sysfs_path, sizeof device->sysfs_path, "%s/class/infiniband/%s",
                sysfs_root(), name);

    char target[PATH_MAX];
    const char *link = PATH_OF("%s/device", device->sysfs_path);
    device->numa_node = pci_numa_node(link);
    ssize_t length = readlink(link, target, sizeof target - 1);
    target[length > 0 ? length : 0] = '\0';
    if (pci_parse(basename(target)) >= 0)
        text_copy(device->pci, sizeof device->pci, basename(target));
}

bool device_copy(struct device *copy, const struct device *device)
{
    *copy = *device;
    copy->port_count = 0;
    copy->ports = calloc(device->port_count + 1, sizeof *copy->ports);
    bool ok = copy->ports != NULL;
    for (size_t p = 0; ok && p < device->port_count; p++) {
        struct port *port = &copy->ports[copy->port_count++];
        *port = device->ports[p];
        port->addresses = NULL;
        port->address_count = 0;
        for (size_t i = 0; ok && i < device->ports[p].address_count; i++)
            ok = port_add_address(port, &device->ports[p].addresses[i]);
    }
    if (!ok)
        device_drop_ports(copy);
    return ok;
}

void device_drop_ports(struct device *device)
{
    for (size_t p = 0; p < device->port_count; p++) {
        free(device->ports[p].addresses);
        counters_free(&device->ports[p].counters);
    }
    free(device->ports);
    device->ports = NULL;
    device->port_count = 0;
}

/* Why it cannot be used. */

static void note_withheld(struct device *device)
{
    device->excluded = EXCLUSION_WITHHELD;
    device->hint =
        "Give the container or service the device's node in " DEVICE_NODES ": request the "
        "RDMA resource in the pod, or pass --device. On a host, check that udev runs.";
}

/* Takes an errno value of either sign. Only the first error is kept. */
static void note_call(struct device *device, const char *call, int error)
{
    char buffer[96];
    if (device->error[0])
        return;
    text_format(device->error, sizeof device->error, "%s failed: %s", call,
                strerror_r(abs(error), buffer, sizeof buffer));
    device->hint = abs(error) == EACCES
                       ? "Let the daemon's user read and write " DEVICE_NODES
                         "/uverbs*; rdma-core's "
                         "udev rules do."
                       : "Look in the kernel log, and check that the provider library suits the "
                         "driver.";
}

/* Returns how many devices have an entry for verbs. `node` gets the name of this one's. */
static size_t find_node(const char *name, char node[NAME_MAX + 1])
{
    const char *class = PATH_OF("%s/class/infiniband_verbs", sysfs_root());
    DIR *directory = opendir(class);
    size_t count = 0;
    node[0] = '\0';
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        char owner[IBV_SYSFS_NAME_MAX];
        count +=
            sysfs_read_text(PATH_OF("%s/%s", class, entry->d_name), "ibdev", owner, sizeof owner);
        if (strcmp(owner, name) == 0)
            text_copy(node, NAME_MAX + 1, entry->d_name);
    }
    if (directory)
        closedir(directory);
    return count;
}

void device_explain_unlisted(struct device *device)
{
    char node[NAME_MAX + 1];
    struct stat status;
    size_t entries = find_node(device->name, node);
    if (entries == 0) {
        text_copy(device->error, sizeof device->error, "the kernel offers no device to programs");
        device->hint = "Load the kernel module ib_uverbs.";
    } else if (!node[0]) {
        device->excluded = EXCLUSION_NO_VERBS;
    } else if (stat(PATH_OF(DEVICE_NODES "/%s", node), &status) != 0 && errno == ENOENT) {
        note_withheld(device);
    } else {
        text_copy(device->error, sizeof device->error, "libibverbs has no provider for it");
        device->hint = "Install the provider library: ibverbs-providers with apt, libibverbs with "
                       "dnf, or the vendor's own for a NIC newer than they are.";
    }
}

/* GIDs. `lengths` has the length of each port's table, and the results are errno values. */

static bool add_gid(struct device *device, const struct ibv_gid_entry *entry)
{
    struct port_address address = {
        .gid = entry->gid,
        .gid_index = (int)entry->gid_index,
        .gid_type = entry->gid_type,
        .ifindex = entry->ndev_ifindex,
    };
    for (size_t i = 0; i < device->port_count; i++) {
        struct port *port = &device->ports[i];
        /* InfiniBand lists unassigned alias GIDs as a bare subnet prefix. */
        bool unassigned = port->fabric == FABRIC_INFINIBAND && !entry->gid.global.interface_id;
        if (port->number == (int)entry->port_num && !unassigned)
            return port_add_address(port, &address);
    }
    return true;
}

/* Before Linux 5.10 libibverbs looks up each entry's interface by name, and gives up the whole
 * table at one of another namespace. */
static int read_gids_singly(struct device *device, struct ibv_context *context, const int *lengths)
{
    for (size_t p = 0; p < device->port_count; p++) {
        struct port *port = &device->ports[p];
        bool foreign = false;
        for (int index = 0; index < lengths[p]; index++) {
            struct ibv_gid_entry entry;
            int error =
                ibv_query_gid_ex(context, (uint32_t)port->number, (uint32_t)index, &entry, 0);
            if (error && error != ENODATA && error != ENODEV)
                return error;
            if (!error && !add_gid(device, &entry))
                return ENOMEM;
            foreign |= error == ENODEV;
        }
        if (foreign && port->address_count == 0)
            port->excluded = EXCLUSION_OTHER_NAMESPACE;
    }
    return 0;
}

static int read_gids(struct device *device, struct ibv_context *context, const int *lengths)
{
    size_t capacity = 0;
    for (size_t p = 0; p < device->port_count; p++)
        capacity += (size_t)lengths[p];
    if (capacity == 0)
        return 0;
    struct ibv_gid_entry *entries = calloc(capacity, sizeof *entries);
    if (!entries)
        return ENOMEM;
    ssize_t count = ibv_query_gid_table(context, entries, capacity, 0);
    int error = count < 0 ? (int)-count : 0;
    for (ssize_t i = 0; i < count && !error; i++)
        error = add_gid(device, &entries[i]) ? 0 : ENOMEM;
    free(entries);
    return error == ENODEV ? read_gids_singly(device, context, lengths) : error;
}

/* Ports. */

/* From sysfs, since the 8 bits of `active_speed` end at NDR. 0 when unknown. */
static int64_t read_rate(const struct device *device, int number)
{
    char text[32];
    sysfs_read_text(device->sysfs_path, PATH_OF("ports/%d/rate", number), text, sizeof text);
    double gbits = strtod(text, NULL);
    return gbits > 0 && gbits < INT_MAX ? (int64_t)(gbits * 1e9) : 0;
}

static int mtu_bytes(enum ibv_mtu mtu)
{
    return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? 128 << mtu : 0;
}

static enum fabric fabric_of(const struct device *device, const struct ibv_port_attr *attr)
{
    if (device->verbs->transport_type == IBV_TRANSPORT_IWARP)
        return FABRIC_IWARP;
    if (device->vendor_id == VENDOR_AMAZON)
        return FABRIC_EFA;
    return attr->link_layer == IBV_LINK_LAYER_ETHERNET ? FABRIC_ROCE : FABRIC_INFINIBAND;
}

static void add_port(struct device *device, int number, const struct ibv_port_attr *attr)
{
    struct port *port = &device->ports[device->port_count++];
    text_copy(port->device, sizeof port->device, device->name);
    text_copy(port->pci, sizeof port->pci, device->pci);
    port->guid = device->guid;
    port->virtual_function = sysfs_has(device->sysfs_path, "device/physfn");
    port->number = number;
    port->numa_node = device->numa_node;
    port->fabric = fabric_of(device, attr);
    port->state = attr->state;
    port->physical_state = attr->phys_state;
    port->lid = attr->lid;
    port->sm_lid = attr->sm_lid;
    port->grh_required = port->fabric == FABRIC_ROCE || (attr->flags & IBV_QPF_GRH_REQUIRED);
    port->mtu = mtu_bytes(attr->active_mtu);
    port->max_mtu = mtu_bytes(attr->max_mtu);
    port->link_bits_per_s = attr->state == IBV_PORT_DOWN ? 0 : read_rate(device, number);
    port->datagrams_ignore_labels =
        device->vendor_id == VENDOR_SOFT_ROCE || device->vendor_id == VENDOR_BROADCOM;
    if (port->fabric == FABRIC_ROCE && attr->gid_tbl_len == 0)
        port->excluded = EXCLUSION_NO_ROCE;
    if (port->fabric == FABRIC_INFINIBAND)
        port->pkey_count = pkeys_read(device->sysfs_path, number, port->pkeys, PORT_MAX_PKEYS);
}

static void read_ports(struct device *device, struct ibv_context *context, int count)
{
    device->ports = calloc((size_t)count + 1, sizeof *device->ports);
    if (!device->ports) {
        note_call(device, "calloc", ENOMEM);
        return;
    }
    int gid_table_lengths[UINT8_MAX] = {0};
    for (int number = 1; number <= count; number++) {
        struct ibv_port_attr attr;
        int error = ibv_query_port(context, (uint8_t)number, &attr);
        if (error) {
            note_call(device, "ibv_query_port", error);
            continue;
        }
        gid_table_lengths[device->port_count] = attr.gid_tbl_len;
        add_port(device, number, &attr);
    }
    int error = read_gids(device, context, gid_table_lengths);
    if (error)
        note_call(device, "ibv_query_gid_table", error);
}

void device_query(struct device *device)
{
    struct ibv_context *context = ibv_open_device(device->verbs);
    if (!context) {
        /* File permissions give EACCES; a cgroup's rules for devices give EPERM. */
        if (errno == EPERM)
            note_withheld(device);
        else
            note_call(device, "ibv_open_device", errno);
        return;
    }
    struct ibv_device_attr attr;
    int error = ibv_query_device(context, &attr);
    if (error) {
        note_call(device, "ibv_query_device", error);
    } else {
        text_format(device->firmware, sizeof device->firmware, "%.*s", (int)sizeof attr.fw_ver,
                    attr.fw_ver);
        device->guid = be64toh(attr.node_guid);
        device->vendor_id = attr.vendor_id;
        device->part_id = attr.vendor_part_id;
        read_ports(device, context, attr.phys_port_cnt);
    }
    ibv_close_device(context);
}
