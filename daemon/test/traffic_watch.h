/* One side's watch for others' traffic on its port. It tells the port's record what the test itself
 * causes there, which only the host that posts a message knows, so the two sides trade reports.
 * But for those, it is used by the endpoint's thread only, and its calls block. */
#pragma once

#include "host/port_usage.h"
#include "test/counter_window.h"
#include "test/traffic_reports.h"
#include "test/volume.h"

/* How often a test that yields reads the port. */
#define WATCH_READ_NS TRAFFIC_CACHE_NS

/* What the initiator says of the test. */
struct traffic_terms {
    double ping_bytes; /* as test/volume.h has them; 0 unless it skips the queue */
    double ping_bytes_at_most;
    double probe_bytes_at_most;
    int64_t patience_ns; /* for a ping's turn; 0 to go at once */
    bool yields;
    bool counts_arrivals; /* it sees all that comes, and needs no peer's reports */
};

/* This side's bytes so far: sent, then received. */
struct traffic_account {
    int64_t probing_ns;        /* since when; 0 while it is not */
    uint32_t size;             /* of the run in hand; 0 without one */
    const struct engine *load; /* while one runs beside that */
    bool has_run;
    struct traffic_report report; /* the last */
    double probed[2];
    double finished[2]; /* in earlier runs */
    double resent[2];
    double resent_ageing[2]; /* that, at `aged_ns` */
    double resent_surely[2]; /* and at the time before */
    int64_t aged_ns;
};

struct traffic_watch {
    struct port_usages *usages;
    struct port_usage *usage; /* NULL while it is closed */
    const struct open_port *nic;
    struct traffic_terms terms;
    bool software;
    struct port_traffic bytes;
    struct resends resends;

    /* Where nothing counts a port's RDMA, it is idle only while nobody else could be sending. */
    bool blind;
    int64_t holders_ns; /* when it last looked for them */
    char unseen[192];   /* why there may have been traffic that it cannot see; else empty */

    struct own_source near;
    struct own_source far;
    struct traffic_account account;

    /* Since the figure's time began. */
    int64_t marked_ns;
    struct traffic marked_traffic;
    struct foreign_totals marked_totals;
    uint64_t marked_sightings;
    uint64_t marked_arrivals; /* less the users of that time */
    uint64_t marked_runs;

    struct traffic_reports reports; /* shared with the main thread */
};

/* A new watch; `usages` is lent. */
#define TRAFFIC_WATCH_CLOSED(usages)                                                               \
    ((struct traffic_watch){(usages), .reports.lock = PTHREAD_MUTEX_INITIALIZER})

/* `nic` is open, and lent until the watch is closed. A ping may have to wait for its turn. */
bool traffic_watch_open(struct traffic_watch *watch, const struct open_port *nic,
                        const struct traffic_terms *terms, const struct interrupt *interrupt,
                        struct fault *fault);

/* When `halting`, the peer's last report is its last word. Harmless when it is closed. */
void traffic_watch_close(struct traffic_watch *watch, bool halting);

/* Begins the time that the test's figures cover, with a counter window that was just started. */
void traffic_watch_mark(struct traffic_watch *watch, const struct counter_window *counting);

/* Whether the port's record shows it idle up to the mark, so that no look is needed. */
bool traffic_watch_knows_idle(struct traffic_watch *watch);

/* Others' rate on the port: 0 when it is idle, and -1 when `unseen` is set. A port that they have
 * used since it was last read must stay idle for a job's pause, or else for `patience_ns`. */
double traffic_watch_look(struct traffic_watch *watch, bool was_busy, int64_t patience_ns,
                          const struct interrupt *interrupt, struct fault *fault);

/* Around the time in which either side may probe. */
void traffic_watch_begin_probe(struct traffic_watch *watch);
void traffic_watch_note_probe(struct traffic_watch *watch, double bytes_per_s);
void traffic_watch_end_probe(struct traffic_watch *watch);

/* Around each run; it ends when this side posts no more. */
void traffic_watch_begin_run(struct traffic_watch *watch, uint32_t size);
void traffic_watch_end_run(struct traffic_watch *watch, const struct engine *engine);

/* Around a load, which begins after a run and ends after another. `load` is lent until its end. */
void traffic_watch_begin_load(struct traffic_watch *watch, const struct engine *load);
void traffic_watch_end_load(struct traffic_watch *watch);

/* How often to call traffic_watch_update during a run. */
int64_t traffic_watch_period_ns(const struct traffic_watch *watch);

/* Fails with port_in_use when the test must stand down. */
bool traffic_watch_update(struct traffic_watch *watch, const struct engine *engine,
                          struct fault *fault);

/* The same two, for RC traffic that no engine moves and that `counts_arrivals`. */
bool traffic_watch_update_volume(struct traffic_watch *watch, const struct volume *volume,
                                 int64_t polled_ns, struct fault *fault);
void traffic_watch_end_volume(struct traffic_watch *watch, const struct volume *volume);

/* After the last run, waits until counters that lag have caught up with it. */
void traffic_watch_await_counters(struct traffic_watch *watch, const struct interrupt *interrupt);

/* Fills in `load` and `other_tests`, from a counter window that has just finished. */
void traffic_watch_finish(struct traffic_watch *watch, const struct counter_window *counting,
                          struct side_readings *readings);

/* Sets port_in_use, for what either side has seen. */
void traffic_watch_refuse(const struct port_load *load, const struct path_end *end,
                          struct fault *fault);
