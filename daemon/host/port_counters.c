#include "host/port_counters.h"

#include <dirent.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if_arp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "host/nldev.h"
#include "host/port_netdev.h"
#include "rdma/sysfs.h"

struct counted_port port_counters_locate(struct ibv_device *device, int number, const char *netdev)
{
    struct counted_port port = {.device = device, .number = number};
    port_netdev_find(device, number, netdev, port.netdev);
    return port;
}

static const char *directory_of(const char *device_path, int port, enum counter_place place,
                                char path[PATH_MAX])
{
    if (place == COUNTER_IN_DEVICE)
        return sysfs_format_path(path, "%s/hw_counters", device_path);
    return sysfs_format_path(path, "%s/ports/%d/%s", device_path, port,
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
    DIR *directory = opendir(directory_of(device_path, port, place, path));
    if (!directory)
        return false;
    for (struct dirent *entry; (entry = readdir(directory));) {
        uint64_t value;
        /* `lifespan` is how long the driver caches the others. */
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, "lifespan") != 0 &&
            sysfs_read_number(path, entry->d_name, &value))
            add(counters, entry->d_name, value, place);
    }
    closedir(directory);
    return true;
}

/* The interface's statistics, as `ethtool -S` shows them. */

/* The kernel writes as many statistics as the interface has by then, whatever room it was given,
 * and their number grows when queues are added. */
#define ETHTOOL_SPARE_STATISTICS 16384

static bool ask_ethtool(int fd, const char *netdev, void *command)
{
    struct ifreq request = {.ifr_data = command};
    text_copy(request.ifr_name, sizeof request.ifr_name, netdev);
    return ioctl(fd, SIOCETHTOOL, &request) == 0;
}

static uint32_t count_statistics(int fd, const char *netdev)
{
    union {
        struct ethtool_sset_info info;
        uint32_t words[sizeof(struct ethtool_sset_info) / sizeof(uint32_t) + 1];
    } command = {.words = {0}};
    command.info.cmd = ETHTOOL_GSSET_INFO;
    command.info.sset_mask = 1U << ETH_SS_STATS;
    bool known = ask_ethtool(fd, netdev, &command) && command.info.sset_mask;
    return known ? command.words[ARRAY_LENGTH(command.words) - 1] : 0;
}

static void add_statistics(struct counters *counters, const struct ethtool_gstrings *names,
                           const struct ethtool_stats *values)
{
    for (size_t i = 0; i < names->len; i++) {
        struct counter counter = {.value = values->data[i], .place = COUNTER_IN_ETHTOOL};
        const char *name = (const char *)&names->data[i * ETH_GSTRING_LEN];
        int length = (int)strnlen(name, ETH_GSTRING_LEN);
        while (length > 0 && name[length - 1] == ' ') /* cxgb4 pads them */
            length--;
        text_format(counter.name, sizeof counter.name, "%.*s", length, name);
        if (!counter_is_wanted_statistic(counter.name))
            continue;
        struct counter *earlier = counters_find(counters, counter.name);
        if (earlier && earlier->place == COUNTER_IN_ETHTOOL)
            earlier->value += counter.value;
        else
            counters_add(counters, &counter);
    }
}

static void read_statistics(struct counters *counters, int fd, const char *netdev, uint32_t count)
{
    size_t room = (size_t)count + ETHTOOL_SPARE_STATISTICS;
    struct ethtool_gstrings *names = malloc(sizeof *names + room * ETH_GSTRING_LEN);
    struct ethtool_stats *values = malloc(sizeof *values + room * sizeof values->data[0]);
    if (names && values) {
        *names = (struct ethtool_gstrings){
            .cmd = ETHTOOL_GSTRINGS, .string_set = ETH_SS_STATS, .len = count};
        *values = (struct ethtool_stats){.cmd = ETHTOOL_GSTATS, .n_stats = count};
        if (ask_ethtool(fd, netdev, names) && ask_ethtool(fd, netdev, values) &&
            names->len == values->n_stats)
            add_statistics(counters, names, values);
    }
    free(names);
    free(values);
}

/* Adds those that are about the wire; for a bond, each summed over its members. It takes
 * milliseconds under a lock that all of the host's network configuration needs. */
static void ethtool_read_counters(const char *netdev, struct counters *counters)
{
    struct netdev_members members = port_netdev_members(netdev);
    int fd = members.count ? socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    if (fd < 0)
        return;
    for (size_t i = 0; i < members.count; i++) {
        uint32_t count = count_statistics(fd, members.names[i]);
        if (count > 0)
            read_statistics(counters, fd, members.names[i], count);
    }
    close(fd);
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
    const char *path = PATH_OF_DEVICE(port->device);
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

/* Netlink asks the driver each time. */
bool port_counters_read_uncached(const struct counted_port *port, struct counters *counters)
{
    struct counters uncached = {0};
    nldev_read_counters(port->device, port->number, &uncached);
    bool answered = uncached.count > 0;
    if (answered)
        *counters = port_counters_read(port);
    for (size_t i = 0; i < uncached.count; i++) {
        struct counter *cached = counters_find(counters, uncached.items[i].name);
        if (cached && cached->place == COUNTER_IN_DRIVER)
            cached->value = uncached.items[i].value;
    }
    counters_free(&uncached);
    return answered;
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
    const char *device_path = PATH_OF_DEVICE(port->device);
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

uint64_t port_counters_read_sum(const struct counted_port *port, const struct counters *wanted)
{
    struct counters now = port_counters_read_again(port, wanted);
    uint64_t sum = 0;
    for (size_t i = 0; i < now.count; i++)
        sum += now.items[i].value;
    counters_free(&now);
    return sum;
}
