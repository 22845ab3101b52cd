/* What the daemon remembers of each port that it has tested, and which tests use it now. The
 * threads of all tests share it. Nothing here runs by itself, so an idle daemon stays asleep. */
#pragma once

#include <pthread.h>

#include "host/foreign_traffic.h"

/* Hold `lock` for every member after it, and for the functions below that take a port. */
struct port_usage {
    LIST_ENTRY(port_usage) link;
    char node[IBV_SYSFS_NAME_MAX]; /* the device's in /dev, which stays when it is renamed */
    int port;

    pthread_mutex_t lock;
    struct foreign_traffic foreign;
    double link_bits_per_s;
    bool software;
    double probed_bits_per_s; /* what the last probe found; 0 before one */
    uint64_t resends;         /* its counters of lost and repeated packets, added up */
    int64_t resends_ns;       /* when that reading began */

    uint64_t arrivals; /* tests that have used it */
    unsigned users;
    uint64_t runs; /* the same, of measuring tests that hold it */
    unsigned runners;
    double ping_bytes; /* what pings have added lately to their load */
    int64_t ping_ns;
};

struct port_usages;

/* NULL when out of memory. */
struct port_usages *port_usages_new(void);
void port_usages_free(struct port_usages *usages);

/* Lent for the life of `usages`; NULL when out of memory. */
struct port_usage *port_usages_get(struct port_usages *usages, const struct ibv_device *device,
                                   int port);

void port_usage_note_link(struct port_usage *usage, double link_bits_per_s, bool software);
void port_usage_note_probe(struct port_usage *usage, double bits_per_s);

/* Whether a ping of `bytes` may run now; if so, it is counted. While a measuring test holds the
 * port, all pings together are limited to a negligible share of its rate. */
bool port_usage_admit_ping(struct port_usage *usage, double bytes, int64_t now_ns);

/* Follows a port's counters of lost and repeated packets while a test runs. Zeroed, it is closed.
 * Calls block, and take the port's lock themselves. */
struct resends {
    struct counted_port port;
    struct counters wanted;
    bool counted; /* false if the driver counts no RoCE retransmissions */
    uint64_t sum;
};

/* `counters` are all of the port's, and were just read. */
void resends_open(struct resends *resends, const struct counted_port *port,
                  const struct counters *counters);
void resends_close(struct resends *resends);

/* The losses since the last call. Lowers `known_ns` to the time up to which they are counted. The
 * tests on a port share their readings through `usage`. */
double resends_count(struct resends *resends, struct port_usage *usage, int64_t *known_ns);
