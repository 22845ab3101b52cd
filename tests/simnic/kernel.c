/* What a program asks the kernel about a port, other than through verbs and sysfs. */
#include "nic.h"

#include <dirent.h>
#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <linux/ethtool.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <rdma/rdma_netlink.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

/* The C library's declaration may have another name. */
EXPORT int simnic_ioctl(int fd, unsigned long request, ...) __asm__("ioctl");

/* This machine's kernel may lack RDMA netlink, and is never asked. */
EXPORT struct mnl_socket *mnl_socket_open2(int bus, int flags)
{
    int fd = socket(AF_NETLINK, SOCK_RAW | flags, bus == NETLINK_RDMA ? NETLINK_ROUTE : bus);
    struct mnl_socket *opened = fd < 0 ? NULL : mnl_socket_fdopen(fd);
    if (fd >= 0 && !opened)
        close(fd);
    return opened;
}

static bool redirect_to_harness(int fd)
{
    struct sockaddr_un harness = {.sun_family = AF_UNIX};
    snprintf(harness.sun_path, sizeof(harness.sun_path), "%s/%u/netlink", here.directory,
             here.host_index);
    int other = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (other < 0)
        return false;
    bool connected = connect(other, (struct sockaddr *)&harness, sizeof(harness)) == 0 &&
                     dup3(other, fd, O_CLOEXEC) == fd;
    close(other);
    return connected;
}

/* Questions about RDMA devices and DCB go to tests/harness/simnic_netlink.py, and all others too
 * where the ports have interfaces. */
EXPORT ssize_t mnl_socket_sendto(const struct mnl_socket *nl, const void *req, size_t siz)
{
    int fd = mnl_socket_get_fd(nl);
    int type = ((const struct nlmsghdr *)req)->nlmsg_type;
    struct port *ports;
    if (type == RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_STAT_GET)) { /* it has no cache */
        NIC_LOCK();
        counters_publish();
    }
    if ((type == RTM_GETDCB || type >= RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, 0) ||
         interface_ports(&ports)) &&
        !redirect_to_harness(fd))
        return -1;
    return send(fd, req, siz, MSG_NOSIGNAL);
}

EXPORT ssize_t mnl_socket_recvfrom(const struct mnl_socket *nl, void *buf, size_t siz)
{
    return recv(mnl_socket_get_fd(nl), buf, siz, 0);
}

/* A device's node shows whether its mode or a cgroup bars it. */
EXPORT int access(const char *name, int type)
{
    static const char nodes[] = "/dev/infiniband/uverbs";
    if (!here.fabric || strncmp(name, nodes, strlen(nodes)) != 0)
        return (int)syscall(SYS_faccessat, AT_FDCWD, name, type);
    size_t index = strtoul(name + strlen(nodes), NULL, 10) % MAX_PORTS;
    errno = (int)here.fabric->ports[(size_t)here.host_index * MAX_PORTS + index].open_errno;
    return errno == EACCES || errno == EPERM ? -1 : 0;
}

static int is_statistic(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static uint64_t read_statistic(const char *directory, const char *name)
{
    char path[512];
    char text[32] = "";
    snprintf(path, sizeof(path), "%s/%s", directory, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    bool has_text = read(fd, text, sizeof(text) - 1) > 0;
    close(fd);
    return has_text ? strtoull(text, NULL, 10) : 0;
}

static int answer_ethtool(void *command, const char *directory, struct dirent **files,
                          uint32_t count)
{
    struct ethtool_sset_info *info = command;
    struct ethtool_gstrings *names = command;
    struct ethtool_stats *values = command;
    switch (*(uint32_t *)command) {
    case ETHTOOL_GSSET_INFO:
        memcpy(info + 1, &count, sizeof(count));
        return 0;
    case ETHTOOL_GSTRINGS:
        names->len = count;
        for (size_t i = 0; i < count; i++)
            snprintf((char *)&names->data[i * ETH_GSTRING_LEN], ETH_GSTRING_LEN, "%.31s",
                     files[i]->d_name);
        return 0;
    case ETHTOOL_GSTATS:
        values->n_stats = count;
        for (size_t i = 0; i < count; i++)
            values->data[i] = read_statistic(directory, files[i]->d_name);
        return 0;
    default:
        errno = EOPNOTSUPP;
        return -1;
    }
}

/* A simulated interface's statistics are the files in its directory `ethtool`. */
int simnic_ioctl(int fd, unsigned long request, ...)
{
    va_list args;
    va_start(args, request);
    struct ifreq *argument = va_arg(args, void *);
    va_end(args);
    char directory[200];
    struct dirent **files;
    int count = -1;
    if (request == SIOCETHTOOL && here.fabric) {
        snprintf(directory, sizeof(directory), "%s/class/net/%.15s/ethtool", here.sysfs,
                 argument->ifr_name);
        count = scandir(directory, &files, is_statistic, alphasort);
    }
    if (count < 0)
        return (int)syscall(SYS_ioctl, fd, request, argument);
    int result = answer_ethtool(argument->ifr_data, directory, files, (uint32_t)count);
    while (count)
        free(files[--count]);
    free(files);
    return result;
}
