/* Whether others are using a port, before a test. */
#include "base/number.h"
#include "base/text.h"
#include "base/units.h"
#include "test/traffic_watch_internal.h"

/* An idle port shows in a glance; one with any real traffic gets a longer look. */
#define LONG_LOOK_NS (400 * NS_PER_MS)
#define RATE_LOOK_NS (100 * NS_PER_MS)
#define IDLE_BYTES 2048

struct glance {
    int64_t now_ns;
    struct foreign_totals totals;
    uint64_t sightings;
    int64_t seen_ns;
    double seen_bits_per_s;
};

static struct glance glance(struct traffic_watch *watch)
{
    const struct foreign_traffic *foreign = &watch->usage->foreign;
    traffic_watch_read(watch);
    pthread_mutex_lock(&watch->usage->lock);
    struct glance seen = {clock_now_ns(), foreign_totals(foreign), foreign->sightings,
                          foreign->seen_ns, foreign->seen_bits_per_s};
    pthread_mutex_unlock(&watch->usage->lock);
    return seen;
}

static bool glance_again(struct traffic_watch *watch, struct glance *last,
                         const struct interrupt *interrupt, struct fault *fault)
{
    if (interrupt_wait(interrupt, -1, 0, last->now_ns + WATCH_READ_NS, fault) == WAIT_INTERRUPTED)
        return false;
    *last = glance(watch);
    return true;
}

static double measure_rate(struct traffic_watch *watch, struct glance first, int64_t span_ns,
                           const struct interrupt *interrupt, struct fault *fault)
{
    struct glance last = first;
    while (last.now_ns < first.now_ns + span_ns)
        if (!glance_again(watch, &last, interrupt, fault))
            return -1;
    /* A counter that moves in a few large steps is timed from one to the next. */
    if (last.sightings == first.sightings || traffic_watch_showing_ns(watch) > RATE_LOOK_NS)
        return last.seen_bits_per_s;
    return 8 * foreign_bytes_between(&first.totals, &last.totals) /
           clock_seconds(last.now_ns - first.now_ns);
}

bool traffic_watch_knows_idle(struct traffic_watch *watch)
{
    const struct foreign_traffic *foreign = &watch->usage->foreign;
    pthread_mutex_lock(&watch->usage->lock);
    bool idle = (!foreign->sightings || watch->marked_ns - foreign->seen_ns >= FOREIGN_PAUSE_NS) &&
                foreign_was_negligible(foreign, watch->bytes.read_ns);
    pthread_mutex_unlock(&watch->usage->lock);
    return idle && !watch->unseen[0];
}

double traffic_watch_look(struct traffic_watch *watch, bool was_busy, int64_t patience_ns,
                          const struct interrupt *interrupt, struct fault *fault)
{
    const struct glance first = glance(watch);
    struct glance last = first;
    int64_t span_ns = was_busy ? LONG_LOOK_NS : RATE_LOOK_NS;
    int64_t end_ns = 0;
    if (patience_ns >=
        traffic_watch_showing_ns(watch)) /* else the rate is known only roughly, and errs low */
        span_ns = number_max(span_ns, traffic_watch_showing_ns(watch));
    if (first.sightings)
        end_ns =
            number_min(first.seen_ns + FOREIGN_PAUSE_NS,
                       first.now_ns + number_max(patience_ns, traffic_watch_showing_ns(watch)));
    if (watch->unseen[0] && was_busy) /* whoever waits for the port asks again at once */
        end_ns = first.now_ns + LONG_LOOK_NS;
    do {
        if (!glance_again(watch, &last, interrupt, fault))
            return -1;
        if (last.sightings != first.sightings)
            return measure_rate(watch, last, span_ns, interrupt, fault);
        if (foreign_bytes_between(&first.totals, &last.totals) > IDLE_BYTES)
            end_ns = number_max(end_ns, first.now_ns + LONG_LOOK_NS);
    } while (last.now_ns < number_max(end_ns, first.now_ns + watch->bytes.read_ns));
    return watch->unseen[0] ? -1 : 0;
}

void traffic_watch_refuse(const struct port_load *load, const struct path_end *end,
                          struct fault *fault)
{
    if (load->bits_per_s <= 0 && load->unseen[0]) {
        fault_set(fault, FAULT_PORT_IN_USE, "%s port %d may be in use: %s", end->device, end->port,
                  load->unseen);
        fault_hint(fault, "If the port is idle, set if_in_use to run. In a container, the daemon "
                          "needs the host's network namespace to see all of a port's counters.");
        return;
    }
    char rate[UNITS_TEXT_BYTES];
    char share[40] = "";
    if (end->link_bits_per_s > 0)
        text_format(share, sizeof share, ", %.1f%% of its rate",
                    100 * load->bits_per_s / (double)end->link_bits_per_s);
    fault_set(fault, FAULT_PORT_IN_USE, "%s port %d carries %s of other traffic%s", end->device,
              end->port, units_format(load->bits_per_s, UNIT_BITS_PER_S, rate), share);
}
