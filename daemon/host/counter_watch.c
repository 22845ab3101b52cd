#include "host/counter_watch.h"

#include <string.h>

#include "base/text.h"
#include "rdma/sysfs.h"

#define READINGS_PER_COSTLY 10

static bool has_flap_counter(const struct counters *counters)
{
    return !isnan(common_counters_of(counters).counts[COUNTER_FLAP]);
}

/* Two counters of flaps that are read at different times would count each flap twice. */
static void choose_counters(struct counter_watch *watch)
{
    struct counters all = port_counters_read(&watch->port);
    for (int costly = 0; costly < 2; costly++)
        for (const struct counter *item = all.items; item < all.items + all.count; item++) {
            enum counter_kind kind = counter_kind_of(item->name);
            if (kind != COUNTER_OTHER && (item->place == COUNTER_IN_ETHTOOL) == costly &&
                !(costly && kind == COUNTER_FLAP && has_flap_counter(&watch->cheap)))
                counters_add(costly ? &watch->costly : &watch->cheap, item);
        }
    counters_free(&all);
}

static bool is_called(const struct ibv_device *device, const char *wanted)
{
    char name[IBV_SYSFS_NAME_MAX];
    device_name(device, name);
    return strcmp(name, wanted) == 0;
}

static void find_port(struct counter_watch *watch, const char *device, int port, const char *netdev)
{
    counter_watch_close(watch);
    watch->list = ibv_get_device_list(NULL);
    for (struct ibv_device **each = watch->list; each && *each; each++)
        if (is_called(*each, device)) {
            watch->port = port_counters_locate(*each, port, netdev);
            choose_counters(watch);
            return;
        }
    counter_watch_close(watch);
}

static void read_again(struct counter_watch *watch, struct counters *last)
{
    struct counters now = port_counters_read_again(&watch->port, last);
    struct counters delta = counters_delta(last, &now);
    uint64_t flaps = 0;
    for (const struct counter *item = delta.items; item < delta.items + delta.count; item++) {
        enum counter_kind kind = item->value ? counter_kind_of(item->name) : COUNTER_OTHER;
        if (kind == COUNTER_FLAP)
            flaps = item->value > flaps ? item->value : flaps;
        else
            watch->rises.totals[kind] += item->value;
        if (kind != COUNTER_OTHER && kind < COUNTER_FAULT_KINDS)
            text_copy(watch->rises.names[kind], sizeof watch->rises.names[kind], item->name);
    }
    watch->rises.totals[COUNTER_FLAP] += flaps;
    /* One that could not be read this time keeps its place. */
    for (const struct counter *item = now.items; item < now.items + now.count; item++)
        *counters_find(last, item->name) = *item;
    counters_free(&delta);
    counters_free(&now);
}

void counter_watch_read(struct counter_watch *watch, const char *device, int port,
                        const char *netdev)
{
    if (!watch->list || !is_called(watch->port.device, device)) {
        find_port(watch, device, port, netdev);
        return;
    }
    read_again(watch, &watch->cheap);
    if (++watch->readings % READINGS_PER_COSTLY == 0)
        read_again(watch, &watch->costly);
}

void counter_watch_close(struct counter_watch *watch)
{
    if (watch->list)
        ibv_free_device_list(watch->list);
    watch->list = NULL;
    counters_free(&watch->cheap);
    counters_free(&watch->costly);
}
