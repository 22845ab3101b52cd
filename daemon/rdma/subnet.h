/* An IP address with its prefix. Plain data. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#define SUBNET_TEXT_BYTES (INET6_ADDRSTRLEN + 4)

/* IPv4 is held as RoCE GIDs hold it, mapped into IPv6, so its /24 is 120 bits here. */
struct subnet {
    struct in6_addr address;
    int bits;
};

/* `address` is an in_addr or an in6_addr, and `prefix` counts bits of that family. */
struct subnet subnet_make(int family, const void *address, int prefix);

/* "192.0.2.1/24", "2001:db8::/32", or an address alone, which is a subnet of one. */
bool subnet_parse(const char *text, struct subnet *subnet);

/* "192.0.2.1/24" */
void subnet_format(const struct subnet *subnet, char out[SUBNET_TEXT_BYTES]);

/* "192.0.2.1" */
void subnet_format_address(const struct subnet *subnet, char out[INET6_ADDRSTRLEN]);

/* The same with the host's bits cleared. */
struct subnet subnet_network(const struct subnet *subnet);

/* Whether `other`'s address is in `subnet`. Never true across families. */
bool subnet_holds(const struct subnet *subnet, const struct subnet *other);
bool subnet_overlaps(const struct subnet *a, const struct subnet *b);

bool subnet_is_ipv4(const struct subnet *subnet);
bool subnet_is_link_local(const struct subnet *subnet);

/* Too small to hold more than the two ends of a cable. */
bool subnet_is_point_to_point(const struct subnet *subnet);
