/* What the kernel says of routes and interfaces. Every call blocks. */
#pragma once

#include <net/ethernet.h>
#include <net/if.h>
#include <stddef.h>

#include "rdma/subnet.h"

/* The kernel's answer for packets from one of a port's addresses to one of a peer's. */
struct peer_route {
    struct in6_addr to;
    bool routed; /* a route leads there, through the address's own interface */
    int mtu;     /* of IP packets: the route's, or else the interface's */
};

struct kernel_route {
    struct subnet destination;
    unsigned ifindex;
    bool via_gateway;
    struct in6_addr gateway; /* IPv4 is mapped */
};

/* Calls `visit` for each next hop of each unicast route, in all tables, since hosts with many NICs
 * give each its own. False when the tables could not be read to the end. */
bool routes_visit(void (*visit)(const struct kernel_route *route, void *arg), void *arg);

/* Fills in each of `routes`, whose `to` is set, by asking as the RDMA core does: from the address
 * `from` on `netdev`. So rules, VRFs and next-hop objects all count. False when it cannot ask. */
bool routes_ask(const struct subnet *from, const char *netdev, struct peer_route *routes,
                size_t count);

/* The Ethernet address that the neighbour table has for `address`. False when it has none. */
bool routes_find_mac(unsigned ifindex, const struct in6_addr *address, struct ether_addr *mac);

/* The VRF that `netdev` is in. False when it is in none. */
bool routes_find_vrf(const char *netdev, char vrf[IF_NAMESIZE]);
