/* The check of this host's own ports. Each port is tested with a few peers, and a peer that fails
 * is tested with another, its reference peer. localize/evidence.h then tells who is at fault. Main
 * thread only. */
#pragma once

#include "base/timer.h"
#include "localize/doubtful_ports.h"
#include "localize/evidence.h"
#include "monitor/mesh.h"
#include "monitor/partners.h"
#include "monitor/port_poll.h"
#include "monitor/run_test.h"

#define NODE_CHECK_TURNS 3 /* the first peers, and two sets of replacements */
#define NODE_CHECK_MAX_PEERS (PARTNERS_MUTUAL + PARTNERS_MAX * NODE_CHECK_TURNS)
#define NODE_CHECK_CRITICAL_PEERS 2

struct node_check_options {
    double timeout_s;
    int64_t peers;
    int64_t active_ports; /* the least; 0 for any */
    bool bandwidth;
    double min_bits_per_s;   /* 0 for none */
    double min_link_ratio;   /* 0 for none; negative for a test's default */
    const struct mesh *mesh; /* whose opinion to take, or NULL */
};

enum node_check_stage {
    NODE_CHECK_PING,
    NODE_CHECK_BANDWIDTH,
    NODE_CHECK_STAGES,
};

enum contact_state {
    CONTACT_UNUSED,
    CONTACT_UNTESTED, /* asked, but dead, busy or not done yet */
    CONTACT_PASSED,
    CONTACT_FAILED_ONCE, /* a ping that has yet to be repeated */
    CONTACT_FAILED,
    CONTACT_PEER_FAULT, /* the peer says so, or it failed with a good reference peer too */
    CONTACT_SELF,       /* the list's name for this host */
};

/* One port with one peer, in one stage. */
struct contact {
    struct node_check_port *port;
    enum node_check_stage stage;
    const char *peer;
    enum contact_state state;
    struct test_summary summary;
    struct link link;     /* the summary, judged. The evidence numbers the peers' ports from 1. */
    struct run_test *run; /* this host's test, or the peer's with `reference` */
    struct contact *reference;
    uint32_t references_asked; /* a bit for each contact */
    bool healthy;              /* the peer is a reference port */
};

struct node_check_port {
    struct node_check *check;
    const struct port *own; /* in the reading */
    bool active;
    struct mesh_opinion mesh; /* if it settles the port, no test is run */
    struct rail_reach reach;
    enum node_check_stage stage;
    bool settled;
    struct contact *contacts[NODE_CHECK_STAGES]; /* each has the node check's peer_count */
    struct evidence evidence[NODE_CHECK_STAGES];
};

struct node_check {
    struct run_test_services *services;
    const struct config *config;
    const struct members *members;
    struct node_check_options options;
    const struct host_reading *reading;
    struct port_poll *poll; /* of the peers, when a port may be a spare; else NULL */
    bool polling;
    const char *self; /* this host in the fleet's list, or NULL */
    struct run_test_listener listener;
    const char *peers[NODE_CHECK_MAX_PEERS]; /* first choices, then stand-ins */
    size_t peer_count;
    struct node_check_port *ports;
    size_t port_count;
    int64_t deadline_ns;
    struct timer timer; /* ends it */
};

/* `config`, `members` and `reading` must outlive the node check. `self` is this host's place among
 * the members, or -1. `done` runs once, by the deadline and never before this returns. NULL when
 * out of memory. */
struct node_check *node_check_start(struct run_test_services *services, const struct config *config,
                                    const struct members *members,
                                    const struct node_check_options *options,
                                    const struct host_reading *reading, int self,
                                    int64_t deadline_ns, void (*done)(void *arg), void *arg);

/* Cancels what still runs. Takes NULL. */
void node_check_free(struct node_check *check);

/* Whether the port's present stage has shown it to be bad. */
bool node_check_port_is_critical(const struct node_check_port *port);

/* Whether the port reaches no other host, and is not meant to. */
bool node_check_port_is_no_rail(const struct node_check_port *port);

/* The reply to /v1/check. A new reference. */
json_t *node_check_report(const struct node_check *check);
