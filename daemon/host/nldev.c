#include "host/nldev.h"

#include <rdma/rdma_netlink.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "rdma/sysfs.h"

/* The kernel gives its first PID namespace this number on every host. */
#define FIRST_PID_NAMESPACE_INODE 0xEFFFFFFCU

/* `port` is 0 for the whole device. */
static bool ask(struct ibv_device *device, int port, int command, mnl_cb_t take, void *arg)
{
    int index = ibv_get_device_index(device);
    uint16_t flags = command == RDMA_NLDEV_CMD_STAT_GET ? 0 : NLM_F_DUMP;
    struct nlmsghdr *request = NETLINK_REQUEST(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), flags, 0);
    mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, (uint32_t)index);
    if (port)
        mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_PORT_INDEX, (uint32_t)port);
    return index >= 0 && netlink_ask_once(NETLINK_RDMA, request, take, arg);
}

/* Calls `take` with each entry of the reply's table. */
static int read_table(const struct nlmsghdr *reply, int type, mnl_attr_cb_t take, void *arg)
{
    const struct nlattr *table = netlink_find_in_message(reply, 0, type);
    return table ? mnl_attr_parse_nested(table, take, arg) : MNL_CB_OK;
}

/* These two are false when the entry has no such member, or one of another shape. */
static bool read_number(const struct nlattr *entry, int type, void *out, size_t size)
{
    const struct nlattr *member = netlink_find_nested(entry, type);
    if (!member || mnl_attr_get_payload_len(member) != size)
        return false;
    memcpy(out, mnl_attr_get_payload(member), size);
    return true;
}

static bool read_text(const struct nlattr *entry, int type, char *out, size_t size)
{
    const struct nlattr *member = netlink_find_nested(entry, type);
    if (!member || mnl_attr_validate(member, MNL_TYPE_NUL_STRING) < 0)
        return false;
    text_copy(out, size, mnl_attr_get_str(member));
    return true;
}

static int take_counter(const struct nlattr *entry, void *counters)
{
    struct counter counter = {.place = COUNTER_IN_NETLINK};
    if (read_text(entry, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, counter.name,
                  sizeof counter.name) &&
        read_number(entry, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, &counter.value,
                    sizeof counter.value))
        counters_add(counters, &counter);
    return MNL_CB_OK;
}

int nldev_read_counters_reply(const struct nlmsghdr *reply, void *counters)
{
    return read_table(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS, take_counter, counters);
}

void nldev_read_counters(struct ibv_device *device, int port, struct counters *counters)
{
    (void)ask(device, port, RDMA_NLDEV_CMD_STAT_GET, nldev_read_counters_reply, counters);
}

static int take_domain(const struct nlattr *entry, void *arg)
{
    struct holders *holders = arg;
    uint32_t id = 0;
    /* The kernel names the thread that made a resource. */
    (void)read_number(entry, RDMA_NLDEV_ATTR_RES_PID, &id, sizeof id);
    if (netlink_find_nested(entry, RDMA_NLDEV_ATTR_RES_KERN_NAME))
        holders->has_kernel = true;
    else if (!id)
        text_copy(holders->first, sizeof holders->first, "a process outside this container");
    else if (!sysfs_has("/proc/self/task", PATH_OF("%u", id)))
        text_format(holders->first, sizeof holders->first, "process %u", id);
    return holders->first[0] ? MNL_CB_STOP : MNL_CB_OK;
}

int nldev_read_domains_reply(const struct nlmsghdr *reply, void *holders)
{
    return read_table(reply, RDMA_NLDEV_ATTR_RES_PD, take_domain, holders);
}

static bool is_in_first_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == FIRST_PID_NAMESPACE_INODE;
}

struct holders nldev_find_processes(struct ibv_device *device)
{
    struct holders holders = {0};
    /* Before Linux 5.5 a container is shown only its own, and so nothing of the kernel's. */
    holders.listed =
        ask(device, 0, RDMA_NLDEV_CMD_RES_PD_GET, nldev_read_domains_reply, &holders) &&
        (holders.first[0] || holders.has_kernel || is_in_first_pid_namespace());
    return holders;
}

static int take_queue_pair(const struct nlattr *entry, void *arg)
{
    struct holders *holders = arg;
    char module[64];
    uint8_t type;
    if (!read_text(entry, RDMA_NLDEV_ATTR_RES_KERN_NAME, module, sizeof module) ||
        !read_number(entry, RDMA_NLDEV_ATTR_RES_TYPE, &type, sizeof type) || type != IBV_QPT_RC)
        return MNL_CB_OK;
    text_format(holders->first, sizeof holders->first, "the kernel's %s", module);
    return MNL_CB_STOP;
}

int nldev_read_queue_pairs_reply(const struct nlmsghdr *reply, void *holders)
{
    return read_table(reply, RDMA_NLDEV_ATTR_RES_QP, take_queue_pair, holders);
}

struct holders nldev_find_kernel_connections(struct ibv_device *device, int port)
{
    struct holders holders = {0};
    holders.listed =
        ask(device, port, RDMA_NLDEV_CMD_RES_QP_GET, nldev_read_queue_pairs_reply, &holders);
    return holders;
}
