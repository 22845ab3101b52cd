#include "monitor/partners.h"

#include <ifaddrs.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/address.h"

struct partners partners_plan(size_t hosts, size_t wanted, size_t rounds)
{
    size_t others = hosts ? hosts - 1 : 0;
    return (struct partners){hosts, wanted < others ? wanted : others, rounds};
}

size_t partners_pick(const struct partners *plan, size_t host, size_t round, size_t nth)
{
    size_t others = plan->hosts - 1;
    size_t slots = plan->each * plan->rounds;
    size_t distance = slots <= others ? (nth * plan->rounds + round) * others / slots
                                      : (nth * others / plan->each + round) % others;
    return (host + 1 + distance) % plan->hosts;
}

static size_t common_divisor(size_t a, size_t b)
{
    while (b) {
        size_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Looking ahead by up to half the ring gives every pair, so hosts look back only for spares. Steps
 * near the golden section keep the distances of successive turns far apart. */
size_t partners_pick_rotating(size_t hosts, size_t host, size_t turn, size_t nth)
{
    bool looks_back = nth >= hosts / 2;
    size_t distances = looks_back ? (hosts - 1) / 2 : hosts / 2;
    size_t step = distances * 618 / 1000 + 1;
    while (common_divisor(step, distances) != 1)
        step++;
    size_t distance = 1 + (turn + nth) % distances * step % distances;
    return (host + (looks_back ? hosts - distance : distance)) % hosts;
}

size_t partners_pick_mutual(size_t host, size_t nth)
{
    return host ^ (nth + 1);
}

static bool is_own_ip(const struct config *config, const struct ifaddrs *interfaces,
                      const struct in6_addr *ip)
{
    struct address listen;
    struct in6_addr own;
    if (address_parse(config->listen, &listen) && address_ip_from_text(listen.host, &own) &&
        !IN6_IS_ADDR_UNSPECIFIED(&own) && strcmp(listen.host, "0.0.0.0") != 0)
        return IN6_ARE_ADDR_EQUAL(&own, ip);
    for (; interfaces; interfaces = interfaces->ifa_next)
        if (interfaces->ifa_addr && address_ip_from_socket(interfaces->ifa_addr, &own) &&
            IN6_ARE_ADDR_EQUAL(&own, ip))
            return true;
    return false;
}

static bool is_own(const struct config *config, int own_port, const struct ifaddrs *interfaces,
                   const char *system_name, const char *text)
{
    struct address address;
    struct in6_addr ip;
    if (!address_parse(text, &address) ||
        (address.port != ADDRESS_NO_PORT && address.port != own_port))
        return false;
    return address_ip_from_text(address.host, &ip)
               ? is_own_ip(config, interfaces, &ip)
               : address_same_name(address.host, config->host_name) ||
                     address_same_name(address.host, system_name);
}

int partners_find_self(const struct members *members, const struct config *config, int own_port)
{
    /* Its address may still be listed for the node that had it before. */
    int found = members->addresses ? hostlist_find(&members->names, config->host_name) : -1;
    if (found >= 0)
        return found;
    char system_name[HOST_NAME_MAX + 1] = "";
    struct ifaddrs *interfaces = NULL;
    (void)gethostname(system_name, sizeof system_name - 1);
    if (getifaddrs(&interfaces) != 0)
        interfaces = NULL;
    for (size_t i = 0; found < 0 && i < members->names.count; i++)
        if (is_own(config, own_port, interfaces, system_name, members_address(members, i)))
            found = (int)i;
    if (interfaces)
        freeifaddrs(interfaces);
    return found;
}
