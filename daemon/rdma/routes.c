#include "rdma/routes.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* The most that the kernel puts in one datagram of a dump. */
#define REPLY_BYTES 32768

struct visitor {
    void (*visit)(const struct route *route, void *arg);
    void *arg;
};

static const struct rtattr *find_attribute(const struct rtattr *attribute, int length, int type)
{
    for (; RTA_OK(attribute, length); attribute = RTA_NEXT(attribute, length))
        if (attribute->rta_type == type)
            return attribute;
    return NULL;
}

static bool has_gateway(const struct rtattr *attributes, int length)
{
    return find_attribute(attributes, length, RTA_GATEWAY) ||
           find_attribute(attributes, length, RTA_VIA);
}

static void visit_next_hops(const struct rtattr *multipath, struct route *route,
                            const struct visitor *visitor)
{
    const struct rtnexthop *hop = RTA_DATA(multipath);
    int left = (int)RTA_PAYLOAD(multipath);
    while (left >= (int)sizeof *hop && RTNH_OK(hop, left)) {
        route->ifindex = (unsigned)hop->rtnh_ifindex;
        route->via_gateway = has_gateway(RTNH_DATA(hop), hop->rtnh_len - (int)sizeof *hop);
        visitor->visit(route, visitor->arg);
        left -= RTNH_ALIGN(hop->rtnh_len);
        hop = RTNH_NEXT(hop);
    }
}

static void visit_message(const struct nlmsghdr *header, const struct visitor *visitor)
{
    const struct rtmsg *message = NLMSG_DATA(header);
    if (message->rtm_type != RTN_UNICAST || (message->rtm_flags & RTM_F_CLONED) ||
        (message->rtm_family != AF_INET && message->rtm_family != AF_INET6))
        return;
    const struct rtattr *attributes = RTM_RTA(message);
    int length = (int)RTM_PAYLOAD(header);
    const struct rtattr *destination = find_attribute(attributes, length, RTA_DST);
    const struct rtattr *interface = find_attribute(attributes, length, RTA_OIF);
    const struct rtattr *multipath = find_attribute(attributes, length, RTA_MULTIPATH);
    const void *address = destination ? RTA_DATA(destination) : (const void *)&in6addr_any;
    struct route route = {
        .destination = subnet_make(message->rtm_family, address, message->rtm_dst_len),
    };
    if (multipath) {
        visit_next_hops(multipath, &route, visitor);
    } else if (interface) {
        route.ifindex = *(const unsigned *)RTA_DATA(interface);
        route.via_gateway = has_gateway(attributes, length);
        visitor->visit(&route, visitor->arg);
    }
}

static bool read_dump(int fd, struct nlmsghdr *buffer, const struct visitor *visitor)
{
    for (;;) {
        ssize_t length = recv(fd, buffer, REPLY_BYTES, 0);
        if (length < 0 && errno == EINTR)
            continue;
        if (length <= 0)
            return false;
        for (struct nlmsghdr *header = buffer; NLMSG_OK(header, length);
             header = NLMSG_NEXT(header, length)) {
            if (header->nlmsg_type != RTM_NEWROUTE)
                return header->nlmsg_type == NLMSG_DONE;
            visit_message(header, visitor);
        }
    }
}

bool routes_visit(void (*visit)(const struct route *route, void *arg), void *arg)
{
    struct {
        struct nlmsghdr header;
        struct rtmsg message;
    } request = {
        .header = {.nlmsg_len = sizeof request,
                   .nlmsg_type = RTM_GETROUTE,
                   .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
    };
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0)
        return false;
    struct nlmsghdr *buffer = malloc(REPLY_BYTES);
    bool whole = buffer && send(fd, &request, sizeof request, 0) == sizeof request &&
                 read_dump(fd, buffer, &(struct visitor){visit, arg});
    free(buffer);
    close(fd);
    return whole;
}
