#include "host/port_counters.h"

#include <dirent.h>
#include <limits.h>
#include <net/if_arp.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "host/ethtool.h"
#include "host/nldev.h"
#include "host/port_netdev.h"
#include "rdma/sysfs.h"

struct counted_port port_counters_locate(struct ibv_device *device, int number, const char *netdev)
{
    struct counted_port port = {.device = device, .number = number};
    port_netdev_find(device, number, netdev, port.netdev);
    return port;
}

static void directory_of(const char *device_path, int port, enum counter_place place,
                         char path[PATH_MAX])
{
    if (place == COUNTER_IN_DEVICE)
        text_format(path, PATH_MAX, "%s/hw_counters", device_path);
    else
        text_format(path, PATH_MAX, "%s/ports/%d/%s", device_path, port,
                    place == COUNTER_IN_STANDARD ? "counters" : "hw_counters");
}

static void add(struct counters *counters, const char *name, uint64_t value,
                enum counter_place place)
{
    struct counter counter = {
        .value = value, .saturated = counter_is_saturated(name, value), .place = place};
    text_copy(counter.name, sizeof counter.name, name);
    counters_add(counters, &counter);
}

/* False when there is no such directory. */
static bool read_directory(struct counters *counters, const char *device_path, int port,
                           enum counter_place place)
{
    char path[PATH_MAX];
    directory_of(device_path, port, place, path);
    DIR *directory = opendir(path);
    if (!directory)
        return false;
    for (struct dirent *entry; (entry = readdir(directory));) {
        uint64_t value;
        /* `lifespan` is how long the driver caches the others. */
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, "lifespan") != 0 &&
            sysfs_read_number_at(dirfd(directory), entry->d_name, &value))
            add(counters, entry->d_name, value, place);
    }
    closedir(directory);
    return true;
}

/* IPoIB's carrier also follows the subnet manager, so it tells of no flap. */
static void read_carrier(struct counters *counters, const char *netdev)
{
    uint64_t type;
    uint64_t downs;
    if (port_netdev_read_number(netdev, "type", &type) && type != ARPHRD_INFINIBAND &&
        port_netdev_read_number(netdev, COUNTER_OF_CARRIER, &downs))
        add(counters, COUNTER_OF_CARRIER, downs, COUNTER_IN_NETDEV);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct counter *)a)->name, ((const struct counter *)b)->name);
}

struct counters port_counters_read(const struct counted_port *port)
{
    struct counters counters = {0};
    char path[IBV_SYSFS_PATH_MAX];
    device_name_path(port->device, path);
    (void)read_directory(&counters, path, port->number, COUNTER_IN_STANDARD);
    /* Outside the device's own network namespace, sysfs has none of them. */
    if (!read_directory(&counters, path, port->number, COUNTER_IN_DRIVER)) {
        nldev_read_counters(port->device, port->number, &counters);
        (void)read_directory(&counters, path, port->number, COUNTER_IN_DEVICE);
    }
    ethtool_read_counters(port->netdev, &counters);
    read_carrier(&counters, port->netdev);
    if (counters.count > 1)
        qsort(counters.items, counters.count, sizeof *counters.items, compare_names);
    return counters;
}

static bool has_any_in(const struct counters *counters, enum counter_place place)
{
    for (size_t i = 0; i < counters->count; i++)
        if (counters->items[i].place == place)
            return true;
    return false;
}

/* Those of the places that give all their counters at once. */
static struct counters read_in_bulk(const struct counted_port *port, const struct counters *wanted)
{
    struct counters all = {0};
    if (has_any_in(wanted, COUNTER_IN_NETLINK))
        nldev_read_counters(port->device, port->number, &all);
    if (has_any_in(wanted, COUNTER_IN_ETHTOOL))
        ethtool_read_counters(port->netdev, &all);
    if (has_any_in(wanted, COUNTER_IN_NETDEV))
        read_carrier(&all, port->netdev);
    return all;
}

struct counters port_counters_read_again(const struct counted_port *port,
                                         const struct counters *wanted)
{
    struct counters counters = {0};
    if (!wanted->count)
        return counters;
    struct counters bulk = read_in_bulk(port, wanted);
    char device_path[IBV_SYSFS_PATH_MAX];
    device_name_path(port->device, device_path);
    for (const struct counter *item = wanted->items; item < wanted->items + wanted->count; item++) {
        const struct counter *found = counters_find(&bulk, item->name);
        char path[PATH_MAX];
        uint64_t value;
        if (item->place <= COUNTER_IN_DEVICE) {
            directory_of(device_path, port->number, item->place, path);
            if (sysfs_read_number(path, item->name, &value))
                add(&counters, item->name, value, item->place);
        } else if (found) {
            counters_add(&counters, found);
        }
    }
    counters_free(&bulk);
    return counters;
}
