/* How well an address on one host's port suits an address on another's. Every judgement here is the
 * same with the hosts swapped, so that either picks the same pair. */
#pragma once

#include "path/peer_routes.h"

/* The evidence that packets get from one to the other, weakest first. */
enum reach {
    REACH_NONE,
    REACH_LINK_LOCAL, /* every port has such an address, so it proves nothing */
    REACH_ASSUMED,    /* a host could not tell its route; EFA; InfiniBand with one prefix */
    REACH_ROUTED,     /* each has a route to the other through its port */
    REACH_SUBNET,
};

struct scored_pair {
    const struct port *ports[2];
    const struct port_address *addresses[2]; /* NULL only in score_affinity */
    const struct peer_routes *routes[2];     /* each host's answer, or NULL */
    enum reach reach;
    bool prefer_ipv6;
};

/* With `by_ip` the ends are joined by their IP addresses, whatever the link layer. */
enum reach score_reach(const struct scored_pair *pair, bool by_ip);

/* How surely the two ports are meant for each other; 0 when nothing says so. */
int score_affinity(const struct scored_pair *pair);

/* Whether both configs put the two on one rail. */
bool score_is_configured(const struct scored_pair *pair);

/* The lower of the two link rates. */
int64_t score_bits_per_s(const struct scored_pair *pair);

/* The RDMA MTU that the port at `end` and its route both carry. */
int score_mtu(const struct scored_pair *pair, int end);

/* A partition in which the two can talk; -1 when none is known. */
int score_partition(const struct scored_pair *pair);

/* Whether a failure between the two is a fault, and no reason to try other ports. */
bool score_is_sure(const struct scored_pair *pair);

/* Whether `a` is likelier than `b` to be the intended pair. */
bool score_is_better(const struct scored_pair *a, const struct scored_pair *b);

/* Whether `down`, which is not active and may have lost its addresses and routes, is on the network
 * and the rail of the other host's `partner`. `routes` is that host's answer. */
bool score_was_meant(const struct port *down, const struct port *partner,
                     const struct peer_routes *routes);
