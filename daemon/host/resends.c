#include "host/resends.h"

#include "base/number.h"

/* When a counter wraps or is reset, it may have hidden this many. */
#define UNCOUNTED 1e6

/* Leaves out the standard counters and the interface's. Each costs a call to the firmware, and a
 * packet that they count shows in the driver's counters too, once it is retransmitted. */
static bool is_followed(const struct counter *counter)
{
    return (counter->place == COUNTER_IN_DRIVER || counter->place == COUNTER_IN_NETLINK) &&
           counter_kind_of(counter->name) == COUNTER_LOSS;
}

void resends_open(struct resends *resends, const struct counted_port *port,
                  const struct counters *counters)
{
    *resends = (struct resends){.port = *port};
    for (const struct counter *item = counters->items; item < counters->items + counters->count;
         item++) {
        if (!is_followed(item))
            continue;
        resends->counted |= counter_tells_of_resends(item->name);
        resends->sum += item->value;
        counters_add(&resends->wanted, item);
    }
}

void resends_close(struct resends *resends)
{
    counters_free(&resends->wanted);
}

static uint64_t read_sum(const struct resends *resends)
{
    struct counters now = port_counters_read_again(&resends->port, &resends->wanted);
    uint64_t sum = 0;
    for (size_t i = 0; i < now.count; i++)
        sum += now.items[i].value;
    counters_free(&now);
    return sum;
}

double resends_count(struct resends *resends, struct port_usage *usage, int64_t *known_ns)
{
    int64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&usage->lock);
    uint64_t sum = usage->resends;
    int64_t read_ns = usage->resends_ns;
    pthread_mutex_unlock(&usage->lock);
    if (now_ns - read_ns >= TRAFFIC_CACHE_NS || sum < resends->sum) {
        sum = read_sum(resends);
        pthread_mutex_lock(&usage->lock);
        usage->resends = sum;
        usage->resends_ns = read_ns = now_ns;
        pthread_mutex_unlock(&usage->lock);
    }
    double count = sum >= resends->sum ? (double)(sum - resends->sum) : UNCOUNTED;
    resends->sum = sum;
    *known_ns = number_min(*known_ns, read_ns - TRAFFIC_CACHE_NS);
    return count;
}
