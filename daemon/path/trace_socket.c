#include "path/trace_socket.h"

#include <errno.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <linux/errqueue.h>

#include "base/address.h"

/* From linux/in6.h, which clashes with the C library's headers. */
#define OPTION_FLOWINFO_SEND 33
#define OPTION_AUTOFLOWLABEL 70

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static union socket_address address_of(const union ibv_gid *gid, uint16_t port)
{
    union socket_address address = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    memcpy(&address.v6.sin6_addr, gid, sizeof *gid);
    if (IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr)) {
        address.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&address.v4.sin_addr, gid->raw + 12, sizeof address.v4.sin_addr);
    }
    return address;
}

static socklen_t length_of(const union socket_address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static bool set_options(int fd, int family, const struct trace_datagram *datagram)
{
    const struct trace_flow *flow = datagram->flow;
    socklen_t name_bytes = (socklen_t)strnlen(flow->netdev, sizeof flow->netdev);
    /* The interface also selects its VRF. Before Linux 5.7 that takes a privilege, and the source
     * address alone must choose the route. */
    if (name_bytes && setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, flow->netdev, name_bytes) &&
        errno != EPERM)
        return false;
    if (family == AF_INET)
        return set_option(fd, IPPROTO_IP, IP_RECVERR, 1) &&
               set_option(fd, IPPROTO_IP, IP_TOS, flow->traffic_class) &&
               set_option(fd, IPPROTO_IP, IP_TTL, datagram->ttl);
    return set_option(fd, IPPROTO_IPV6, IPV6_RECVERR, 1) &&
           set_option(fd, IPPROTO_IPV6, IPV6_TCLASS, flow->traffic_class) &&
           set_option(fd, IPPROTO_IPV6, IPV6_UNICAST_HOPS, datagram->ttl) &&
           set_option(fd, IPPROTO_IPV6, OPTION_AUTOFLOWLABEL, 0) &&
           set_option(fd, IPPROTO_IPV6, OPTION_FLOWINFO_SEND, 1);
}

static bool send_to(int fd, const union socket_address *to, uint64_t token)
{
    return sendto(fd, &token, sizeof token, 0, &to->any, length_of(to)) == sizeof token;
}

/* Before Linux 5.3 a socket must lease a flow label. Few switches hash it, so it is then left out.
 */
static bool send_labelled(int fd, const struct trace_datagram *datagram)
{
    union socket_address plain = address_of(&datagram->flow->to, datagram->port);
    if (plain.any.sa_family == AF_INET6 && datagram->flow->flow_label) {
        union socket_address labelled = plain;
        labelled.v6.sin6_flowinfo = htonl(datagram->flow->flow_label);
        if (send_to(fd, &labelled, datagram->token))
            return true;
    }
    return send_to(fd, &plain, datagram->token);
}

/* It is not connected: the kernel would give a connected socket's packets a random hash, which
 * bonds and virtual routers use in place of the ports. */
int trace_socket_send(const struct trace_datagram *datagram)
{
    union socket_address from = address_of(&datagram->flow->from, datagram->source_port);
    int fd = socket(from.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (set_options(fd, from.any.sa_family, datagram) &&
        bind(fd, &from.any, length_of(&from)) == 0 && send_labelled(fd, datagram))
        return fd;
    close(fd);
    return -1;
}

/* What IP_RECVERR and IPV6_RECVERR carry. */
struct icmp_report {
    struct sock_extended_err error;
    union socket_address sender;
};

static enum trace_answer classify(const struct icmp_report *report, const union ibv_gid *peer,
                                  struct in6_addr *sender)
{
    const struct sock_extended_err *error = &report->error;
    bool v4 = error->ee_origin == SO_EE_ORIGIN_ICMP;
    if ((!v4 && error->ee_origin != SO_EE_ORIGIN_ICMP6) ||
        !address_ip_from_socket(&report->sender.any, sender))
        return TRACE_ANSWER_NONE;
    if (error->ee_type == (v4 ? ICMP_TIME_EXCEEDED : ICMP6_TIME_EXCEEDED))
        return TRACE_ANSWER_EXPIRED;
    /* Its firewall may refuse with any code. A router's refusal says nothing of the distance. */
    return memcmp(sender, peer, sizeof *sender) == 0 ? TRACE_ANSWER_ARRIVED : TRACE_ANSWER_NONE;
}

enum trace_answer trace_socket_read(int fd, const struct trace_datagram *datagram,
                                    struct in6_addr *sender)
{
    union socket_address to = {0};
    uint64_t token = datagram->token; /* so it stays where a router quotes only the headers */
    struct iovec quoted = {&token, sizeof token};
    _Alignas(struct cmsghdr) char control[256];
    struct msghdr message = {.msg_name = &to,
                             .msg_namelen = sizeof to,
                             .msg_iov = &quoted,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct in6_addr ip;
    if (recvmsg(fd, &message, MSG_ERRQUEUE | MSG_DONTWAIT) < 0 || token != datagram->token ||
        !address_ip_from_socket(&to.any, &ip) || memcmp(&ip, &datagram->flow->to, sizeof ip) != 0)
        return TRACE_ANSWER_NONE;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        if (part->cmsg_type != (part->cmsg_level == IPPROTO_IP ? IP_RECVERR : IPV6_RECVERR))
            continue;
        struct icmp_report report = {0};
        size_t bytes = part->cmsg_len - CMSG_LEN(0);
        memcpy(&report, CMSG_DATA(part), bytes < sizeof report ? bytes : sizeof report);
        return classify(&report, &datagram->flow->to, sender);
    }
    return TRACE_ANSWER_NONE;
}
