#include "host/ethtool.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "host/port_netdev.h"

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

void ethtool_read_counters(const char *netdev, struct counters *counters)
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
