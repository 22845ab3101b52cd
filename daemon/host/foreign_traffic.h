/* Separates other programs' (foreign) traffic on one port from this daemon's own. No I/O: the
 * caller supplies readings of the byte counters, their times, and bounds on its own traffic.
 *
 * The result is a lower bound. Between two readings the daemon can have moved at most its upper
 * bound at the second, less its lower bound at the first. Only bytes beyond that are foreign.
 * Drivers cache counters for up to seconds, so a reading counts as fresh only when its value has
 * changed. Arrays of two are sent, then received. */
#pragma once

#include <sys/queue.h>

#include "base/clock.h"
#include "host/port_traffic.h"

/* A job may pause for this long and still be using the port. */
#define FOREIGN_PAUSE_NS (3 * NS_PER_S)

#define FOREIGN_READINGS 256

/* One stream of the daemon's own traffic, in bytes since it was added. Zero it. */
struct own_source {
    LIST_ENTRY(own_source) link;
    double most[2];
    double least[2];
    int64_t known_ns; /* `most` holds until then; later readings wait for the next bound */
};

#define OWN_FOR_GOOD INT64_MAX

struct foreign_reading {
    int64_t begun_ns;
    int64_t ended_ns;
    struct traffic traffic;
    double most[2];  /* of the daemon's own, by `ended_ns` */
    double least[2]; /* and by `least_ns` */
    int64_t least_ns;
    double least_if_changed[2]; /* what a counter that has changed is sure to include */
    double least_anyway[2];
};

/* One direction of the port's or of its interface's counter. */
struct foreign_counter {
    double total;
    double baseline;
    double foreign;
    double burst;       /* foreign bytes beyond the negligible rate, of late */
    int64_t changed_ns; /* the time that its value stands for, or an earlier one */
};

/* Zero it and set `negligible_bits_per_s`, which may change. */
struct foreign_traffic {
    double negligible_bits_per_s;

    /* How often foreign traffic has been more than negligible. The last time was no later than
     * `seen_ns`. */
    uint64_t sightings;
    int64_t seen_ns;
    double seen_bits_per_s;

    LIST_HEAD(, own_source) sources;
    double removed[2];
    double lingering[2]; /* the part of that which may still come, until `lingering_ns` */
    int64_t lingering_ns;
    double least[2];
    int64_t least_ns;
    struct foreign_reading readings[FOREIGN_READINGS];
    uint64_t count;
    uint64_t judged_count;
    struct foreign_reading judged;
    struct foreign_counter counters[TRAFFIC_COUNTERS][2];
};

/* The foreign bytes so far, by each counter. */
struct foreign_totals {
    double bytes[TRAFFIC_COUNTERS][2];
};

/* `source` is lent until it is removed. */
void foreign_add_source(struct foreign_traffic *port, struct own_source *source);

/* Its last `most` must be final. Bytes between its `least` and its `most` may still show in the
 * counters for `linger_ns`. */
void foreign_remove_source(struct foreign_traffic *port, struct own_source *source,
                           int64_t linger_ns, int64_t now_ns);

/* The source moves at most `most` until `known_ns`, and has moved at least `least` by `now_ns`. */
void foreign_bound_source(struct foreign_traffic *port, struct own_source *source,
                          const double most[2], int64_t known_ns, const double least[2],
                          int64_t now_ns);

/* The first reading is compared with counters at zero. One that overlaps the last is dropped. */
void foreign_add_reading(struct foreign_traffic *port, const struct traffic *traffic,
                         int64_t begun_ns, int64_t ended_ns);

/* When the last reading began; 0 without one. */
int64_t foreign_read_ns(const struct foreign_traffic *port);

/* Whether the last reading shows that foreign traffic was negligible for the `span_ns` before it.
 * The daemon's own bytes are counted too, since its bounds on them may hide others'. */
bool foreign_was_negligible(const struct foreign_traffic *port, int64_t span_ns);

struct foreign_totals foreign_totals(const struct foreign_traffic *port);

/* In the busier direction. */
double foreign_bytes_between(const struct foreign_totals *before,
                             const struct foreign_totals *after);
