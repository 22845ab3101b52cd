#include "host/inventory.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "host/addresses.h"
#include "host/link_rate.h"
#include "host/nvswitch.h"
#include "host/rails.h"
#include "host/unusable.h"
#include "rdma/device_name.h"
#include "rdma/pkeys.h"
#include "rdma/sysfs.h"

#define VENDOR_AMAZON 0x1d0f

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
    char physical[PATH_MAX];
    text_format(physical, sizeof physical, "%s/device/physfn", device->sysfs_path);
    port->virtual_function = access(physical, F_OK) == 0;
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
    port->link_bits_per_s = link_rate_of_port(device, number, attr);
    if (port->fabric == FABRIC_ROCE && attr->gid_tbl_len == 0)
        port->excluded = EXCLUSION_NO_ROCE;
    if (port->fabric == FABRIC_INFINIBAND)
        port->pkey_count = pkeys_read(device->sysfs_path, number, port->pkeys, PORT_MAX_PKEYS);
}

static void read_ports(struct device *device, struct ibv_context *context, int count)
{
    device->ports = calloc((size_t)count + 1, sizeof *device->ports);
    if (!device->ports) {
        unusable_note_call(device, "calloc", ENOMEM);
        return;
    }
    int gid_table_lengths[UINT8_MAX];
    for (int number = 1; number <= count; number++) {
        struct ibv_port_attr attr;
        int error = ibv_query_port(context, (uint8_t)number, &attr);
        if (error) {
            unusable_note_call(device, "ibv_query_port", error);
            continue;
        }
        gid_table_lengths[device->port_count] = attr.gid_tbl_len;
        add_port(device, number, &attr);
    }
    int error = addresses_read_gids(device, context, gid_table_lengths);
    if (error)
        unusable_note_call(device, "ibv_query_gid_table", error);
}

static void query_device(struct device *device)
{
    struct ibv_context *context = ibv_open_device(device->verbs);
    if (!context) {
        unusable_note_open(device, errno);
        return;
    }
    struct ibv_device_attr attr;
    int error = ibv_query_device(context, &attr);
    if (error) {
        unusable_note_call(device, "ibv_query_device", error);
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

/* NULL when out of memory. */
static struct device *add_device(struct inventory *inventory, const char *name)
{
    struct device *grown =
        reallocarray(inventory->devices, inventory->device_count + 1, sizeof *grown);
    if (!grown)
        return NULL;
    inventory->devices = grown;
    struct device *device = &grown[inventory->device_count++];
    *device = (struct device){0};
    text_copy(device->name, sizeof device->name, name);
    text_format(device->sysfs_path, sizeof device->sysfs_path, "%s/class/infiniband/%s",
                sysfs_root(), name);

    char link[PATH_MAX];
    char target[PATH_MAX];
    text_format(link, sizeof link, "%s/device", device->sysfs_path);
    device->numa_node = pci_numa_node(link);
    ssize_t length = readlink(link, target, sizeof target - 1);
    target[length > 0 ? length : 0] = '\0';
    if (pci_parse(basename(target)) >= 0)
        text_copy(device->pci, sizeof device->pci, basename(target));
    return device;
}

static bool add_listed_devices(struct inventory *inventory)
{
    inventory->verbs_list = ibv_get_device_list(NULL);
    if (!inventory->verbs_list) {
        inventory->list_error = errno;
        return true;
    }
    for (struct ibv_device **verbs = inventory->verbs_list; *verbs; verbs++) {
        char name[IBV_SYSFS_NAME_MAX];
        device_name(*verbs, name);
        struct device *device = add_device(inventory, name);
        if (!device)
            return false;
        device->verbs = *verbs;
        query_device(device);
    }
    return true;
}

static bool is_known(const struct inventory *inventory, const char *name)
{
    for (size_t i = 0; i < inventory->device_count; i++)
        if (strcmp(inventory->devices[i].name, name) == 0)
            return true;
    return false;
}

/* libibverbs passes in silence over a device that has no provider or no node in /dev. */
static bool add_unlisted_devices(struct inventory *inventory)
{
    char class[IBV_SYSFS_PATH_MAX];
    text_format(class, sizeof class, "%s/class/infiniband", sysfs_root());
    DIR *directory = opendir(class);
    if (!directory)
        return true;
    bool ok = true;
    for (struct dirent *entry; ok && (entry = readdir(directory));) {
        if (entry->d_name[0] == '.' || is_known(inventory, entry->d_name))
            continue;
        struct device *device = add_device(inventory, entry->d_name);
        ok = device != NULL;
        if (ok)
            unusable_note_unlisted(device);
    }
    closedir(directory);
    return ok;
}

static unsigned first_ifindex(const struct device *device)
{
    bool has_address = device->port_count > 0 && device->ports[0].address_count > 0;
    return has_address ? device->ports[0].addresses[0].ifindex : 0;
}

/* Software devices have no PCI address. They come last, in the order of their interfaces. */
static int compare_devices(const void *left, const void *right)
{
    const struct device *a = left;
    const struct device *b = right;
    uint64_t a_pci = (uint64_t)pci_parse(a->pci);
    uint64_t b_pci = (uint64_t)pci_parse(b->pci);
    if (a_pci != b_pci)
        return a_pci < b_pci ? -1 : 1;
    if (first_ifindex(a) != first_ifindex(b))
        return first_ifindex(a) < first_ifindex(b) ? -1 : 1;
    return strverscmp(a->name, b->name);
}

struct inventory *inventory_read(const struct config *config)
{
    struct inventory *inventory = calloc(1, sizeof *inventory);
    if (!inventory || !add_listed_devices(inventory) || !add_unlisted_devices(inventory) ||
        !addresses_resolve(inventory)) {
        inventory_free(inventory);
        return NULL;
    }
    if (inventory->device_count > 1)
        qsort(inventory->devices, inventory->device_count, sizeof *inventory->devices,
              compare_devices);
    nvswitch_exclude_bridges(inventory);
    link_rate_correct(inventory);
    rails_assign(inventory, config);
    return inventory;
}

void inventory_free(struct inventory *inventory)
{
    if (!inventory)
        return;
    for (size_t d = 0; d < inventory->device_count; d++) {
        struct device *device = &inventory->devices[d];
        for (size_t p = 0; p < device->port_count; p++) {
            free(device->ports[p].addresses);
            counters_free(&device->ports[p].counters);
        }
        free(device->ports);
    }
    free(inventory->devices);
    if (inventory->verbs_list)
        ibv_free_device_list(inventory->verbs_list);
    free(inventory);
}
