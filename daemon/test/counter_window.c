#include "test/counter_window.h"

#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/wire_values.h"
#include "host/pfc.h"
#include "host/port_traffic.h"

static struct counter_window_reading take_reading(const struct counter_window *counting)
{
    struct counter_window_reading reading = {.begun_ns = clock_now_ns()};
    reading.counters = port_counters_read(&counting->port);
    return reading;
}

void counter_window_discard(struct counter_window *counting)
{
    counters_free(&counting->opening.counters);
    counters_free(&counting->closing.counters);
    counting->started = false;
}

void counter_window_start(struct counter_window *counting, const struct open_port *nic)
{
    counter_window_discard(counting);
    counting->started = true;
    counting->port = port_counters_locate(nic->context->device, nic->local.port, nic->local.netdev);
    counting->opening = take_reading(counting);
    counting->started_ns = clock_now_ns();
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

json_t *counter_window_finish(struct counter_window *counting, const struct open_port *nic,
                              struct fault *fault)
{
    json_t *result = json_object();
    struct timespec rest = {.tv_nsec = counting->started_ns + TRAFFIC_CACHE_NS - clock_now_ns()};
    if (rest.tv_nsec > 0)
        nanosleep(&rest, NULL);
    counting->closing = take_reading(counting);
    counting->started = false;
    add_changes(result, &counting->opening.counters, &counting->closing.counters);
    /* The kernel tells of an Ethernet link's state at most once a second, so a flap may have
     * raised no event. */
    if (wire_integer(json_object_get(result, "counters"), COUNTER_OF_CARRIER) > 0)
        open_port_fail_as_down(nic, fault);
    return result;
}

void counter_window_note_pfc(const struct counter_window *counting, const struct open_port *nic,
                             json_t *result)
{
    char words[320];
    bool loopback = memcmp(&nic->local.gid, &nic->remote.gid, sizeof nic->local.gid) == 0;
    if (nic->local.fabric == FABRIC_ROCE && !loopback &&
        pfc_port_misses(&counting->port, (uint8_t)nic->traffic_class, nic->service_level, words,
                        sizeof words))
        json_object_set_new(result, "pfc", json_string(words));
}
