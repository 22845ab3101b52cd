/* This host's ping endpoints. Each is opened when first needed, with a thread that sends its pings,
 * and is closed after a quiet minute unless the mesh keeps it. Main thread only. */
#pragma once

#include "host/counter_watch.h"
#include "ping/mesh_probes.h"

#define PINGER_QUIET_NS (60 * NS_PER_S)

struct event_base;
struct known_ports;
struct pinger;
struct ping_port;
struct ping_run;

/* The pings from one port, which run one after another. */
struct port_pings {
    char device[PORT_NAME_BYTES];
    int port;
    union ibv_gid gid; /* that its endpoint must have; zero for any */
    struct ping_target *targets;
    size_t target_count;
};

/* Zeroed, the port has no endpoint, or counted damaged packets. */
struct ping_outcome {
    struct ping_address address;
    struct ping_figures *figures; /* by target */
    size_t figure_count;
};

/* `usages` and `known` must outlive it. NULL when out of memory. */
struct pinger *pinger_new(struct event_base *base, const struct config *config,
                          struct port_usages *usages, struct known_ports *known);

/* Closes the endpoints, which the new config may not allow. */
void pinger_set_config(struct pinger *pinger, const struct config *config);
const struct config *pinger_config(const struct pinger *pinger);

/* Ends the runs that are left, and waits for their threads. Takes NULL. */
void pinger_free(struct pinger *pinger);

/* Calls `passed` for each ping that passes. */
void pinger_observe(struct pinger *pinger,
                    void (*passed)(const struct test_summary *summary, void *arg), void *arg);

/* `outcome` is lent, and the run is gone by now. */
typedef void ping_done_fn(const struct ping_outcome *outcome, void *arg);

/* Opens the port's endpoint, and runs a copy of `pings`, which may have no targets: that begins a
 * sweep or a contact, and renews the routes. `done` runs once, within `patience_ns` and never
 * before this returns. NULL when it cannot start. */
struct ping_run *pinger_start(struct pinger *pinger, const struct port_pings *pings,
                              const struct ping_terms *terms, int64_t patience_ns,
                              ping_done_fn *done, void *arg);

/* Drops a run whose `done` has not been called; it then never is. */
void ping_run_cancel(struct ping_run *run);

/* A port that is kept for the mesh, as of its last check. It is checked each second. */
struct kept_port {
    struct ping_port *port;
    struct mesh_probes *probes;
    bool wants_endpoint; /* the keeper sets it; otherwise only the counters are read */
    bool reopens;        /* the keeper sets it, to have the next check choose the address anew */
    struct ping_address address; /* zeroed while it has no endpoint, */
    char trouble[256];           /* and why, if that is known */
    struct counter_rises rises;  /* since it was first kept */
};

/* Lent until pinger_release, which comes before pinger_free. NULL when out of memory or threads. */
struct kept_port *pinger_keep(struct pinger *pinger, const char *device, int number,
                              bool wants_endpoint);
void pinger_release(struct kept_port *kept);
