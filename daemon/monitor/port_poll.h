/* Asks other daemons which of their ports are in use. Main thread only. */
#pragma once

#include "host/known_ports.h"
#include "monitor/run_test.h"

struct port_poll;

struct polled_port {
    char rail[PORT_NAME_BYTES];
    int rail_index;
    bool by_index; /* the rail's name may mean nothing on other hosts */
    bool in_use;   /* it is up, or has been and should be */
};

/* A host's ports, less the excluded ones. */
struct polled_host {
    bool answered;
    bool has_lost_ports; /* so its indexes may have shifted */
    struct polled_port *ports;
    size_t port_count;
};

/* `names` must outlive the poll. `done` runs once, within `span_ns` and never before this returns.
 * NULL when out of memory. */
struct port_poll *port_poll_start(const struct run_test_services *services,
                                  const char *const *names, size_t count, int64_t span_ns,
                                  void (*done)(void *arg), void *arg);

/* One for each name, with the answers so far. Lent; once `done` has run, any thread may read it. */
const struct polled_host *port_poll_hosts(const struct port_poll *poll);

/* Drops the calls that are left. Takes NULL. */
void port_poll_free(struct port_poll *poll);

struct polled_port port_poll_describe(const struct port *port);

/* Takes any JSON for the list of ports. The caller frees `host->ports`, also when the host is left
 * unanswered. */
void port_poll_read_reply(const json_t *ports, struct polled_host *host);
