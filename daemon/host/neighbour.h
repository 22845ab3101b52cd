/* What is at the other end of a port's cable, as far as its own host can tell. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

/* Plain data. What is not known is empty. */
struct neighbour {
    char chassis[64]; /* these three are from LLDP */
    char name[64];
    char port[32];
    char gateway[INET6_ADDRSTRLEN];
    char gateway_mac[18];
    bool point_to_point; /* the gateway's subnet holds no other host */
};
