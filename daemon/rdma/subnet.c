#include "rdma/subnet.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define ADDRESS_BITS 128
#define MAPPED_BITS 96
#define MAPPED_BYTES (MAPPED_BITS / 8)

struct subnet subnet_make(int family, const void *address, int prefix)
{
    struct subnet subnet = {.bits = prefix};
    if (family == AF_INET6) {
        memcpy(&subnet.address, address, sizeof subnet.address);
        return subnet;
    }
    memset(&subnet.address.s6_addr[MAPPED_BYTES - 2], 0xff, 2);
    memcpy(&subnet.address.s6_addr[MAPPED_BYTES], address, sizeof(struct in_addr));
    subnet.bits += MAPPED_BITS;
    return subnet;
}

bool subnet_parse(const char *text, struct subnet *subnet)
{
    char host[INET6_ADDRSTRLEN];
    size_t length = strcspn(text, "/");
    if (length >= sizeof host)
        return false;
    memcpy(host, text, length);
    host[length] = '\0';

    int family = strchr(host, ':') ? AF_INET6 : AF_INET;
    struct in6_addr address;
    if (inet_pton(family, host, &address) != 1)
        return false;

    long most = family == AF_INET6 ? ADDRESS_BITS : ADDRESS_BITS - MAPPED_BITS;
    long prefix = most;
    if (text[length] == '/') {
        const char *digits = text + length + 1;
        if (!digits[0] || digits[strspn(digits, "0123456789")])
            return false;
        prefix = strtol(digits, NULL, 10);
    }
    if (prefix > most)
        return false;
    *subnet = subnet_make(family, &address, (int)prefix);
    return !subnet_is_ipv4(subnet) || subnet->bits >= MAPPED_BITS;
}

void subnet_format_address(const struct subnet *subnet, char out[INET6_ADDRSTRLEN])
{
    if (subnet_is_ipv4(subnet))
        inet_ntop(AF_INET, &subnet->address.s6_addr[MAPPED_BYTES], out, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, &subnet->address, out, INET6_ADDRSTRLEN);
}

void subnet_format(const struct subnet *subnet, char out[SUBNET_TEXT_BYTES])
{
    subnet_format_address(subnet, out);
    text_append(out, SUBNET_TEXT_BYTES, "/%d",
                subnet->bits - (subnet_is_ipv4(subnet) ? MAPPED_BITS : 0));
}

struct subnet subnet_network(const struct subnet *subnet)
{
    struct subnet network = {.bits = subnet->bits};
    int whole = subnet->bits / 8;
    memcpy(&network.address, &subnet->address, (size_t)whole);
    if (subnet->bits % 8)
        network.address.s6_addr[whole] =
            subnet->address.s6_addr[whole] & 0xff00 >> subnet->bits % 8;
    return network;
}

bool subnet_holds(const struct subnet *subnet, const struct subnet *other)
{
    struct subnet ours = subnet_network(subnet);
    struct subnet theirs = subnet_network(&(struct subnet){other->address, subnet->bits});
    return subnet_is_ipv4(subnet) == subnet_is_ipv4(other) &&
           IN6_ARE_ADDR_EQUAL(&ours.address, &theirs.address);
}

bool subnet_overlaps(const struct subnet *a, const struct subnet *b)
{
    return subnet_holds(a, b) || subnet_holds(b, a);
}

bool subnet_is_ipv4(const struct subnet *subnet)
{
    return IN6_IS_ADDR_V4MAPPED(&subnet->address);
}

bool subnet_is_link_local(const struct subnet *subnet)
{
    return IN6_IS_ADDR_LINKLOCAL(&subnet->address);
}

bool subnet_is_point_to_point(const struct subnet *subnet)
{
    return subnet->bits >= ADDRESS_BITS - 2;
}
