#include "base/address.h"

#include <arpa/inet.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define MAPPED_OFFSET 12

static bool is_ipv6(const char *text)
{
    struct in6_addr ip;
    return inet_pton(AF_INET6, text, &ip) == 1;
}

static bool parse_port(const char *suffix, int *port)
{
    *port = ADDRESS_NO_PORT;
    if (!*suffix)
        return true;
    size_t digits = strspn(suffix + 1, "0123456789");
    if (*suffix != ':' || digits == 0 || digits > 5 || suffix[1 + digits])
        return false;
    *port = (int)strtol(suffix + 1, NULL, 10);
    return *port <= UINT16_MAX;
}

bool address_parse(const char *text, struct address *address)
{
    bool bracketed = *text == '[';
    const char *host = text + bracketed;
    size_t length = bracketed || is_ipv6(text) ? strcspn(host, "]") : strspn(host, NAME_CHARACTERS);
    if (length == 0 || length >= sizeof address->host)
        return false;
    memcpy(address->host, host, length);
    address->host[length] = '\0';
    if (bracketed && (host[length] != ']' || !is_ipv6(address->host)))
        return false;
    return parse_port(host + length + bracketed, &address->port);
}

bool address_is_name(const char *text)
{
    size_t length = strspn(text, NAME_CHARACTERS);
    return length > 0 && length < ADDRESS_HOST_BYTES && !text[length];
}

static struct in6_addr mapped(struct in_addr ipv4)
{
    struct in6_addr ip = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&ip.s6_addr[MAPPED_OFFSET], &ipv4, sizeof ipv4);
    return ip;
}

bool address_same_name(const char *a, const char *b)
{
    size_t length = strlen(a) < strlen(b) ? strlen(a) : strlen(b);
    return strncasecmp(a, b, length) == 0 &&
           (a[length] == b[length] || a[length] == '.' || b[length] == '.');
}

bool address_ip_from_text(const char *host, struct in6_addr *ip)
{
    struct in_addr ipv4;
    if (inet_pton(AF_INET, host, &ipv4) != 1)
        return inet_pton(AF_INET6, host, ip) == 1;
    *ip = mapped(ipv4);
    return true;
}

bool address_ip_from_socket(const struct sockaddr *socket_address, struct in6_addr *ip)
{
    if (socket_address->sa_family == AF_INET)
        *ip = mapped(((const struct sockaddr_in *)socket_address)->sin_addr);
    else if (socket_address->sa_family == AF_INET6)
        *ip = ((const struct sockaddr_in6 *)socket_address)->sin6_addr;
    else
        return false;
    return true;
}

bool address_ip_is_loopback(const struct in6_addr *ip)
{
    return IN6_IS_ADDR_LOOPBACK(ip) ||
           (IN6_IS_ADDR_V4MAPPED(ip) && ip->s6_addr[MAPPED_OFFSET] == IN_LOOPBACKNET);
}

const char *address_ip_format(const struct in6_addr *ip, char out[INET6_ADDRSTRLEN])
{
    if (IN6_IS_ADDR_V4MAPPED(ip))
        return inet_ntop(AF_INET, &ip->s6_addr[MAPPED_OFFSET], out, INET6_ADDRSTRLEN);
    return inet_ntop(AF_INET6, ip, out, INET6_ADDRSTRLEN);
}

const char *address_ip_format_with_port(const struct in6_addr *ip, int port,
                                        char out[ADDRESS_IP_PORT_BYTES])
{
    if (port == ADDRESS_NO_PORT)
        return address_ip_format(ip, out);
    char host[INET6_ADDRSTRLEN];
    (void)snprintf(out, ADDRESS_IP_PORT_BYTES, IN6_IS_ADDR_V4MAPPED(ip) ? "%s:%u" : "[%s]:%u",
                   address_ip_format(ip, host), (uint16_t)port);
    return out;
}
