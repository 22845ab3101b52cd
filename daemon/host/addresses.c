#include "host/addresses.h"

#include <ifaddrs.h>
#include <net/ethernet.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <string.h>

#include "base/text.h"
#include "host/gateway.h"

/* When no interface tells the prefix: a /24 of IPv4, a /64 of IPv6. */
#define ASSUMED_IPV4_BITS 120
#define ASSUMED_IPV6_BITS 64

/* An IPoIB interface's hardware address ends with its port's GUID. */
#define IPOIB_ADDRESS_BYTES 20
#define GUID_BYTES 8

static const struct sockaddr_ll *link_of(const struct ifaddrs *entry)
{
    bool is_link = entry->ifa_addr && entry->ifa_addr->sa_family == AF_PACKET;
    return is_link ? (const struct sockaddr_ll *)entry->ifa_addr : NULL;
}

static int count_bits(const void *mask, size_t bytes)
{
    int bits = 0;
    for (size_t i = 0; i < bytes; i++)
        bits += __builtin_popcount(((const unsigned char *)mask)[i]);
    return bits;
}

/* False unless `entry` is an IP address of `netdev`, or of an alias such as "eth0:1". */
static bool ip_of(const struct ifaddrs *entry, const char *netdev, struct subnet *ip)
{
    size_t length = strcspn(entry->ifa_name, ":");
    if (!entry->ifa_addr || !entry->ifa_netmask || length != strlen(netdev) ||
        strncmp(entry->ifa_name, netdev, length) != 0)
        return false;
    if (entry->ifa_addr->sa_family == AF_INET) {
        const struct in_addr *mask = &((struct sockaddr_in *)entry->ifa_netmask)->sin_addr;
        *ip = subnet_make(AF_INET, &((struct sockaddr_in *)entry->ifa_addr)->sin_addr,
                          count_bits(mask, sizeof *mask));
        return true;
    }
    if (entry->ifa_addr->sa_family == AF_INET6) {
        const struct in6_addr *mask = &((struct sockaddr_in6 *)entry->ifa_netmask)->sin6_addr;
        *ip = subnet_make(AF_INET6, &((struct sockaddr_in6 *)entry->ifa_addr)->sin6_addr,
                          count_bits(mask, sizeof *mask));
        return true;
    }
    return false;
}

static const struct ifaddrs *find_interface(const struct ifaddrs *interfaces, unsigned ifindex)
{
    for (const struct ifaddrs *entry = interfaces; entry; entry = entry->ifa_next)
        if (link_of(entry) && (unsigned)link_of(entry)->sll_ifindex == ifindex)
            return entry;
    return NULL;
}

/* The default GID is made from the MAC address, whether or not the interface has it too. */
static bool is_default_gid(const union ibv_gid *gid, const struct sockaddr_ll *link)
{
    const unsigned char *mac = link->sll_addr;
    const uint8_t made[GUID_BYTES] = {mac[0] ^ 2, mac[1], mac[2], 0xff,
                                      0xfe,       mac[3], mac[4], mac[5]};
    return memcmp(&gid->global.interface_id, made, sizeof made) == 0;
}

/* False for a GID of another network namespace. The table has those too, each with the index of its
 * interface there, which may be that of any interface here. */
static bool resolve_roce(struct port_address *address, const struct ifaddrs *interfaces)
{
    address->ip = subnet_make(AF_INET6, address->gid.raw, ASSUMED_IPV6_BITS);
    if (subnet_is_ipv4(&address->ip))
        address->ip.bits = ASSUMED_IPV4_BITS;
    address->has_ip = !subnet_is_link_local(&address->ip);
    const struct ifaddrs *interface = find_interface(interfaces, address->ifindex);
    if (!interface)
        return address->ifindex == 0 || !interfaces;
    text_copy(address->netdev, sizeof address->netdev, interface->ifa_name);
    for (const struct ifaddrs *entry = interfaces; entry; entry = entry->ifa_next) {
        struct subnet ip;
        if (ip_of(entry, address->netdev, &ip) &&
            IN6_ARE_ADDR_EQUAL(&ip.address, &address->ip.address)) {
            address->ip = ip;
            address->has_ip = true;
            return true;
        }
    }
    const struct sockaddr_ll *link = link_of(interface);
    return link && !address->has_ip && is_default_gid(&address->gid, link);
}

static void resolve_roce_port(struct port *port, const struct ifaddrs *interfaces)
{
    size_t kept = 0;
    for (size_t i = 0; i < port->address_count; i++)
        if (resolve_roce(&port->addresses[i], interfaces))
            port->addresses[kept++] = port->addresses[i];
    if (kept == 0 && port->address_count > 0)
        port->excluded = EXCLUSION_OTHER_NAMESPACE;
    port->address_count = kept;
}

static bool belongs_to_port(const struct sockaddr_ll *link, const struct port *port)
{
    const struct port_address *first = &port->addresses[0];
    /* Its GID begins with the MAC address, which its VLANs share. Before Linux 6.6 it names no
     * interface. */
    if (port->fabric == FABRIC_IWARP)
        return (unsigned)link->sll_ifindex == first->ifindex ||
               (link->sll_hatype == ARPHRD_ETHER &&
                memcmp(link->sll_addr, first->gid.raw, ETH_ALEN) == 0);
    /* The C library allocates room for hardware addresses longer than sll_addr. */
    const char *hardware = (const char *)link + offsetof(struct sockaddr_ll, sll_addr);
    return link->sll_hatype == ARPHRD_INFINIBAND && link->sll_halen == IPOIB_ADDRESS_BYTES &&
           memcmp(hardware + IPOIB_ADDRESS_BYTES - GUID_BYTES, &first->gid.global.interface_id,
                  GUID_BYTES) == 0;
}

static bool add_interface(struct port *port, const struct ifaddrs *interface,
                          const struct ifaddrs *interfaces)
{
    struct port_address address = port->addresses[0];
    address.ifindex = (unsigned)link_of(interface)->sll_ifindex;
    address.has_ip = false;
    text_copy(address.netdev, sizeof address.netdev, interface->ifa_name);
    if (!port->addresses[0].netdev[0])
        port->addresses[0] = address;
    address.has_ip = true;
    for (const struct ifaddrs *entry = interfaces; entry; entry = entry->ifa_next) {
        if (!ip_of(entry, address.netdev, &address.ip))
            continue;
        if (!port->addresses[0].has_ip)
            port->addresses[0] = address;
        else if (!port_add_address(port, &address))
            return false;
    }
    return true;
}

static bool resolve_port(struct port *port, const struct ifaddrs *interfaces)
{
    if (port->fabric == FABRIC_ROCE) {
        resolve_roce_port(port, interfaces);
        return true;
    }
    if (port->address_count == 0 || port->fabric == FABRIC_EFA)
        return true;
    for (const struct ifaddrs *entry = interfaces; entry; entry = entry->ifa_next) {
        const struct sockaddr_ll *link = link_of(entry);
        if (link && belongs_to_port(link, port) && !add_interface(port, entry, interfaces))
            return false;
    }
    return true;
}

/* Routes. */

static bool is_news(const struct port *port, const struct kernel_route *route)
{
    const struct subnet *destination = &route->destination;
    bool leaves_by_port = false;
    for (size_t i = 0; i < port->address_count; i++) {
        const struct port_address *address = &port->addresses[i];
        leaves_by_port |= address->ifindex == route->ifindex;
        if (address->has_ip && address->ip.bits <= destination->bits &&
            subnet_holds(&address->ip, destination))
            return false;
    }
    return leaves_by_port && !subnet_is_link_local(destination);
}

static void add_route(struct port *port, const struct kernel_route *route)
{
    const struct subnet *destination = &route->destination;
    if (route->via_gateway)
        *(subnet_is_ipv4(destination) ? &port->ipv4_gateway : &port->ipv6_gateway) = true;
    for (size_t i = 0; i < port->route_count; i++)
        if (port->routes[i].bits <= destination->bits &&
            subnet_holds(&port->routes[i], destination))
            return;
    /* The last two places are kept for the default route of each family. */
    if (port->route_count < PORT_MAX_ROUTES - 2)
        port->routes[port->route_count++] = *destination;
    else if (port->route_count < PORT_MAX_ROUTES)
        port->routes[port->route_count++] =
            subnet_make(subnet_is_ipv4(destination) ? AF_INET : AF_INET6, &in6addr_any, 0);
}

static void visit_route(const struct kernel_route *route, void *arg)
{
    struct inventory *inventory = arg;
    FOR_EACH_PORT (device, port, inventory) {
        if (is_news(port, route))
            add_route(port, route);
        gateway_consider(port, route);
    }
}

bool addresses_resolve(struct inventory *inventory)
{
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) != 0)
        interfaces = NULL;
    bool ok = true;
    bool any_netdev = false;
    FOR_EACH_PORT (device, port, inventory) {
        ok &= resolve_port(port, interfaces);
        any_netdev |= port_interface(port)[0] != '\0';
    }
    if (interfaces)
        freeifaddrs(interfaces);
    bool whole = any_netdev && routes_visit(visit_route, inventory);
    FOR_EACH_PORT (device, port, inventory)
        port->routes_known = whole && port_interface(port)[0];
    return ok;
}
