#include "host/port_usage.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

#define NEGLIGIBLE_RATIO 0.01
/* A software device's link rate says nothing of what it carries, so its probes count too. They read
 * low, and its interface also has the host's other traffic. */
#define NEGLIGIBLE_PROBED_RATIO 0.05
/* For a port that tells no rate: that of a slow one. */
#define ASSUMED_LINK_BITS_PER_S 10e9
#define ALWAYS_NEGLIGIBLE_BITS_PER_S 1e6
/* The largest ping that skips the queue, or some dozens of the usual one. */
#define PING_BURST_BYTES (600.0 * 1024)

struct port_usages {
    pthread_mutex_t lock;
    LIST_HEAD(, port_usage) ports;
};

struct port_usages *port_usages_new(void)
{
    struct port_usages *usages = calloc(1, sizeof *usages);
    if (usages)
        pthread_mutex_init(&usages->lock, NULL);
    return usages;
}

void port_usages_free(struct port_usages *usages)
{
    if (!usages)
        return;
    struct port_usage *next;
    for (struct port_usage *usage = LIST_FIRST(&usages->ports); usage; usage = next) {
        next = LIST_NEXT(usage, link);
        pthread_mutex_destroy(&usage->lock);
        free(usage);
    }
    pthread_mutex_destroy(&usages->lock);
    free(usages);
}

struct port_usage *port_usages_get(struct port_usages *usages, const struct ibv_device *device,
                                   int port)
{
    struct port_usage *usage;
    pthread_mutex_lock(&usages->lock);
    LIST_FOREACH (usage, &usages->ports, link)
        if (usage->port == port && strcmp(usage->node, device->dev_name) == 0)
            break;
    if (!usage && (usage = calloc(1, sizeof *usage))) {
        text_copy(usage->node, sizeof usage->node, device->dev_name);
        usage->port = port;
        pthread_mutex_init(&usage->lock, NULL);
        LIST_INSERT_HEAD(&usages->ports, usage, link);
    }
    pthread_mutex_unlock(&usages->lock);
    return usage;
}

static void set_negligible(struct port_usage *usage)
{
    double rate = NEGLIGIBLE_RATIO *
                  (usage->link_bits_per_s > 0 ? usage->link_bits_per_s : ASSUMED_LINK_BITS_PER_S);
    if (usage->probed_bits_per_s > 0 && (usage->software || usage->link_bits_per_s <= 0))
        rate = fmin(rate, NEGLIGIBLE_PROBED_RATIO * usage->probed_bits_per_s);
    usage->foreign.negligible_bits_per_s = fmax(rate, ALWAYS_NEGLIGIBLE_BITS_PER_S);
}

void port_usage_note_link(struct port_usage *usage, double link_bits_per_s, bool software)
{
    usage->link_bits_per_s = link_bits_per_s;
    usage->software = software;
    set_negligible(usage);
}

void port_usage_note_probe(struct port_usage *usage, double bits_per_s)
{
    if (bits_per_s > 0)
        usage->probed_bits_per_s = bits_per_s;
    set_negligible(usage);
}

bool port_usage_admit_ping(struct port_usage *usage, double bytes, int64_t now_ns)
{
    if (!usage->runners) {
        usage->ping_bytes = 0;
        return true;
    }
    double rate = usage->probed_bits_per_s > 0 ? usage->probed_bits_per_s : usage->link_bits_per_s;
    double bytes_per_s = fmax(NEGLIGIBLE_RATIO * rate, ALWAYS_NEGLIGIBLE_BITS_PER_S) / 8;
    usage->ping_bytes =
        fmax(usage->ping_bytes - bytes_per_s * clock_seconds(now_ns - usage->ping_ns), 0);
    usage->ping_ns = now_ns;
    /* Large pings leave room for the usual ones, which node checks and probes send. */
    double room = PING_BURST_BYTES - usage->ping_bytes;
    if (usage->ping_bytes > 0 && room < 2 * bytes)
        return false;
    usage->ping_bytes += bytes;
    return true;
}

/* Lost and repeated packets. */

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

double resends_count(struct resends *resends, struct port_usage *usage, int64_t *known_ns)
{
    int64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&usage->lock);
    uint64_t sum = usage->resends;
    int64_t read_ns = usage->resends_ns;
    pthread_mutex_unlock(&usage->lock);
    if (now_ns - read_ns >= TRAFFIC_CACHE_NS || sum < resends->sum) {
        sum = port_counters_read_sum(&resends->port, &resends->wanted);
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
