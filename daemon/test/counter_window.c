#include "test/counter_window.h"

#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/wire_values.h"
#include "host/pfc.h"
#include "host/port_traffic.h"

static struct meter_reading take_reading(const struct meter *meter)
{
    struct meter_reading reading = {.begun_ns = clock_now_ns()};
    reading.counters = port_counters_read(&meter->port);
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
    meter->port = port_counters_locate(link->context->device, link->local.port, link->local.netdev);
    meter->opening = take_reading(meter);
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

json_t *meter_finish(struct meter *meter, const struct link *link, struct fault *fault)
{
    json_t *result = json_object();
    struct timespec rest = {.tv_nsec = meter->started_ns + TRAFFIC_CACHE_NS - clock_now_ns()};
    if (rest.tv_nsec > 0)
        nanosleep(&rest, NULL);
    meter->closing = take_reading(meter);
    meter->started = false;
    add_changes(result, &meter->opening.counters, &meter->closing.counters);
    /* The kernel tells of an Ethernet link's state at most once a second, so a flap may have
     * raised no event. */
    if (wire_integer(json_object_get(result, "counters"), COUNTER_OF_CARRIER) > 0)
        link_fail_as_down(link, fault);
    return result;
}

void meter_note_pfc(const struct meter *meter, const struct link *link, json_t *result)
{
    char words[320];
    bool loopback = memcmp(&link->local.gid, &link->remote.gid, sizeof link->local.gid) == 0;
    if (link->local.fabric == FABRIC_ROCE && !loopback &&
        pfc_port_misses(&meter->port, (uint8_t)link->traffic_class, link->service_level, words,
                        sizeof words))
        json_object_set_new(result, "pfc", json_string(words));
}
