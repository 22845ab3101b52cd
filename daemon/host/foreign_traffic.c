#include "host/foreign_traffic.h"

#include <math.h>
#include <string.h>

#include "base/number.h"

/* Some drivers fetch their counters from the firmware only every second or two. */
#define STALEST_NS (2500 * NS_PER_MS)
/* A change that shows this soon after the last reading was made at about that time. */
#define WATCHED_NS (200 * NS_PER_MS)
/* A burst is negligible while it is no more than the negligible rate brings in this time. */
#define BURST_S 0.05

static struct foreign_reading *reading_at(struct foreign_traffic *port, uint64_t number)
{
    return &port->readings[number % FOREIGN_READINGS];
}

static void note_growth(struct foreign_traffic *port, struct foreign_counter *counter, double bytes,
                        int64_t now_ns)
{
    int64_t since_ns = number_max(counter->changed_ns, port->judged.begun_ns - STALEST_NS);
    double span_s = clock_seconds(number_max(now_ns - since_ns, 1));
    double negligible = port->negligible_bits_per_s / 8;
    /* After a long time without readings, the bytes may all have come in its last seconds. */
    double beyond = bytes - negligible * fmin(span_s, clock_seconds(FOREIGN_PAUSE_NS));
    counter->foreign += bytes;
    counter->burst = fmax(counter->burst + beyond, 0);
    if (bytes <= 0 || counter->burst <= negligible * BURST_S)
        return;
    counter->burst = negligible * BURST_S;
    port->sightings++;
    port->seen_ns = now_ns;
    port->seen_bits_per_s = 8 * bytes / span_s;
}

static void judge_counter(struct foreign_traffic *port, const struct foreign_reading *reading,
                          enum traffic_counter which, int way)
{
    struct foreign_counter *counter = &port->counters[which][way];
    uint64_t before = port->judged.traffic.bytes[which][way];
    uint64_t now = reading->traffic.bytes[which][way];
    double included = reading->least_anyway[way];
    if (now > before) {
        counter->total += (double)(now - before);
        double foreign = counter->baseline + counter->total - reading->most[way];
        note_growth(port, counter, fmax(foreign - counter->foreign, 0), reading->ended_ns);
        bool watched = reading->begun_ns - port->judged.begun_ns <= WATCHED_NS;
        counter->changed_ns =
            watched ? reading->ended_ns
                    : number_max(port->judged.begun_ns, reading->begun_ns - STALEST_NS);
        included = fmax(included, reading->least_if_changed[way]);
    }
    /* Own bytes that were allowed for and never came must not hide others' later. */
    counter->baseline = fmax(counter->baseline, counter->foreign - counter->total + included);
}

static void judge_readings(struct foreign_traffic *port)
{
    int64_t known_ns = OWN_FOR_GOOD;
    const struct own_source *source;
    LIST_FOREACH (source, &port->sources, link)
        known_ns = number_min(known_ns, source->known_ns);
    for (; port->judged_count < port->count; port->judged_count++) {
        const struct foreign_reading *reading = reading_at(port, port->judged_count);
        if (reading->ended_ns > known_ns)
            return;
        for (int which = 0; which < TRAFFIC_COUNTERS; which++)
            for (int way = 0; way < 2; way++)
                judge_counter(port, reading, which, way);
        port->judged = *reading;
    }
}

void foreign_add_source(struct foreign_traffic *port, struct own_source *source)
{
    *source = (struct own_source){.known_ns = OWN_FOR_GOOD};
    LIST_INSERT_HEAD(&port->sources, source, link);
}

void foreign_bound_source(struct foreign_traffic *port, struct own_source *source,
                          const double most[2], int64_t known_ns, const double least[2],
                          int64_t now_ns)
{
    for (int way = 0; way < 2; way++) {
        source->most[way] = fmax(source->most[way], most[way]);
        double rise = fmin(least[way], source->most[way]) - source->least[way];
        if (rise > 0) {
            source->least[way] += rise;
            port->least[way] += rise;
            port->least_ns = now_ns;
        }
    }
    /* Readings so far keep the old, final bound. Later ones wait for a new bound. */
    if (source->known_ns == OWN_FOR_GOOD && known_ns != OWN_FOR_GOOD)
        source->known_ns = port->count ? reading_at(port, port->count - 1)->ended_ns : 0;
    for (uint64_t number = port->judged_count; number < port->count; number++) {
        struct foreign_reading *reading = reading_at(port, number);
        if (reading->ended_ns > source->known_ns && reading->ended_ns <= known_ns)
            for (int way = 0; way < 2; way++)
                reading->most[way] += source->most[way];
    }
    source->known_ns = number_max(source->known_ns, known_ns);
    judge_readings(port);
}

void foreign_remove_source(struct foreign_traffic *port, struct own_source *source,
                           int64_t linger_ns, int64_t now_ns)
{
    foreign_bound_source(port, source, source->most, OWN_FOR_GOOD,
                         linger_ns ? source->least : source->most, now_ns);
    for (int way = 0; way < 2; way++) {
        port->removed[way] += source->most[way];
        port->lingering[way] += source->most[way] - source->least[way];
    }
    if (linger_ns)
        port->lingering_ns = now_ns + linger_ns;
    LIST_REMOVE(source, link);
}

/* What the daemon had surely moved by `then_ns`. */
static double least_by(struct foreign_traffic *port, int way, int64_t then_ns)
{
    if (port->least_ns <= then_ns)
        return port->least[way];
    for (uint64_t age = 1; age <= port->count && age <= FOREIGN_READINGS; age++)
        if (reading_at(port, port->count - age)->least_ns <= then_ns)
            return reading_at(port, port->count - age)->least[way];
    return 0;
}

void foreign_add_reading(struct foreign_traffic *port, const struct traffic *traffic,
                         int64_t begun_ns, int64_t ended_ns)
{
    if (port->count && begun_ns < reading_at(port, port->count - 1)->ended_ns)
        return;
    if (port->lingering_ns && begun_ns >= port->lingering_ns) {
        for (int way = 0; way < 2; way++) {
            port->least[way] += port->lingering[way];
            port->lingering[way] = 0;
        }
        port->least_ns = number_max(port->least_ns, port->lingering_ns);
        port->lingering_ns = 0;
    }
    struct foreign_reading reading = {.begun_ns = begun_ns,
                                      .ended_ns = ended_ns,
                                      .least_ns = port->least_ns,
                                      .traffic = *traffic};
    for (int which = 0; port->count && which < TRAFFIC_COUNTERS; which++)
        if (!traffic->known[which]) /* or its next value would all be new */
            memcpy(reading.traffic.bytes[which],
                   reading_at(port, port->count - 1)->traffic.bytes[which],
                   sizeof traffic->bytes[which]);
    for (int way = 0; way < 2; way++) {
        reading.most[way] = port->removed[way];
        const struct own_source *source;
        LIST_FOREACH (source, &port->sources, link)
            if (source->known_ns >= ended_ns)
                reading.most[way] += source->most[way];
        reading.least[way] = port->least[way];
        reading.least_if_changed[way] = least_by(port, way, foreign_read_ns(port));
        reading.least_anyway[way] = least_by(port, way, begun_ns - STALEST_NS);
    }
    /* When the ring is full, this reading replaces the newest, and inherits its lower bounds. */
    if (port->count - port->judged_count == FOREIGN_READINGS) {
        const struct foreign_reading *newest = reading_at(port, --port->count);
        for (int way = 0; way < 2; way++)
            reading.least_if_changed[way] = newest->least_if_changed[way];
    }
    *reading_at(port, port->count++) = reading;
    judge_readings(port);
}

int64_t foreign_read_ns(const struct foreign_traffic *port)
{
    return port->count ? port->readings[(port->count - 1) % FOREIGN_READINGS].begun_ns : 0;
}

bool foreign_was_negligible(const struct foreign_traffic *port, int64_t span_ns)
{
    const struct foreign_reading *last = &port->judged;
    if (port->judged_count != port->count)
        return false;
    for (uint64_t age = 2; age <= port->count && age <= FOREIGN_READINGS; age++) {
        const struct foreign_reading *earlier =
            &port->readings[(port->count - age) % FOREIGN_READINGS];
        if (last->begun_ns - earlier->ended_ns < span_ns)
            continue;
        /* However long ago that was, all the bytes may be of the last moment. A counter that fell
         * was reset, and tells nothing. */
        return memcmp(earlier->traffic.known, last->traffic.known, sizeof last->traffic.known) ==
                   0 &&
               port_traffic_between(&last->traffic, &earlier->traffic) == 0 &&
               8 * port_traffic_between(&earlier->traffic, &last->traffic) <=
                   port->negligible_bits_per_s * clock_seconds(span_ns);
    }
    return false;
}

struct foreign_totals foreign_totals(const struct foreign_traffic *port)
{
    struct foreign_totals totals;
    for (int which = 0; which < TRAFFIC_COUNTERS; which++)
        for (int way = 0; way < 2; way++)
            totals.bytes[which][way] = port->counters[which][way].foreign;
    return totals;
}

double foreign_bytes_between(const struct foreign_totals *before,
                             const struct foreign_totals *after)
{
    double bytes = 0;
    for (int which = 0; which < TRAFFIC_COUNTERS; which++)
        for (int way = 0; way < 2; way++)
            bytes = fmax(bytes, after->bytes[which][way] - before->bytes[which][way]);
    return bytes;
}
