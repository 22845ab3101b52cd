/* How well an address on one host's port suits an address on another's. Every judgement here is the
 * same with the hosts swapped, so that either picks the same pair. */
#pragma once

#include "host/inventory.h"

/* The evidence that packets get from one to the other, weakest first. */
enum reach {
    REACH_NONE,
    REACH_LINK_LOCAL, /* every port has such an address, so it proves nothing */
    REACH_ASSUMED,    /* a host could not tell its route; EFA; InfiniBand with one prefix */
    REACH_ROUTED,     /* each has a route to the other through its port */
    REACH_SUBNET,
};

struct pairing {
    const struct port *ports[2];
    const struct port_address *addresses[2]; /* NULL only in pairing_affinity */
    enum reach reach;
};

/* With `by_ip` the ends are joined by their IP addresses, whatever the link layer. */
enum reach pairing_reach(const struct pairing *pairing, bool by_ip);

/* How surely the two ports are meant for each other; 0 when nothing says so. */
int pairing_affinity(const struct pairing *pairing);

/* Whether both configs put the two on one rail. */
bool pairing_is_configured(const struct pairing *pairing);

/* The lower of the two link rates. */
int64_t pairing_bits_per_s(const struct pairing *pairing);

/* The RDMA MTU that the port at `end` and its route both carry. */
int pairing_mtu(const struct pairing *pairing, int end);

/* A partition in which the two can talk; -1 when none is known. */
int pairing_partition(const struct pairing *pairing);

/* Whether a failure between the two is a fault, and no reason to try other ports. */
bool pairing_is_sure(const struct pairing *pairing);

/* By how surely they belong together. */
bool pairing_is_better(const struct pairing *a, const struct pairing *b);

/* Whether `down`, which is not active and may have lost its addresses and routes, is on the network
 * and the rail of the other host's `partner`. */
bool pairing_was_meant(const struct port *down, const struct port *partner);
