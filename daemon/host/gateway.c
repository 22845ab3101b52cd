#include "host/gateway.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"

#define DISCARD_PORT 9

/* Higher for the kind of address that tests prefer; 0 for one that no router forwards. */
static int rank(const struct port_address *address, const struct in6_addr *gateway)
{
    if (!address->has_ip || subnet_is_link_local(&address->ip) ||
        address->gid_type == IBV_GID_TYPE_ROCE_V1)
        return 0;
    return 1 + 2 * subnet_is_ipv4(&address->ip) +
           subnet_holds(&address->ip, &(struct subnet){*gateway, 128});
}

/* Of equals it takes the lowest, so that the order of routes and addresses does not matter. */
static bool is_better(const struct port *port, const struct port_address *address,
                      const struct in6_addr *gateway)
{
    if (IN6_IS_ADDR_UNSPECIFIED(&port->gateway))
        return rank(address, gateway) > 0;
    const struct port_address *best = &port->addresses[port->routed_address];
    int lead = rank(address, gateway) - rank(best, &port->gateway);
    if (!lead)
        lead = memcmp(&port->gateway, gateway, sizeof *gateway);
    if (!lead)
        lead = memcmp(&best->ip.address, &address->ip.address, sizeof *gateway);
    return lead > 0;
}

void gateway_consider(struct port *port, const struct kernel_route *route)
{
    if (!fabric_is_ethernet(port->fabric) || IN6_IS_ADDR_UNSPECIFIED(&route->gateway))
        return;
    for (size_t i = 0; i < port->address_count; i++) {
        const struct port_address *address = &port->addresses[i];
        if (address->ifindex == route->ifindex &&
            subnet_is_ipv4(&address->ip) == subnet_is_ipv4(&route->destination) &&
            is_better(port, address, &route->gateway)) {
            port->gateway = route->gateway;
            port->routed_address = i;
        }
    }
}

bool gateway_describe(struct port *port)
{
    if (IN6_IS_ADDR_UNSPECIFIED(&port->gateway))
        return true;
    const struct port_address *address = &port->addresses[port->routed_address];
    struct neighbour *neighbour = &port->neighbour;
    struct subnet gateway = {port->gateway, 128};
    if (address->gid_type == IBV_GID_TYPE_ROCE_V2) {
        port->routed_gid = address->gid;
        port->routed_gid_index = address->gid_index;
    }
    text_copy(port->netdev, sizeof port->netdev, address->netdev);
    subnet_format_address(&gateway, neighbour->gateway);
    /* A gateway outside the port's subnet, such as fe80::1, means something only on its cable. */
    neighbour->point_to_point =
        subnet_is_point_to_point(&address->ip) || !subnet_holds(&address->ip, &gateway);
    if (!neighbour->point_to_point)
        return true;
    struct ether_addr mac;
    if (!routes_find_mac(address->ifindex, &port->gateway, &mac))
        return false;
    for (size_t i = 0; i < ETH_ALEN; i++)
        text_append(neighbour->gateway_mac, sizeof neighbour->gateway_mac, i ? ":%02x" : "%02x",
                    mac.ether_addr_octet[i]);
    return true;
}

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

static union socket_address socket_address(const struct in6_addr *ip, int port, unsigned ifindex)
{
    if (IN6_IS_ADDR_V4MAPPED(ip))
        return (union socket_address){.ipv4 = {AF_INET, htons(port), {ip->s6_addr32[3]}, {0}}};
    return (union socket_address){.ipv6 = {AF_INET6, htons(port), 0, *ip, ifindex}};
}

/* Asking for it over netlink takes privilege, so this sends the gateway an empty datagram. */
void gateway_solicit(const struct port *port)
{
    const struct port_address *address = &port->addresses[port->routed_address];
    union socket_address from = socket_address(&address->ip.address, 0, address->ifindex);
    union socket_address to = socket_address(&port->gateway, DISCARD_PORT, address->ifindex);
    int fd = socket(to.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    /* A VRF needs this. Before Linux 5.7 only root may ask for it. */
    setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, address->netdev, IF_NAMESIZE);
    if (from.any.sa_family == to.any.sa_family && bind(fd, &from.any, sizeof from) == 0)
        sendto(fd, "", 0, MSG_DONTROUTE | MSG_DONTWAIT, &to.any, sizeof to);
    close(fd);
}
