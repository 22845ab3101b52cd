/* `HOST[:PORT]`, and IP addresses in one form for both families. Nothing here looks a name up. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#define ADDRESS_HOST_BYTES 256
#define ADDRESS_IP_PORT_BYTES (INET6_ADDRSTRLEN + 8)
#define ADDRESS_NO_PORT (-1)

struct address {
    char host[ADDRESS_HOST_BYTES]; /* IPv6 without its brackets */
    int port;
};

/* Takes a name, IPv4 or [IPv6] with an optional port, or bare IPv6. A host that passes holds
 * nothing that has a meaning in a URL or a header. */
bool address_parse(const char *text, struct address *address);

/* Whether two names are one host's. Either may lack its domain. */
bool address_same_name(const char *a, const char *b);

/* Whether it is a host alone, with no port and no colon. */
bool address_is_name(const char *text);

/* IPv4 is mapped into IPv6. False when `host` is a name, or the socket has another family. */
bool address_ip_from_text(const char *host, struct in6_addr *ip);
bool address_ip_from_socket(const struct sockaddr *socket_address, struct in6_addr *ip);

bool address_ip_is_loopback(const struct in6_addr *ip);

/* Returns `out`. */
const char *address_ip_format(const struct in6_addr *ip, char out[INET6_ADDRSTRLEN]);

/* As address_parse takes it; `port` may be ADDRESS_NO_PORT. Returns `out`. */
const char *address_ip_format_with_port(const struct in6_addr *ip, int port,
                                        char out[ADDRESS_IP_PORT_BYTES]);
