/* The check of this host's own ports. Each port is tried with a few peers. A peer that it fails
 * with counts against it only once that peer has passed the same test with another: its witness.
 * Main thread only. */
#pragma once

#include "localize/doubtful_ports.h"
#include "monitor/partners.h"
#include "monitor/port_poll.h"
#include "monitor/run_test.h"

#define CHECKUP_TURNS 3 /* so twice as many stand-ins as first choices */
#define CHECKUP_MAX_PEERS (PARTNERS_MUTUAL + PARTNERS_MAX * CHECKUP_TURNS)
#define CHECKUP_CRITICAL_PEERS 2

struct checkup_options {
    double timeout_s;
    int64_t peers;
    int64_t active_ports; /* the least; 0 for any */
    bool bandwidth;
    double min_bits_per_s; /* 0 for none */
    double min_link_ratio; /* 0 for none; negative for a test's default */
};

enum checkup_stage {
    CHECKUP_PING,
    CHECKUP_BANDWIDTH,
    CHECKUP_STAGES,
};

enum contact_state {
    CONTACT_UNUSED,
    CONTACT_UNTESTED, /* asked, but dead, busy or not done yet */
    CONTACT_PASSED,
    CONTACT_FAILED_ONCE, /* a ping that has yet to be repeated */
    CONTACT_FAILED,
    CONTACT_PEER_FAULT, /* the peer's own, as it says or as a good witness shows */
    CONTACT_SELF,       /* the list's name for this host */
};

/* One port with one peer, in one stage. */
struct contact {
    struct checkup_port *port;
    const char *peer;
    enum contact_state state;
    struct test_summary summary;
    struct trial *trial; /* its own, or with `witness` the peer's with that one */
    struct contact *witness;
    uint32_t witnesses_asked; /* a bit for each contact */
    bool healthy;             /* the peer passed with another peer */
    bool unreached;           /* nothing got through between it and another peer either */
};

struct checkup_port {
    struct checkup *checkup;
    const json_t *description; /* from /v1/host */
    bool active;
    enum port_use use;
    bool reached; /* another host, before this check */
    enum port_doubt doubt;
    enum checkup_stage stage;
    bool settled;
    struct contact *contacts[CHECKUP_STAGES]; /* each has the checkup's peer_count */
};

struct checkup {
    struct trial_services *services;
    const struct config *config;
    struct checkup_options options;
    const struct host_ports *reading;
    struct port_poll *poll; /* of the peers, when a port may be a spare; else NULL */
    bool polling;
    const char *self; /* this host in the fleet's list, or NULL */
    struct trial_listener listener;
    const char *peers[CHECKUP_MAX_PEERS]; /* first choices, then stand-ins */
    size_t peer_count;
    struct checkup_port *ports;
    size_t port_count;
    int64_t deadline_ns;
    struct event *timer;
    void (*done)(void *arg);
    void *arg;
};

/* `config` and `reading` must outlive the checkup. `self` is this host's place in its list, or -1.
 * `done` runs once, by the deadline and never before this returns. NULL when out of memory. */
struct checkup *checkup_start(struct trial_services *services, const struct config *config,
                              const struct checkup_options *options,
                              const struct host_ports *reading, int self, int64_t deadline_ns,
                              void (*done)(void *arg), void *arg);

/* Cancels what still runs. Takes NULL. */
void checkup_free(struct checkup *checkup);

/* Whether the port's present stage has shown it to be bad. */
bool checkup_port_is_critical(const struct checkup_port *port);

/* Whether the port reaches no other host, and is not meant to. */
bool checkup_port_is_no_rail(const struct checkup_port *port);

/* Whether the contact's failure is this host's by the test's own account. */
bool checkup_is_local_fault(const struct contact *contact);

bool checkup_summary_has(const struct test_summary *summary, enum fault_code code);

/* Every lost packet is waited for, so a short ping on a bad link can run out of time before it has
 * sent enough for a verdict. That is a failure of the path, whichever host's clock ended it. */
struct test_summary checkup_count_overrun(const struct contact *contact,
                                          struct test_summary summary);

enum contact_state checkup_state_after(const struct contact *contact,
                                       const struct test_summary *summary);

/* The reply to /v1/check. A new reference. */
json_t *checkup_report(const struct checkup *checkup);
