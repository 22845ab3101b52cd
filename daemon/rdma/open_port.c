#include "rdma/open_port.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "rdma/device_name.h"
#include "rdma/pkeys.h"
#include "rdma/release.h"

static bool fail_as_gone(const struct link *link, struct fault *fault)
{
    return fault_set(fault, FAULT_DEVICE_LOST, "%s was removed", link->local.device);
}

/* Once it is open, its name may change. */
static bool is_own_device(const struct link *link, const struct ibv_device *device)
{
    char name[IBV_SYSFS_NAME_MAX];
    if (link->context)
        return device == link->context->device;
    device_name(device, name);
    return strcmp(name, link->local.device) == 0;
}

/* Opens the device when `context` is given; otherwise only looks for it. */
static bool visit_device(const struct link *link, struct ibv_context **context, struct fault *fault)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    if (!list)
        return fault_call(fault, "ibv_get_device_list", errno);
    struct ibv_device **device = list;
    while (*device && !is_own_device(link, *device))
        device++;
    bool ok = *device || fail_as_gone(link, fault);
    if (ok && context) {
        *context = ibv_open_device(*device);
        ok = *context || fault_call(fault, "ibv_open_device", errno);
    }
    ibv_free_device_list(list);
    return ok;
}

static bool query_active_port(const struct link *link, struct ibv_port_attr *port,
                              struct fault *fault)
{
    int error = ibv_query_port(link->context, (uint8_t)link->local.port, port);
    if (error)
        return fault_call(fault, "ibv_query_port", error);
    return port->state == IBV_PORT_ACTIVE ||
           fault_set(fault, FAULT_PORT_DOWN, "%s port %d is %s", link->local.device,
                     link->local.port, ibv_port_state_str(port->state));
}

/* Another network namespace may have the same address on this port. */
static bool holds_gid(const struct link *link, int index, unsigned ifindex)
{
    struct ibv_gid_entry entry;
    return ibv_query_gid_ex(link->context, (uint32_t)link->local.port, (uint32_t)index, &entry,
                            0) == 0 &&
           entry.gid_type == link->local.gid_type && (!ifindex || entry.ndev_ifindex == ifindex) &&
           memcmp(&entry.gid, &link->local.gid, sizeof entry.gid) == 0;
}

static bool find_gid(struct link *link, int table_length, struct fault *fault)
{
    if (link->local.fabric != FABRIC_ROCE)
        return true;
    unsigned ifindex = link->local.netdev[0] ? if_nametoindex(link->local.netdev) : 0;
    if (holds_gid(link, link->local.gid_index, ifindex))
        return true;
    for (int index = 0; index < table_length; index++) {
        if (holds_gid(link, index, ifindex)) {
            link->local.gid_index = index;
            return true;
        }
    }
    return fault_set(fault, FAULT_NO_COMMON_NETWORK, "%s port %d has lost its address %s",
                     link->local.device, link->local.port, link->local.ip);
}

static bool find_pkey(struct link *link, int table_length, struct fault *fault)
{
    if (link->local.fabric == FABRIC_IWARP)
        return link->pkey < 0 || fault_set(fault, FAULT_UNSUPPORTED, "iWARP has no partitions");
    char directory[IBV_SYSFS_PATH_MAX];
    device_name_path(link->context->device, directory);
    int wanted = link->pkey;
    bool found = false;
    for (int index = 0; index < table_length; index++) {
        int key = pkeys_read_one(directory, link->local.port, index);
        if (key < 0 || !pkey_partition(key) ||
            (wanted >= 0 && pkey_partition(key) != pkey_partition(wanted)))
            continue;
        /* Two limited members cannot talk, so it looks on for a full membership. */
        if (!found || key & PKEY_FULL_MEMBER) {
            link->pkey = key;
            link->pkey_index = index;
        }
        found = true;
        if (key & PKEY_FULL_MEMBER)
            break;
    }
    if (found || wanted < 0)
        return true;
    fault_set(fault, FAULT_UNSUPPORTED, "%s port %d is not in partition 0x%04x", link->local.device,
              link->local.port, (unsigned)link->pkey);
    return fault_hint(fault, "Add the port to the partition in the subnet manager, or omit pkey.");
}

bool link_set_nonblocking(int fd, struct fault *fault)
{
    int flags = fcntl(fd, F_GETFL);
    return (flags >= 0 && fcntl(fd, F_SETFL, flags | O_NONBLOCK) == 0) ||
           fault_call(fault, "fcntl", errno);
}

static bool describe(struct link *link, struct fault *fault)
{
    struct ibv_port_attr port;
    int error = ibv_query_device(link->context, &link->device);
    if (error)
        return fault_call(fault, "ibv_query_device", error);
    if (!query_active_port(link, &port, fault))
        return false;
    link->max_message_bytes = port.max_msg_sz;
    return find_gid(link, port.gid_tbl_len, fault) && find_pkey(link, port.pkey_tbl_len, fault) &&
           link_set_nonblocking(link->context->async_fd, fault);
}

bool link_open(struct link *link, struct fault *fault)
{
    if (visit_device(link, &link->context, fault) && describe(link, fault))
        return true;
    link_close(link);
    return false;
}

void link_close(struct link *link)
{
    if (link->context)
        ibv_close_device(link->context);
    link->context = NULL;
}

bool link_fail_as_down(const struct link *link, struct fault *fault)
{
    return fault_set(fault, FAULT_PORT_DOWN, "%s port %d went down", link->local.device,
                     link->local.port);
}

static void note_event(const struct link *link, const struct ibv_async_event *event,
                       struct fault *fault)
{
    const char *what = ibv_event_type_str(event->event_type);
    switch (event->event_type) {
    case IBV_EVENT_DEVICE_FATAL:
        fault_set(fault, FAULT_DEVICE_LOST, "%s reports: %s", link->local.device, what);
        break;
    case IBV_EVENT_PORT_ERR:
        if (event->element.port_num == link->local.port)
            link_fail_as_down(link, fault);
        break;
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
        fault_set(fault, FAULT_COMPLETION_ERROR, "%s reports: %s", link->local.device, what);
        break;
    default: /* a queue pair's errors also come as completions, which say more */
        break;
    }
}

static void read_events(const struct link *link, struct fault *fault)
{
    struct ibv_async_event event;
    while (ibv_get_async_event(link->context, &event) == 0) {
        note_event(link, &event, fault);
        ibv_ack_async_event(&event);
    }
}

bool link_check(const struct link *link, struct fault *fault)
{
    struct ibv_port_attr port;
    /* Some drivers announce no removal: they leave the list, and wait for their users to close.
     * Others first report the port as down. */
    visit_device(link, NULL, fault);
    read_events(link, fault);
    return fault->code == FAULT_NONE && query_active_port(link, &port, fault);
}

bool link_check_events(const struct link *link, struct fault *fault)
{
    struct fault told = {0};
    read_events(link, &told);
    if (told.code == FAULT_NONE)
        return true;
    if (visit_device(link, NULL, fault) && fault->code == FAULT_NONE)
        *fault = told;
    return false;
}

bool link_forget_flaps(const struct link *link, struct fault *fault)
{
    struct fault told = {0};
    read_events(link, &told);
    if (told.code == FAULT_NONE || told.code == FAULT_PORT_DOWN)
        return told.code == FAULT_NONE || link_check(link, fault);
    *fault = told;
    return false;
}

struct ibv_comp_channel *link_new_channel(const struct link *link, struct fault *fault)
{
    struct ibv_comp_channel *channel = ibv_create_comp_channel(link->context);
    if (!channel) {
        fault_call(fault, "ibv_create_comp_channel", errno);
    } else if (!link_set_nonblocking(channel->fd, fault)) {
        RELEASE(ibv_destroy_comp_channel, channel);
        channel = NULL;
    }
    return channel;
}

bool link_address(const struct link *link, const struct endpoint *end, int port,
                  struct sockaddr_storage *address, struct fault *fault)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)};
    memset(address, 0, sizeof *address);
    if (inet_pton(AF_INET, end->ip, &v4.sin_addr) == 1) {
        memcpy(address, &v4, sizeof v4);
        return true;
    }
    if (inet_pton(AF_INET6, end->ip, &v6.sin6_addr) != 1)
        return fault_set(fault, FAULT_UNSUPPORTED, "%s port %d has no IP address", end->device,
                         end->port);
    if (IN6_IS_ADDR_LINKLOCAL(&v6.sin6_addr))
        v6.sin6_scope_id = if_nametoindex(link->local.netdev);
    memcpy(address, &v6, sizeof v6);
    return true;
}
