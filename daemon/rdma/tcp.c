#include "rdma/tcp.h"

#include <endian.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "rdma/routes.h"

#define PATIENCE_NS (8 * NS_PER_S)

/* Keeps unsent data short, so that a test on a slow link ends soon after it is told to. */
#define UNSENT_BYTES (256 * 1024)

static int close_failed(int fd, const char *call, struct fault *fault)
{
    fault_call(fault, call, errno);
    if (fd >= 0)
        close(fd);
    return -1;
}

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* Accepted sockets inherit these options from the listener. */
static int open_bound(const struct open_port *nic, struct fault *fault)
{
    struct sockaddr_storage address;
    if (!open_port_address(nic, &nic->local, 0, &address, fault))
        return -1;
    int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return close_failed(fd, "socket", fault);
    bool v4 = address.ss_family == AF_INET;
    if (!set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) ||
        !set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_BYTES) ||
        !set_option(fd, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_TOS : IPV6_TCLASS,
                    nic->traffic_class))
        return close_failed(fd, "setsockopt", fault);
    char vrf[IF_NAMESIZE];
    if (nic->local.netdev[0] && routes_find_vrf(nic->local.netdev, vrf) &&
        setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, vrf, (socklen_t)strlen(vrf))) {
        if (errno == EPERM) {
            fault_set(fault, FAULT_UNSUPPORTED, "this daemon may not bind a socket to the VRF %s",
                      vrf);
            fault_hint(fault, "Before Linux 5.7 that needs CAP_NET_RAW: add it to the unit's "
                              "AmbientCapabilities and CapabilityBoundingSet.");
        }
        return close_failed(fd, "setsockopt", fault);
    }
    if (bind(fd, (struct sockaddr *)&address, sizeof address))
        return close_failed(fd, "bind", fault);
    return fd;
}

int tcp_listen(const struct open_port *nic, int *port, struct fault *fault)
{
    struct sockaddr_in6 bound = {0}; /* the port is at the same place in both families */
    socklen_t length = sizeof bound;
    int fd = open_bound(nic, fault);
    if (fd < 0)
        return -1;
    if (listen(fd, TCP_MAX_CONNECTIONS) || getsockname(fd, (struct sockaddr *)&bound, &length))
        return close_failed(fd, "listen", fault);
    *port = ntohs(bound.sin6_port);
    return fd;
}

static int fail_unconnected(const struct open_port *nic, int error, struct fault *fault)
{
    char buffer[128];
    if (fault->code == FAULT_NONE) {
        fault_set(fault, FAULT_NO_COMMON_NETWORK, "no TCP connection between %s and %s: %s",
                  nic->local.ip, nic->remote.ip, strerror_r(error, buffer, sizeof buffer));
        fault_hint(fault, "The baseline uses an ephemeral TCP port on the RDMA port's address: "
                          "check routes and firewalls there.");
    }
    return -1;
}

int tcp_dial(const struct open_port *nic, int port, uint64_t secret,
             const struct interrupt *interrupt, struct fault *fault)
{
    struct sockaddr_storage address;
    uint64_t greeting = htobe64(secret);
    int fd =
        open_port_address(nic, &nic->remote, port, &address, fault) ? open_bound(nic, fault) : -1;
    if (fd < 0)
        return -1;
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0 || errno == EINPROGRESS) {
        if (interrupt_wait(interrupt, fd, POLLOUT, clock_now_ns() + PATIENCE_NS, fault) !=
            WAIT_READY)
            errno = ETIMEDOUT;
        else if (send(fd, &greeting, sizeof greeting, MSG_NOSIGNAL) == sizeof greeting)
            return fd;
    }
    int error = errno;
    close(fd);
    return fail_unconnected(nic, error, fault);
}

int tcp_accept(const struct open_port *nic, int listener, uint64_t secret,
               const struct interrupt *interrupt, struct fault *fault)
{
    int64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    while (interrupt_wait(interrupt, listener, POLLIN, deadline_ns, fault) == WAIT_READY) {
        uint64_t greeting;
        int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
            return close_failed(fd, "accept", fault);
        if (fd < 0)
            continue;
        if (interrupt_wait(interrupt, fd, POLLIN, deadline_ns, fault) == WAIT_READY &&
            recv(fd, &greeting, sizeof greeting, 0) == sizeof greeting &&
            be64toh(greeting) == secret)
            return fd;
        close(fd);
    }
    return fail_unconnected(nic, ETIMEDOUT, fault);
}
