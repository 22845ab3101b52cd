#include "rdma/open_port.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "rdma/device_job.h"
#include "rdma/release.h"
#include "rdma/sysfs.h"

static bool fail_as_gone(const struct open_port *nic, struct fault *fault)
{
    return fault_set(fault, FAULT_DEVICE_LOST, "%s was removed", nic->local.device);
}

/* Once it is open, its name may change. */
static bool is_own_device(const struct open_port *nic, const struct ibv_device *device)
{
    char name[IBV_SYSFS_NAME_MAX];
    if (nic->context)
        return device == nic->context->device;
    device_name(device, name);
    return strcmp(name, nic->local.device) == 0;
}

/* Opens the device when `context` is given; otherwise only looks for it. */
static bool visit_device(const struct open_port *nic, struct ibv_context **context,
                         struct fault *fault)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    if (!list)
        return fault_call(fault, "ibv_get_device_list", errno);
    struct ibv_device **device = list;
    while (*device && !is_own_device(nic, *device))
        device++;
    bool ok = *device || fail_as_gone(nic, fault);
    if (ok && context) {
        *context = device_job_open(list, *device, nic->local.device, fault);
        ok = *context != NULL;
    }
    device_job_free_list(list);
    return ok;
}

static bool query_active_port(const struct open_port *nic, struct ibv_port_attr *port,
                              struct fault *fault)
{
    int error = ibv_query_port(nic->context, (uint8_t)nic->local.port, port);
    if (error)
        return fault_call(fault, "ibv_query_port", error);
    return port->state == IBV_PORT_ACTIVE ||
           fault_set(fault, FAULT_PORT_DOWN, "%s port %d is %s", nic->local.device, nic->local.port,
                     ibv_port_state_str(port->state));
}

/* Another network namespace may have the same address on this port. */
static bool holds_gid(const struct open_port *nic, int index, unsigned ifindex)
{
    struct ibv_gid_entry entry;
    return ibv_query_gid_ex(nic->context, (uint32_t)nic->local.port, (uint32_t)index, &entry, 0) ==
               0 &&
           entry.gid_type == nic->local.gid_type && (!ifindex || entry.ndev_ifindex == ifindex) &&
           memcmp(&entry.gid, &nic->local.gid, sizeof entry.gid) == 0;
}

static bool find_gid(struct open_port *nic, int table_length, struct fault *fault)
{
    if (nic->local.fabric != FABRIC_ROCE)
        return true;
    unsigned ifindex = nic->local.netdev[0] ? if_nametoindex(nic->local.netdev) : 0;
    if (holds_gid(nic, nic->local.gid_index, ifindex))
        return true;
    for (int index = 0; index < table_length; index++) {
        if (holds_gid(nic, index, ifindex)) {
            nic->local.gid_index = index;
            return true;
        }
    }
    return fault_set(fault, FAULT_NO_COMMON_NETWORK, "%s port %d has lost its address %s",
                     nic->local.device, nic->local.port, nic->local.ip);
}

static bool take_pkey_at_index(struct open_port *nic, const char *directory, struct fault *fault)
{
    int key = pkeys_read_one(directory, nic->local.port, nic->pkey_index);
    if (key < 0 || !pkey_partition(key))
        return fault_set(fault, FAULT_UNSUPPORTED, "%s port %d has no P_Key at index %d",
                         nic->local.device, nic->local.port, nic->pkey_index);
    if (nic->pkey >= 0 && pkey_partition(key) != pkey_partition(nic->pkey))
        return fault_set(fault, FAULT_UNSUPPORTED,
                         "%s port %d has P_Key 0x%04x at index %d, but pkey is 0x%04x",
                         nic->local.device, nic->local.port, (unsigned)key, nic->pkey_index,
                         (unsigned)nic->pkey);
    nic->pkey = key;
    return true;
}

static bool find_pkey(struct open_port *nic, int table_length, struct fault *fault)
{
    if (nic->local.fabric == FABRIC_IWARP)
        return (nic->pkey < 0 && nic->pkey_index <= 0) ||
               fault_set(fault, FAULT_UNSUPPORTED, "iWARP has no partitions");
    char directory[IBV_SYSFS_PATH_MAX];
    device_name_path(nic->context->device, directory);
    if (nic->pkey_by_index)
        return take_pkey_at_index(nic, directory, fault);
    int wanted = nic->pkey;
    bool found = false;
    for (int index = 0; index < table_length; index++) {
        int key = pkeys_read_one(directory, nic->local.port, index);
        if (key < 0 || !pkey_partition(key) ||
            (wanted >= 0 && pkey_partition(key) != pkey_partition(wanted)))
            continue;
        /* Two limited members cannot talk, so keep looking for a full membership. */
        if (!found || key & PKEY_FULL_MEMBER) {
            nic->pkey = key;
            nic->pkey_index = index;
        }
        found = true;
        if (key & PKEY_FULL_MEMBER)
            break;
    }
    if (found || wanted < 0)
        return true;
    fault_set(fault, FAULT_UNSUPPORTED, "%s port %d is not in partition 0x%04x", nic->local.device,
              nic->local.port, (unsigned)nic->pkey);
    return fault_hint(fault, "Add the port to the partition in the subnet manager, or omit pkey.");
}

bool open_port_set_nonblocking(int fd, struct fault *fault)
{
    int flags = fcntl(fd, F_GETFL);
    return (flags >= 0 && fcntl(fd, F_SETFL, flags | O_NONBLOCK) == 0) ||
           fault_call(fault, "fcntl", errno);
}

bool open_port_look_up(struct open_port *nic, struct fault *fault)
{
    struct ibv_port_attr port;
    int error = ibv_query_device(nic->context, &nic->device);
    if (error)
        return fault_call(fault, "ibv_query_device", error);
    if (!query_active_port(nic, &port, fault))
        return false;
    nic->max_message_bytes = port.max_msg_sz;
    return find_gid(nic, port.gid_tbl_len, fault) && find_pkey(nic, port.pkey_tbl_len, fault) &&
           open_port_set_nonblocking(nic->context->async_fd, fault);
}

bool open_port_init(struct open_port *nic, struct fault *fault)
{
    if (visit_device(nic, &nic->context, fault) && open_port_look_up(nic, fault))
        return true;
    open_port_close(nic);
    return false;
}

void open_port_close(struct open_port *nic)
{
    if (nic->context)
        ibv_close_device(nic->context);
    nic->context = NULL;
}

bool open_port_fail_as_down(const struct open_port *nic, struct fault *fault)
{
    return fault_set(fault, FAULT_PORT_DOWN, "%s port %d went down", nic->local.device,
                     nic->local.port);
}

static void note_event(const struct open_port *nic, const struct ibv_async_event *event,
                       struct fault *fault)
{
    const char *what = ibv_event_type_str(event->event_type);
    switch (event->event_type) {
    case IBV_EVENT_DEVICE_FATAL:
        fault_set(fault, FAULT_DEVICE_LOST, "%s reports: %s", nic->local.device, what);
        break;
    case IBV_EVENT_PORT_ERR:
        if (event->element.port_num == nic->local.port)
            open_port_fail_as_down(nic, fault);
        break;
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
        fault_set(fault, FAULT_COMPLETION_ERROR, "%s reports: %s", nic->local.device, what);
        break;
    default: /* a queue pair's errors also come as completions, which say more */
        break;
    }
}

static void read_events(const struct open_port *nic, struct fault *fault)
{
    struct ibv_async_event event;
    while (ibv_get_async_event(nic->context, &event) == 0) {
        note_event(nic, &event, fault);
        ibv_ack_async_event(&event);
    }
}

bool open_port_check(const struct open_port *nic, struct fault *fault)
{
    struct ibv_port_attr port;
    /* Some drivers announce no removal: they leave the list, and wait for their users to close.
     * Others first report the port as down. */
    visit_device(nic, NULL, fault);
    read_events(nic, fault);
    return fault->code == FAULT_NONE && query_active_port(nic, &port, fault);
}

bool open_port_check_events(const struct open_port *nic, struct fault *fault)
{
    struct fault told = {0};
    read_events(nic, &told);
    if (told.code == FAULT_NONE)
        return true;
    if (visit_device(nic, NULL, fault) && fault->code == FAULT_NONE)
        *fault = told;
    return false;
}

bool open_port_is_unchanged(const struct open_port *nic)
{
    const struct path_end *end = &nic->local;
    struct ibv_port_attr port;
    char text[IBV_SYSFS_PATH_MAX];
    device_name(nic->context->device, text);
    if (strcmp(text, end->device) != 0 ||
        ibv_query_port(nic->context, (uint8_t)end->port, &port) != 0 || port.lid != end->lid ||
        128 << port.active_mtu != end->mtu)
        return false;
    device_name_path(nic->context->device, text);
    return end->fabric == FABRIC_ROCE
               ? holds_gid(nic, end->gid_index, 0)
               : pkeys_read_one(text, end->port, nic->pkey_index) == nic->pkey;
}

bool open_port_forget_flaps(const struct open_port *nic, struct fault *fault)
{
    struct fault told = {0};
    read_events(nic, &told);
    if (told.code == FAULT_NONE || told.code == FAULT_PORT_DOWN)
        return told.code == FAULT_NONE || open_port_check(nic, fault);
    *fault = told;
    return false;
}

struct ibv_comp_channel *open_port_new_channel(const struct open_port *nic, struct fault *fault)
{
    struct ibv_comp_channel *channel = ibv_create_comp_channel(nic->context);
    if (!channel) {
        fault_call(fault, "ibv_create_comp_channel", errno);
    } else if (!open_port_set_nonblocking(channel->fd, fault)) {
        RELEASE(ibv_destroy_comp_channel, channel);
        channel = NULL;
    }
    return channel;
}

bool open_port_address(const struct open_port *nic, const struct path_end *end, int port,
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
        v6.sin6_scope_id = if_nametoindex(nic->local.netdev);
    memcpy(address, &v6, sizeof v6);
    return true;
}
