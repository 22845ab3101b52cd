/* UDP sockets on the simulated interfaces, for traces. Each is good for one datagram, which is
 * never really sent. The kernel keeps the socket's options. When an answer is due, the descriptor
 * becomes a broken pipe, for which poll reports POLLERR as it does for a queued error. */
#include "nic.h"

#include <fcntl.h>
#include <linux/errqueue.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/ip_icmp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FABRIC_NETWORK 0xc6120000 /* 198.18.0.0/15 */
#define FABRIC_MASK 0xfffe0000

enum {
    FIRST_FREE_PORT = 32768,
    FREE_PORTS = 16384,
    QUOTED_BYTES = 64,
};

struct udp_socket {
    LIST_ENTRY(udp_socket) entry;
    int fd;
    ino_t inode; /* tells that the descriptor has been closed */
    struct port *port;
    uint16_t source_port;
    struct icmp_answer answer;
    struct sockaddr_in to;
    uint8_t quoted[QUOTED_BYTES];
    size_t quoted_bytes;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, udp_socket) sockets;

/* The C library declares these with unions. */
EXPORT int simnic_bind(int fd, const struct sockaddr *address, socklen_t length) __asm__("bind");
EXPORT int simnic_connect(int fd, const struct sockaddr *to, socklen_t length) __asm__("connect");
EXPORT ssize_t simnic_sendto(int fd, const void *data, size_t bytes, int flags,
                             const struct sockaddr *to, socklen_t length) __asm__("sendto");

static int fail(int error)
{
    errno = error;
    return -1;
}

static int option_of(int fd, int level, int name)
{
    int value = 0;
    getsockopt(fd, level, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

/* Another thread may have closed it, which ThreadSanitizer would report of fstat(). */
static ino_t inode_of(int fd)
{
    struct stat status;
    return syscall(SYS_fstat, fd, &status) == 0 ? status.st_ino : 0;
}

/* NULL unless it is an address of the fabric, and this host has interfaces there. */
static const struct sockaddr_in *in_fabric(const void *address, socklen_t length)
{
    const struct sockaddr_in *ip = address;
    struct port *ports;
    bool inside = ip && length >= sizeof(*ip) && ip->sin_family == AF_INET &&
                  (ntohl(ip->sin_addr.s_addr) & FABRIC_MASK) == FABRIC_NETWORK;
    return inside && interface_ports(&ports) ? ip : NULL;
}

/* The open socket with that descriptor, or else with that address. Forgets the closed ones. */
static struct udp_socket *find(int fd, const struct port *port, uint16_t source_port)
{
    for (struct udp_socket *udp = LIST_FIRST(&sockets), *next; udp; udp = next) {
        next = LIST_NEXT(udp, entry);
        if (udp->fd != fd && (udp->port != port || udp->source_port != source_port))
            continue;
        if (inode_of(udp->fd) == udp->inode)
            return udp;
        LIST_REMOVE(udp, entry);
        free(udp);
    }
    return NULL;
}

static int bind_to_port(int fd, struct port *port, uint16_t source_port)
{
    bool any = source_port == 0;
    while (!source_port || (any && find(-1, port, source_port)))
        source_port = (uint16_t)(FIRST_FREE_PORT + switches_random() % FREE_PORTS);
    if (find(fd, port, source_port))
        return fail(EADDRINUSE);
    struct udp_socket *udp = malloc(sizeof(*udp));
    if (!udp)
        return -1;
    *udp = (struct udp_socket){
        .fd = fd, .inode = inode_of(fd), .port = port, .source_port = source_port};
    LIST_INSERT_HEAD(&sockets, udp, entry);
    return 0;
}

int simnic_bind(int fd, const struct sockaddr *address, socklen_t length)
{
    const struct sockaddr_in *ip = in_fabric(address, length);
    if (!ip)
        return (int)syscall(SYS_bind, fd, address, length);
    struct port *ports = NULL;
    for (unsigned i = 0, count = interface_ports(&ports); i < count; i++) {
        if (ports[i].interface.address != ntohl(ip->sin_addr.s_addr) ||
            option_of(fd, SOL_SOCKET, SO_TYPE) != SOCK_DGRAM)
            continue;
        pthread_mutex_lock(&mutex);
        int status = bind_to_port(fd, &ports[i], ntohs(ip->sin_port));
        pthread_mutex_unlock(&mutex);
        return status;
    }
    return fail(EADDRNOTAVAIL);
}

EXPORT int setsockopt(int fd, int level, int optname, const void *optval, socklen_t optlen)
{
    char name[IF_NAMESIZE] = "";
    if (level == SOL_SOCKET && optname == SO_BINDTODEVICE && optval)
        memcpy(name, optval, MIN(optlen, sizeof(name) - 1));
    if (name[0] && interface_named(name))
        return 0;
    return (int)syscall(SYS_setsockopt, fd, level, optname, optval, optlen);
}

static void become(struct udp_socket *udp, int other)
{
    if (dup3(other, udp->fd, O_CLOEXEC) < 0)
        abort();
    close(other);
    udp->inode = inode_of(udp->fd);
}

static ssize_t send_datagram(struct udp_socket *udp, const void *data, size_t bytes,
                             const struct sockaddr_in *to)
{
    if (!udp || udp->to.sin_family)
        return fail(ENETUNREACH);
    udp->to = *to;
    struct icmp_answer answer = trace_send(udp->port, ntohl(to->sin_addr.s_addr), udp->source_port,
                                           (unsigned)option_of(udp->fd, IPPROTO_IP, IP_TTL));
    if (!answer.from || !option_of(udp->fd, IPPROTO_IP, IP_RECVERR))
        return (ssize_t)bytes;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    close(ends[0]);
    become(udp, ends[1]);
    udp->answer = answer;
    udp->quoted_bytes = MIN(bytes, sizeof(udp->quoted));
    memcpy(udp->quoted, data, udp->quoted_bytes);
    return (ssize_t)bytes;
}

ssize_t simnic_sendto(int fd, const void *data, size_t bytes, int flags, const struct sockaddr *to,
                      socklen_t length)
{
    const struct sockaddr_in *ip = in_fabric(to, length);
    if (!ip)
        return syscall(SYS_sendto, fd, data, bytes, flags, to, length);
    pthread_mutex_lock(&mutex);
    ssize_t sent = send_datagram(find(fd, NULL, 0), data, bytes, ip);
    pthread_mutex_unlock(&mutex);
    return sent;
}

/* The other ways to name a destination are barred, so that nothing reaches a real network. */

int simnic_connect(int fd, const struct sockaddr *to, socklen_t length)
{
    return in_fabric(to, length) ? fail(ENETUNREACH) : (int)syscall(SYS_connect, fd, to, length);
}

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    return in_fabric(message->msg_name, message->msg_namelen)
               ? fail(ENETUNREACH)
               : syscall(SYS_sendmsg, fd, message, flags);
}

static void put_error(struct icmp_answer answer, struct msghdr *message)
{
    struct {
        struct sock_extended_err error;
        struct sockaddr_in offender;
    } report = {
        {.ee_errno = answer.expired ? EHOSTUNREACH : ECONNREFUSED,
         .ee_origin = SO_EE_ORIGIN_ICMP,
         .ee_type = answer.expired ? ICMP_TIME_EXCEEDED : ICMP_DEST_UNREACH,
         .ee_code = answer.expired ? ICMP_EXC_TTL : ICMP_PORT_UNREACH},
        {.sin_family = AF_INET, .sin_addr = {htonl(answer.from)}},
    };
    bool fits = message->msg_controllen >= CMSG_SPACE(sizeof(report));
    message->msg_flags = MSG_ERRQUEUE | (fits ? 0 : MSG_CTRUNC);
    message->msg_controllen = fits ? CMSG_SPACE(sizeof(report)) : 0;
    if (!fits)
        return;
    struct cmsghdr *header = message->msg_control;
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(report)), .cmsg_level = IPPROTO_IP, .cmsg_type = IP_RECVERR};
    memcpy(CMSG_DATA(header), &report, sizeof(report));
}

static ssize_t take_answer(struct udp_socket *udp, struct msghdr *message)
{
    size_t bytes = message->msg_iovlen ? MIN(udp->quoted_bytes, message->msg_iov->iov_len) : 0;
    if (bytes)
        memcpy(message->msg_iov->iov_base, udp->quoted, bytes);
    if (message->msg_name) {
        memcpy(message->msg_name, &udp->to, MIN(message->msg_namelen, sizeof(udp->to)));
        message->msg_namelen = sizeof(udp->to);
    }
    put_error(udp->answer, message);
    udp->answer.from = 0;
    int quiet = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (quiet >= 0)
        become(udp, quiet);
    return (ssize_t)bytes;
}

EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    ssize_t bytes = -1;
    if (flags & MSG_ERRQUEUE) {
        pthread_mutex_lock(&mutex);
        struct udp_socket *udp = find(fd, NULL, 0);
        if (udp && udp->answer.from)
            bytes = take_answer(udp, message);
        pthread_mutex_unlock(&mutex);
    }
    return bytes >= 0 ? bytes : syscall(SYS_recvmsg, fd, message, flags);
}
