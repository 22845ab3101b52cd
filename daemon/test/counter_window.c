#include "test/counter_window.h"

#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "host/pfc.h"
#include "host/port_traffic.h"

/* Where only the cache can be read, that waits for `expires_ns`. */
static struct counter_window_reading take_reading(const struct counter_window *counting,
                                                  int64_t expires_ns)
{
    struct counter_window_reading reading = {.begun_ns = clock_now_ns()};
    if (port_counters_read_uncached(&counting->port, &reading.counters))
        return reading;
    if (expires_ns > reading.begun_ns)
        nanosleep(&(struct timespec){.tv_nsec = expires_ns - reading.begun_ns}, NULL);
    reading.begun_ns = clock_now_ns();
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
    counting->opening = take_reading(counting, 0);
    counting->started_ns = clock_now_ns();
}

void counter_window_finish(struct counter_window *counting, const struct open_port *nic,
                           struct side_readings *readings, struct fault *fault)
{
    counting->closing = take_reading(counting, counting->started_ns + TRAFFIC_CACHE_NS);
    counting->started = false;
    readings->counted = true;
    readings->changes = counters_delta(&counting->opening.counters, &counting->closing.counters);
    /* The kernel tells of an Ethernet link's state at most once a second, so a flap may have
     * raised no event. */
    if (counter_figure(counters_find(&readings->changes, COUNTER_OF_CARRIER)) > 0)
        open_port_fail_as_down(nic, fault);
}

void counter_window_note_pfc(const struct counter_window *counting, const struct open_port *nic,
                             struct side_readings *readings)
{
    bool loopback = memcmp(&nic->local.gid, &nic->remote.gid, sizeof nic->local.gid) == 0;
    if (nic->local.fabric != FABRIC_ROCE || loopback ||
        !pfc_port_misses(&counting->port, (uint8_t)nic->traffic_class, nic->service_level,
                         readings->pfc, sizeof readings->pfc))
        readings->pfc[0] = '\0';
}
