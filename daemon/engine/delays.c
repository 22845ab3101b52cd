#include "engine/delays.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/number.h"
#include "rdma/sysfs.h"

/* Timers and ordinary time slices make a thread less late than this. */
#define SHORTEST_PAUSE_NS (20 * NS_PER_MS)

/* The second of the file's three numbers. */
int64_t delays_waited_ns(void)
{
    char text[80];
    char *rest = text;
    sysfs_read_text("/proc/thread-self", "schedstat", text, sizeof text);
    (void)strtoll(text, &rest, 10);
    return strtoll(rest, NULL, 10);
}

void delay_meter_start(struct delay_meter *meter, int64_t now_ns)
{
    *meter = (struct delay_meter){.waited_before_ns = delays_waited_ns(), .due_ns = now_ns};
}

void delay_meter_note(struct delay_meter *meter, int64_t now_ns, int64_t sleep_ns)
{
    int64_t late_ns = now_ns - meter->due_ns;
    meter->due_ns = now_ns + sleep_ns;
    if (late_ns < SHORTEST_PAUSE_NS)
        return;
    int64_t second = now_ns / NS_PER_S;
    if (second != meter->second) {
        meter->recent_ns[1] = second == meter->second + 1 ? meter->recent_ns[0] : 0;
        meter->recent_ns[0] = 0;
        meter->second = second;
    }
    meter->recent_ns[0] += late_ns;
    meter->delays.paused_ns += late_ns;
    meter->delays.paused_second_ns =
        number_max(meter->delays.paused_second_ns, meter->recent_ns[0] + meter->recent_ns[1]);
}

void delay_meter_stop(struct delay_meter *meter)
{
    meter->delays.waited_ns = number_max(delays_waited_ns() - meter->waited_before_ns, 0);
}

void delays_merge(struct delays *worst, const struct delays *other)
{
    worst->waited_ns = number_max(worst->waited_ns, other->waited_ns);
    worst->paused_ns = number_max(worst->paused_ns, other->paused_ns);
    worst->paused_second_ns = number_max(worst->paused_second_ns, other->paused_second_ns);
}
