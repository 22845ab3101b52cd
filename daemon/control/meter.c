#include "control/meter.h"

#include <math.h>
#include <time.h>

#include "base/clock.h"
#include "control/wire.h"

/* Drivers serve counters from a cache of this age, by default. */
#define COUNTER_CACHE_NS (11 * NS_PER_MS)

/* An idle port shows in a glance; one with any real traffic gets a longer look. */
#define GLANCE_NS (15 * NS_PER_MS)
#define LONG_LOOK_NS (400 * NS_PER_MS)
#define IDLE_BYTES 2048

static struct meter_reading take_reading(const struct link *link)
{
    char netdev[IF_NAMESIZE];
    counters_port_netdev(link->context->device, link->local.port, link->local.netdev, netdev);
    struct meter_reading reading = {
        .counters = counters_read(link->context->device, link->local.port, netdev)};
    reading.has_traffic = counters_traffic_in(&reading.counters, netdev, &reading.traffic);
    return reading;
}

static bool read_traffic(const struct link *link, struct traffic *traffic)
{
    char netdev[IF_NAMESIZE];
    counters_port_netdev(link->context->device, link->local.port, link->local.netdev, netdev);
    return counters_traffic(link->context->device, link->local.port, netdev, traffic);
}

void meter_discard(struct meter *meter)
{
    if (meter->started)
        counters_free(&meter->opening.counters);
    meter->started = false;
}

void meter_start(struct meter *meter, const struct link *link)
{
    meter_discard(meter);
    meter->started = true;
    meter->opening = take_reading(link);
    meter->started_ns = clock_now_ns();
}

static void add_changes(json_t *result, const struct counters *before, const struct counters *now)
{
    struct counters changes = counters_delta(before, now);
    json_t *values = json_object();
    json_t *saturated = json_array();
    for (const struct counter *item = changes.items; item < changes.items + changes.count; item++) {
        if (item->saturated)
            json_array_append_new(saturated, json_string(item->name));
        json_object_set_new(values, item->name,
                            item->saturated && !item->value
                                ? json_null()
                                : json_integer((json_int_t)(item->value & INT64_MAX)));
    }
    json_object_set_new(result, "counters", values);
    json_object_set_new(result, "saturated", saturated);
    counters_free(&changes);
}

json_t *meter_finish(struct meter *meter, const struct link *link)
{
    json_t *result = json_object();
    if (!meter->started)
        return result;
    struct timespec rest = {.tv_nsec = meter->started_ns + COUNTER_CACHE_NS - clock_now_ns()};
    if (rest.tv_nsec > 0)
        nanosleep(&rest, NULL);
    struct meter_reading now = take_reading(link);
    add_changes(result, &meter->opening.counters, &now.counters);
    counters_free(&now.counters);
    if (meter->opening.has_traffic && now.has_traffic) {
        double bytes[2];
        counters_traffic_between(&meter->opening.traffic, &now.traffic, bytes);
        json_object_set_new(result, "wire_bytes", json_real(bytes[0] + bytes[1]));
    }
    json_object_set_new(result, "elapsed_s",
                        json_real(clock_seconds(clock_now_ns() - meter->started_ns)));
    meter_discard(meter);
    return result;
}

static double look(const struct link *link, int64_t span_ns, const struct interrupt *interrupt,
                   double *bytes, struct fault *fault)
{
    struct traffic before;
    struct traffic after;
    int64_t start_ns = clock_now_ns();
    *bytes = 0;
    if (!read_traffic(link, &before) ||
        interrupt_wait(interrupt, -1, 0, start_ns + span_ns, fault) == WAIT_INTERRUPTED ||
        !read_traffic(link, &after))
        return -1;
    double each_way[2];
    counters_traffic_between(&before, &after, each_way);
    *bytes = fmax(each_way[0], each_way[1]);
    return *bytes * 8 / clock_seconds(clock_now_ns() - start_ns);
}

double meter_load(const struct link *link, bool was_busy, const struct interrupt *interrupt,
                  struct fault *fault)
{
    double bytes = 0;
    double bits_per_s = was_busy ? -1 : look(link, GLANCE_NS, interrupt, &bytes, fault);
    if (was_busy || bytes > IDLE_BYTES)
        return look(link, LONG_LOOK_NS, interrupt, &bytes, fault);
    return bits_per_s;
}
