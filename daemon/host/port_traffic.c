#include "host/port_traffic.h"

#include <math.h>

#include "base/number.h"
#include "host/port_netdev.h"

/* Each reading holds up the host's network configuration for some milliseconds. */
#define ETHTOOL_READ_NS (100 * NS_PER_MS)

void port_traffic_open(struct port_traffic *traffic, const struct counted_port *port,
                       const struct counters *counters)
{
    uint64_t bytes[2];
    *traffic = (struct port_traffic){
        .port = *port, .bytes = counters_find_bytes(counters, bytes), .read_ns = TRAFFIC_CACHE_NS};
    if (!traffic->bytes)
        return;
    for (int way = 0; way < 2; way++) {
        for (int part = 0; part < 2 && traffic->bytes->names[way][part]; part++) {
            const struct counter *found = counters_find(counters, traffic->bytes->names[way][part]);
            counters_add(&traffic->wanted, found);
            if (found->place == COUNTER_IN_ETHTOOL)
                traffic->read_ns = ETHTOOL_READ_NS;
        }
    }
    for (size_t i = 0; i < counters->count; i++)
        traffic->refresh_ns =
            number_max(traffic->refresh_ns, counter_refresh_ns(counters->items[i].name));
}

void port_traffic_close(struct port_traffic *traffic)
{
    counters_free(&traffic->wanted);
    *traffic = (struct port_traffic){0};
}

struct traffic port_traffic_in(const struct port_traffic *traffic, const struct counters *counters)
{
    struct traffic now = {0};
    const char *netdev = traffic->port.netdev;
    uint64_t *of_netdev = now.bytes[TRAFFIC_OF_NETDEV];
    now.known[TRAFFIC_OF_PORT] =
        traffic->bytes && counters_sum_bytes(counters, traffic->bytes, now.bytes[TRAFFIC_OF_PORT]);
    now.known[TRAFFIC_OF_NETDEV] =
        port_netdev_read_number(netdev, "statistics/tx_bytes", &of_netdev[0]) &&
        port_netdev_read_number(netdev, "statistics/rx_bytes", &of_netdev[1]);
    return now;
}

struct traffic port_traffic_read(const struct port_traffic *traffic)
{
    struct counters counters = port_counters_read_again(&traffic->port, &traffic->wanted);
    struct traffic now = port_traffic_in(traffic, &counters);
    counters_free(&counters);
    return now;
}

double port_traffic_between(const struct traffic *before, const struct traffic *after)
{
    double bytes = 0;
    for (int which = 0; which < TRAFFIC_COUNTERS; which++)
        for (int way = 0; way < 2 && before->known[which]; way++)
            if (after->bytes[which][way] > before->bytes[which][way])
                bytes = fmax(bytes, (double)(after->bytes[which][way] - before->bytes[which][way]));
    return bytes;
}
