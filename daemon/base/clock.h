/* Time: monotonic for measuring and deadlines, wall time only for people. */
#pragma once

#include <stdint.h>
#include <sys/time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define CLOCK_TEXT_BYTES 32

int64_t clock_now_ns(void);
int64_t clock_thread_cpu_ns(void);
int64_t clock_wall_ms(void);

/* RFC 3339 in UTC with milliseconds, which sorts as text. */
void clock_format(int64_t wall_ms, char out[CLOCK_TEXT_BYTES]);

/* A span for libevent; a negative one is zero. */
struct timeval clock_timeval(int64_t ns);

static inline int64_t clock_ns(double seconds)
{
    return (int64_t)(seconds * (double)NS_PER_S);
}

static inline double clock_seconds(int64_t ns)
{
    return (double)ns / (double)NS_PER_S;
}
