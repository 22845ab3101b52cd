#include "service/notify.h"

#include <config.h>
#include <event2/event.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"

#ifdef HAVE_SYSTEMD
#include <systemd/sd-daemon.h>

static void tell(const char *message)
{
    sd_notify(0, message);
}

static int64_t watchdog_ns(void)
{
    uint64_t limit_us;
    return sd_watchdog_enabled(0, &limit_us) > 0 ? (int64_t)limit_us * NS_PER_US : 0;
}
#else
static void tell(const char *message)
{
    (void)message;
}

static int64_t watchdog_ns(void)
{
    return 0;
}
#endif

void notify_ready(void)
{
    tell("READY=1");
}

void notify_reloading(void)
{
    char message[64];
    text_format(message, sizeof message, "RELOADING=1\nMONOTONIC_USEC=%" PRId64,
                clock_now_ns() / NS_PER_US);
    tell(message);
}

void notify_stopping(void)
{
    tell("STOPPING=1");
}

static void feed_watchdog(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what, (void)arg;
    tell("WATCHDOG=1");
}

struct event *notify_start_watchdog(struct event_base *base)
{
    int64_t limit_ns = watchdog_ns();
    struct timeval period = clock_timeval(limit_ns / 3);
    struct event *timer = limit_ns ? event_new(base, -1, EV_PERSIST, feed_watchdog, NULL) : NULL;
    if (timer)
        event_add(timer, &period);
    return timer;
}
