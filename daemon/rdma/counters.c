#include "rdma/counters.h"

#include <dirent.h>
#include <limits.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <math.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "rdma/sysfs.h"

/* Where drivers count a port's bytes, sent and received. The first that a port has stands. */
static const struct byte_counters {
    const char *directory;
    unsigned unit;
    const char *names[2][2]; /* for each direction, one or two that add up */
} byte_counters[] = {
    {"counters", 4, {{"port_xmit_data"}, {"port_rcv_data"}}},
    {"hw_counters", 1, {{"tx_bytes"}, {"rx_bytes"}}},
    {"hw_counters", 1, {{"tx_rdma_ucast_bytes"}, {"rx_rdma_ucast_bytes"}}},
    {"hw_counters", 1, {{"ip4OutOctets", "ip6OutOctets"}, {"ip4InOctets", "ip6InOctets"}}},
};

/* The kernel writes as many statistics as the interface has by then, whatever room it was given,
 * and their number grows when queues are added. */
#define ETHTOOL_SPARE_STATISTICS 16384

/* InfiniBand's error counters are narrow, and stop when they are full. */
static const struct {
    const char *name;
    unsigned bits;
} narrow_counters[] = {
    {"symbol_error", 16},
    {"link_error_recovery", 8},
    {"link_downed", 8},
    {"port_rcv_errors", 16},
    {"port_rcv_remote_physical_errors", 16},
    {"port_rcv_switch_relay_errors", 16},
    {"port_xmit_discards", 16},
    {"port_xmit_constraint_errors", 8},
    {"port_rcv_constraint_errors", 8},
    {"local_link_integrity_errors", 4},
    {"excessive_buffer_overrun_errors", 4},
    {"VL15_dropped", 16},
    {"port_xmit_wait", 32},
};

static bool contains_any(const char *name, const char *const *parts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcasestr(name, parts[i]))
            return true;
    return false;
}

static bool is_saturated(const char *name, uint64_t value)
{
    for (size_t i = 0; i < ARRAY_LENGTH(narrow_counters); i++)
        if (strcmp(name, narrow_counters[i].name) == 0)
            return value == (UINT64_C(1) << narrow_counters[i].bits) - 1;
    return false;
}

static const struct counter *find(const struct counters *counters, const char *name)
{
    for (size_t i = 0; i < counters->count; i++)
        if (strcmp(counters->items[i].name, name) == 0)
            return &counters->items[i];
    return NULL;
}

static void add(struct counters *counters, const char *name, uint64_t value, bool saturated)
{
    if (find(counters, name))
        return;
    struct counter *grown = reallocarray(counters->items, counters->count + 1, sizeof *grown);
    if (!grown)
        return;
    counters->items = grown;
    struct counter *counter = &grown[counters->count++];
    *counter = (struct counter){.value = value, .saturated = saturated};
    text_copy(counter->name, sizeof counter->name, name);
}

static void read_directory(struct counters *counters, const struct ibv_device *device, int port,
                           const char *name)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/ports/%d/%s", device->ibdev_path, port, name);
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (struct dirent *entry; (entry = readdir(directory));) {
        uint64_t value;
        /* `lifespan` is how long the driver caches the others. */
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, "lifespan") != 0 &&
            sysfs_read_number_at(dirfd(directory), entry->d_name, &value))
            add(counters, entry->d_name, value, is_saturated(entry->d_name, value));
    }
    closedir(directory);
}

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
    static const char *const wanted[] = {"pause",      "xoff", "discard",
                                         "fec",        "crc",  "corrected_bits",
                                         "symbol_err", "fcs",  "link_down_events"};
    for (size_t i = 0; i < names->len; i++) {
        char name[ETH_GSTRING_LEN + 1];
        text_format(name, sizeof name, "%.*s", ETH_GSTRING_LEN, &names->data[i * ETH_GSTRING_LEN]);
        if (contains_any(name, wanted, ARRAY_LENGTH(wanted)))
            add(counters, name, values->data[i], false);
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

static void read_ethtool(struct counters *counters, const char *netdev)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    uint32_t count = count_statistics(fd, netdev);
    if (count > 0)
        read_statistics(counters, fd, netdev, count);
    close(fd);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct counter *)a)->name, ((const struct counter *)b)->name);
}

struct counters counters_read(struct ibv_device *device, int port, const char *netdev)
{
    struct counters counters = {0};
    read_directory(&counters, device, port, "counters");
    read_directory(&counters, device, port, "hw_counters");
    if (netdev[0])
        read_ethtool(&counters, netdev);
    if (counters.count > 1)
        qsort(counters.items, counters.count, sizeof *counters.items, compare_names);
    return counters;
}

void counters_free(struct counters *counters)
{
    free(counters->items);
    *counters = (struct counters){0};
}

static uint64_t rise(uint64_t before, uint64_t after)
{
    if (after >= before)
        return after - before;
    /* From the top half of 32 bits it wrapped. From anywhere else somebody cleared it. */
    bool wrapped = before > INT32_MAX && before <= UINT32_MAX && after <= INT32_MAX;
    return wrapped ? (uint32_t)(after - before) : after;
}

struct counters counters_delta(const struct counters *before, const struct counters *after)
{
    struct counters delta = {0};
    for (size_t i = 0; i < after->count; i++) {
        const struct counter *now = &after->items[i];
        const struct counter *then = find(before, now->name);
        if (then)
            add(&delta, now->name, rise(then->value, now->value), now->saturated);
    }
    return delta;
}

struct counters counters_read_drivers(struct ibv_device *device, int port)
{
    struct counters counters = {0};
    read_directory(&counters, device, port, "hw_counters");
    return counters;
}

uint64_t counters_sum_drivers(struct ibv_device *device, int port, const struct counters *names)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/ports/%d/hw_counters", device->ibdev_path, port);
    uint64_t sum = 0;
    for (size_t i = 0; i < names->count; i++) {
        uint64_t value;
        if (sysfs_read_number(path, names->items[i].name, &value))
            sum += value;
    }
    return sum;
}

/* Where the values are: in `counters`, or without those under the port's `path`. */
struct counter_source {
    const struct counters *counters;
    const char *path;
};

static bool value_of(struct counter_source source, const char *directory, const char *name,
                     uint64_t *value)
{
    if (source.counters) {
        const struct counter *counter = find(source.counters, name);
        *value = counter ? counter->value : 0;
        return counter;
    }
    char file[128];
    text_format(file, sizeof file, "%s/%s", directory, name);
    return sysfs_read_number(source.path, file, value);
}

static bool read_bytes(struct counter_source source, const struct byte_counters *kind,
                       uint64_t bytes[2])
{
    uint64_t sums[2] = {0};
    for (int way = 0; way < 2; way++) {
        for (int part = 0; part < 2 && kind->names[way][part]; part++) {
            uint64_t value;
            if (!value_of(source, kind->directory, kind->names[way][part], &value))
                return false;
            sums[way] += value * kind->unit;
        }
    }
    memcpy(bytes, sums, sizeof sums);
    return true;
}

static void netdev_path(const char *netdev, char path[PATH_MAX])
{
    text_format(path, PATH_MAX, "%s/class/net/%s", sysfs_root(), netdev);
}

static void read_traffic(struct counter_source source, const char *netdev, struct traffic *traffic)
{
    static const struct byte_counters of_netdev = {"statistics", 1, {{"tx_bytes"}, {"rx_bytes"}}};
    *traffic = (struct traffic){0};
    for (size_t i = 0; i < ARRAY_LENGTH(byte_counters) && !traffic->known[TRAFFIC_OF_PORT]; i++)
        traffic->known[TRAFFIC_OF_PORT] =
            read_bytes(source, &byte_counters[i], traffic->bytes[TRAFFIC_OF_PORT]);
    char path[PATH_MAX];
    netdev_path(netdev, path);
    traffic->known[TRAFFIC_OF_NETDEV] =
        netdev[0] && read_bytes((struct counter_source){.path = path}, &of_netdev,
                                traffic->bytes[TRAFFIC_OF_NETDEV]);
}

void counters_traffic(struct ibv_device *device, int port, const char *netdev,
                      struct traffic *traffic)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/ports/%d", device->ibdev_path, port);
    read_traffic((struct counter_source){.path = path}, netdev, traffic);
}

void counters_traffic_in(const struct counters *counters, const char *netdev,
                         struct traffic *traffic)
{
    read_traffic((struct counter_source){.counters = counters}, netdev, traffic);
}

double counters_traffic_between(const struct traffic *before, const struct traffic *after)
{
    double bytes = 0;
    for (int which = 0; which < TRAFFIC_COUNTERS; which++)
        for (int way = 0; way < 2 && before->known[which]; way++)
            if (after->bytes[which][way] > before->bytes[which][way])
                bytes = fmax(bytes, (double)(after->bytes[which][way] - before->bytes[which][way]));
    return bytes;
}

bool counters_carrier_downs(const char *netdev, uint64_t *count)
{
    char path[PATH_MAX];
    netdev_path(netdev, path);
    return netdev[0] && sysfs_read_number(path, "carrier_down_count", count);
}

void counters_port_netdev(struct ibv_device *device, int port, const char *fallback,
                          char out[IF_NAMESIZE])
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/ports/%d/gid_attrs/ndevs", device->ibdev_path, port);
    if (!*fallback || !sysfs_read_text(path, "0", out, IF_NAMESIZE) || !out[0])
        text_copy(out, IF_NAMESIZE, fallback);
}
