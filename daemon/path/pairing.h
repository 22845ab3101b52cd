/* How well an address on one host's port suits an address on another's. Every judgement here is the
 * same with the hosts swapped, so that either picks the same pair. */
#pragma once

#include "rdma/inventory.h"

/* The evidence that packets get from one to the other, weakest first. */
enum reach {
    REACH_NONE,
    REACH_LINK_LOCAL, /* every port has such an address, so it proves nothing */
    REACH_ASSUMED, /* a host could not tell its routes, or InfiniBand, where prefixes are alike */
    REACH_ROUTED,  /* each has a route to the other through its port */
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

/* Whether a failure between the two is a fault, and no reason to try other ports. */
bool pairing_is_sure(const struct pairing *pairing);

bool pairing_is_better(const struct pairing *a, const struct pairing *b);

/* Whether `down`, which is not active and may have lost its addresses and routes, is on the network
 * and the rail of the other host's `partner`. */
bool pairing_was_meant(const struct port *down, const struct port *partner);
