/* The kernel's routing tables, all of them, since hosts with many NICs give each its own. */
#pragma once

#include "rdma/subnet.h"

struct route {
    struct subnet destination;
    unsigned ifindex;
    bool via_gateway;
};

/* Calls `visit` for each next hop of each unicast route. Blocks. False when the tables could not be
 * read to the end. */
bool routes_visit(void (*visit)(const struct route *route, void *arg), void *arg);
