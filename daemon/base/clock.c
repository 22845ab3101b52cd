#include "base/clock.h"

#include <time.h>

#include "base/text.h"

static int64_t read_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

int64_t clock_now_ns(void)
{
    return read_ns(CLOCK_MONOTONIC);
}

int64_t clock_thread_cpu_ns(void)
{
    return read_ns(CLOCK_THREAD_CPUTIME_ID);
}

int64_t clock_wall_ms(void)
{
    return read_ns(CLOCK_REALTIME) / NS_PER_MS;
}

void clock_format(int64_t wall_ms, char out[CLOCK_TEXT_BYTES])
{
    time_t seconds = wall_ms / 1000;
    struct tm utc;
    if (!gmtime_r(&seconds, &utc) || !strftime(out, CLOCK_TEXT_BYTES, "%FT%T", &utc))
        out[0] = '\0';
    text_append(out, CLOCK_TEXT_BYTES, ".%03dZ", (int)(wall_ms % 1000));
}

struct timeval clock_timeval(int64_t ns)
{
    if (ns < 0)
        ns = 0;
    return (struct timeval){.tv_sec = ns / NS_PER_S, .tv_usec = ns % NS_PER_S / NS_PER_US};
}
