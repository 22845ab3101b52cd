#include "control/meter.h"

#include <time.h>

#include "base/clock.h"
#include "host/foreign_traffic.h"

static struct meter_reading take_reading(const struct link *link)
{
    char netdev[IF_NAMESIZE];
    struct meter_reading reading = {.begun_ns = clock_now_ns()};
    counters_port_netdev(link->context->device, link->local.port, link->local.netdev, netdev);
    reading.counters = counters_read(link->context->device, link->local.port, netdev);
    /* IPoIB's carrier also follows the subnet manager. */
    reading.has_carrier = link->local.fabric != FABRIC_INFINIBAND &&
                          counters_carrier_downs(netdev, &reading.carrier_downs);
    return reading;
}

void meter_discard(struct meter *meter)
{
    counters_free(&meter->opening.counters);
    counters_free(&meter->closing.counters);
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

/* The kernel tells of an Ethernet link's state at most once a second, so a flap may raise no event.
 */
static void add_flaps(json_t *result, const struct meter *meter, const struct link *link,
                      struct fault *fault)
{
    const struct meter_reading *before = &meter->opening;
    const struct meter_reading *now = &meter->closing;
    if (!before->has_carrier || !now->has_carrier || now->carrier_downs <= before->carrier_downs)
        return;
    json_object_set_new(json_object_get(result, "counters"), "carrier_down_count",
                        json_integer((json_int_t)(now->carrier_downs - before->carrier_downs)));
    link_fail_as_down(link, fault);
}

json_t *meter_finish(struct meter *meter, const struct link *link, struct fault *fault)
{
    json_t *result = json_object();
    struct timespec rest = {.tv_nsec = meter->started_ns + FOREIGN_CACHE_NS - clock_now_ns()};
    if (rest.tv_nsec > 0)
        nanosleep(&rest, NULL);
    meter->closing = take_reading(link);
    meter->started = false;
    add_changes(result, &meter->opening.counters, &meter->closing.counters);
    add_flaps(result, meter, link, fault);
    return result;
}
