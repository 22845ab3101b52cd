#include "rdma/routes.h"

#include <linux/rtnetlink.h>
#include <string.h>

#include "rdma/netlink.h"

#define IPV4_OFFSET 12 /* in an address that is mapped into IPv6 */

static const struct nlattr *of_route(const struct nlmsghdr *message, int type)
{
    return netlink_find_in_message(message, sizeof(struct rtmsg), type);
}

/* The tables. */

struct visitor {
    void (*visit)(const struct kernel_route *route, void *arg);
    void *arg;
};

/* Zero unless the bytes are an IPv4 or an IPv6 address. */
static struct in6_addr address_of(const void *bytes, size_t length)
{
    if (length != sizeof(struct in_addr) && length != sizeof(struct in6_addr))
        return in6addr_any;
    return subnet_make(length == sizeof(struct in_addr) ? AF_INET : AF_INET6, bytes, 0).address;
}

/* `via` is a gateway of another family than the route's. */
static void take_gateway(const struct nlattr *gateway, const struct nlattr *via,
                         struct kernel_route *route)
{
    const struct nlattr *found = gateway ? gateway : via;
    size_t offset = gateway ? 0 : offsetof(struct rtvia, rtvia_addr);
    route->via_gateway = found != NULL;
    route->gateway = found ? address_of((const char *)mnl_attr_get_payload(found) + offset,
                                        mnl_attr_get_payload_len(found) - offset)
                           : in6addr_any;
}

static void visit_next_hops(const struct nlattr *multipath, struct kernel_route *route,
                            const struct visitor *visitor)
{
    const struct rtnexthop *hop = mnl_attr_get_payload(multipath);
    int left = mnl_attr_get_payload_len(multipath);
    while (left >= (int)sizeof *hop && RTNH_OK(hop, left)) {
        size_t length = hop->rtnh_len - sizeof *hop;
        route->ifindex = (unsigned)hop->rtnh_ifindex;
        take_gateway(netlink_find(RTNH_DATA(hop), length, RTA_GATEWAY),
                     netlink_find(RTNH_DATA(hop), length, RTA_VIA), route);
        visitor->visit(route, visitor->arg);
        left -= RTNH_ALIGN(hop->rtnh_len);
        hop = RTNH_NEXT(hop);
    }
}

static int visit_message(const struct nlmsghdr *message, void *arg)
{
    const struct visitor *visitor = arg;
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    if (header->rtm_type != RTN_UNICAST || (header->rtm_flags & RTM_F_CLONED) ||
        (header->rtm_family != AF_INET && header->rtm_family != AF_INET6))
        return MNL_CB_OK;
    const struct nlattr *destination = of_route(message, RTA_DST);
    const struct nlattr *multipath = of_route(message, RTA_MULTIPATH);
    const void *address = destination ? mnl_attr_get_payload(destination) : &in6addr_any;
    struct kernel_route route = {
        .destination = subnet_make(header->rtm_family, address, header->rtm_dst_len),
        .ifindex = netlink_number(of_route(message, RTA_OIF)),
    };
    take_gateway(of_route(message, RTA_GATEWAY), of_route(message, RTA_VIA), &route);
    if (multipath)
        visit_next_hops(multipath, &route, visitor);
    else if (route.ifindex)
        visitor->visit(&route, visitor->arg);
    return MNL_CB_OK;
}

bool routes_visit(void (*visit)(const struct kernel_route *route, void *arg), void *arg)
{
    struct nlmsghdr *request = NETLINK_REQUEST(RTM_GETROUTE, NLM_F_DUMP, sizeof(struct rtmsg));
    return netlink_ask_once(NETLINK_ROUTE, request, visit_message, &(struct visitor){visit, arg});
}

/* Neighbours. */

struct mac_search {
    unsigned ifindex;
    const struct in6_addr *address;
    struct ether_addr *mac;
    bool found;
};

static int take_neighbour(const struct nlmsghdr *message, void *arg)
{
    struct mac_search *search = arg;
    const struct ndmsg *header = mnl_nlmsg_get_payload(message);
    const struct nlattr *ip = netlink_find_in_message(message, sizeof *header, NDA_DST);
    const struct nlattr *mac = netlink_find_in_message(message, sizeof *header, NDA_LLADDR);
    if ((unsigned)header->ndm_ifindex != search->ifindex || !ip || !mac ||
        mnl_attr_get_payload_len(mac) != sizeof *search->mac)
        return MNL_CB_OK;
    struct in6_addr address = address_of(mnl_attr_get_payload(ip), mnl_attr_get_payload_len(ip));
    if (IN6_ARE_ADDR_EQUAL(&address, search->address)) {
        memcpy(search->mac, mnl_attr_get_payload(mac), sizeof *search->mac);
        search->found = true;
    }
    return MNL_CB_OK;
}

/* Only Linux 5.0 and later can be asked for one entry. */
bool routes_find_mac(unsigned ifindex, const struct in6_addr *address, struct ether_addr *mac)
{
    struct mac_search search = {ifindex, address, mac, false};
    struct nlmsghdr *request = NETLINK_REQUEST(RTM_GETNEIGH, NLM_F_DUMP, sizeof(struct ndmsg));
    struct ndmsg *header = mnl_nlmsg_get_payload(request);
    header->ndm_family = IN6_IS_ADDR_V4MAPPED(address) ? AF_INET : AF_INET6;
    mnl_attr_put_u32(request, NDA_IFINDEX, ifindex);
    netlink_ask_once(NETLINK_ROUTE, request, take_neighbour, &search);
    return search.found;
}

/* Interfaces. */

struct interface {
    unsigned index;
    int mtu;
    unsigned vrf_index; /* 0 when it is in none */
};

static int take_interface(const struct nlmsghdr *message, void *arg)
{
    const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
    const struct nlattr *master = netlink_find_in_message(message, sizeof *header, IFLA_MASTER);
    const struct nlattr *master_kind = netlink_find_nested(
        netlink_find_in_message(message, sizeof *header, IFLA_LINKINFO), IFLA_INFO_SLAVE_KIND);
    bool in_vrf = master_kind && strcmp(mnl_attr_get_str(master_kind), "vrf") == 0;
    *(struct interface *)arg = (struct interface){
        .index = (unsigned)header->ifi_index,
        .mtu = (int)netlink_number(netlink_find_in_message(message, sizeof *header, IFLA_MTU)),
        .vrf_index = in_vrf ? netlink_number(master) : 0,
    };
    return MNL_CB_OK;
}

static bool ask_interface(const char *name, struct interface *interface)
{
    struct nlmsghdr *request = NETLINK_REQUEST(RTM_GETLINK, 0, sizeof(struct ifinfomsg));
    mnl_attr_put_u32(request, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
    return mnl_attr_put_strz_check(request, NETLINK_REQUEST_BYTES, IFLA_IFNAME, name) &&
           netlink_ask_once(NETLINK_ROUTE, request, take_interface, interface);
}

bool routes_find_vrf(const char *netdev, char vrf[IF_NAMESIZE])
{
    struct interface interface = {0};
    ask_interface(netdev, &interface);
    return interface.vrf_index && if_indextoname(interface.vrf_index, vrf);
}

/* One route. */

struct answer {
    int type;
    unsigned ifindex;
    int mtu; /* 0 unless the route has its own */
};

static int take_answer(const struct nlmsghdr *message, void *arg)
{
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    *(struct answer *)arg = (struct answer){
        .type = header->rtm_type,
        .ifindex = netlink_number(of_route(message, RTA_OIF)),
        .mtu = (int)netlink_number(netlink_find_nested(of_route(message, RTA_METRICS), RTAX_MTU)),
    };
    return MNL_CB_OK;
}

static bool ask_route(struct mnl_socket *socket, const struct subnet *from, unsigned ifindex,
                      const struct in6_addr *to, unsigned flags, struct answer *answer)
{
    size_t offset = subnet_is_ipv4(from) ? IPV4_OFFSET : 0;
    size_t bytes = sizeof *to - offset;
    struct nlmsghdr *request = NETLINK_REQUEST(RTM_GETROUTE, 0, sizeof(struct rtmsg));
    struct rtmsg *header = mnl_nlmsg_get_payload(request);
    header->rtm_family = offset ? AF_INET : AF_INET6;
    header->rtm_src_len = header->rtm_dst_len = (unsigned char)(8 * bytes);
    header->rtm_flags = flags;
    mnl_attr_put(request, RTA_SRC, bytes, from->address.s6_addr + offset);
    mnl_attr_put(request, RTA_DST, bytes, to->s6_addr + offset);
    mnl_attr_put_u32(request, RTA_OIF, ifindex);
    return netlink_ask(socket, request, take_answer, answer);
}

/* If no route matches, an ordinary IPv4 query assumes that the address is on the interface's
 * link. */
static void fill_route(struct mnl_socket *socket, const struct subnet *from,
                       const struct interface *interface, struct peer_route *route)
{
    struct answer answer = {0};
    route->routed =
        ask_route(socket, from, interface->index, &route->to, RTM_F_FIB_MATCH, &answer) &&
        ask_route(socket, from, interface->index, &route->to, 0, &answer) &&
        (answer.type == RTN_LOCAL ||
         (answer.type == RTN_UNICAST && answer.ifindex == interface->index));
    bool narrower = route->routed && answer.mtu > 0 && answer.mtu < interface->mtu;
    route->mtu = narrower ? answer.mtu : interface->mtu;
}

bool routes_ask(const struct subnet *from, const char *netdev, struct peer_route *routes,
                size_t count)
{
    struct interface interface = {0};
    struct mnl_socket *socket =
        ask_interface(netdev, &interface) ? netlink_open(NETLINK_ROUTE) : NULL;
    if (!socket)
        return false;
    for (size_t i = 0; i < count; i++)
        fill_route(socket, from, &interface, &routes[i]);
    mnl_socket_close(socket);
    return true;
}
