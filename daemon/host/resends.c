#include "host/resends.h"

#include <string.h>

#include "base/number.h"
#include "host/counter_kind.h"

/* When a counter wraps or is reset, it may have hidden this many. */
#define UNCOUNTED 1e6

void resends_open(struct resends *resends, struct ibv_device *device, int port)
{
    struct counters found = counters_read_drivers(device, port);
    *resends = (struct resends){.device = device, .port = port, .names.items = found.items};
    for (size_t i = 0; i < found.count; i++) {
        struct counter item = found.items[i];
        if (counter_kind_of(item.name) != COUNTER_LOSS)
            continue;
        resends->counted |= strstr(item.name, "seq_err") || strstr(item.name, "Sequence Error");
        resends->sum += item.value;
        found.items[resends->names.count++] = item;
    }
}

void resends_close(struct resends *resends)
{
    counters_free(&resends->names);
}

double resends_count(struct resends *resends, struct port_usage *usage, int64_t *known_ns)
{
    int64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&usage->lock);
    uint64_t sum = usage->resends;
    int64_t read_ns = usage->resends_ns;
    pthread_mutex_unlock(&usage->lock);
    if (now_ns - read_ns >= FOREIGN_CACHE_NS || sum < resends->sum) {
        sum = counters_sum_drivers(resends->device, resends->port, &resends->names);
        pthread_mutex_lock(&usage->lock);
        usage->resends = sum;
        usage->resends_ns = read_ns = now_ns;
        pthread_mutex_unlock(&usage->lock);
    }
    double count = sum >= resends->sum ? (double)(sum - resends->sum) : UNCOUNTED;
    resends->sum = sum;
    *known_ns = number_min(*known_ns, read_ns - FOREIGN_CACHE_NS);
    return count;
}
