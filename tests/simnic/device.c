/* Listing, opening and querying devices. */
#include "nic.h"

#include <endian.h>
#include <stdio.h>

#undef ibv_query_port

enum {
    PHYS_STATE_DISABLED = 3,
    PHYS_STATE_LINK_UP = 5,
    MANY = 1 << 20
};

/* Devices outlive every list, so that contexts may point at them. */
static struct ibv_device devices[MAX_PORTS];
static LIST_HEAD(, context) contexts;

static const struct ibv_context_ops carrying_ops = {
    .poll_cq = op_poll_cq,
    .req_notify_cq = op_req_notify_cq,
    .post_send = op_post_send,
    .post_recv = op_post_recv,
    .post_srq_recv = op_post_srq_recv,
};

static struct port *port_of(const struct ibv_device *device)
{
    return &here.fabric->ports[(size_t)here.host_index * MAX_PORTS + (size_t)(device - devices)];
}

static int port_call(const struct port *port, enum call call)
{
    int error = fabric_call(call);
    while (port->hanging_calls >> call & 1)
        usleep(10000);
    return error ? nic_error(error) : 0;
}

int device_call(struct ibv_context *ibv, enum call call)
{
    const struct context *context = context_of(ibv);
    if (port_call(context->port, call))
        return errno;
    return context->port->removals == context->removals ? 0 : nic_error(EIO);
}

static void fail_if_on(struct qp *qp, void *context)
{
    if (qp->ibv.context == context)
        qp_fail(qp);
}

static void report_changes(struct context *context)
{
    const struct port *port = context->port;
    if (context->fatal_reported)
        return;
    while (context->flaps != port->flaps)
        events_push(&context->async,
                    ++context->flaps % 2 ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE, NULL);
    for (; context->gid_changes != port->gid_changes; context->gid_changes++)
        events_push(&context->async, IBV_EVENT_GID_CHANGE, NULL);
    if (context->removals != port->removals) {
        context->fatal_reported = true;
        events_push(&context->async, IBV_EVENT_DEVICE_FATAL, NULL);
        qp_for_each(fail_if_on, &context->verbs.context);
    }
}

void device_report_changes(void)
{
    struct context *context;
    LIST_FOREACH (context, &contexts, entry)
        report_changes(context);
}

bool device_any_is_open(void)
{
    return !LIST_EMPTY(&contexts);
}

static void describe(struct ibv_device *device)
{
    const char *name = port_of(device)->name;
    device->node_type = IBV_NODE_CA;
    device->transport_type = IBV_TRANSPORT_IB;
    snprintf(device->name, sizeof(device->name), "%s", name);
    snprintf(device->dev_name, sizeof(device->dev_name), "uverbs%d", (int)(device - devices));
    snprintf(device->dev_path, sizeof(device->dev_path), "%s/class/infiniband_verbs/%s", here.sysfs,
             device->dev_name);
    snprintf(device->ibdev_path, sizeof(device->ibdev_path), "%s/class/infiniband/%s", here.sysfs,
             name);
}

EXPORT const char *ibv_get_sysfs_path(void)
{
    return fabric_attach() ? "/nonexistent" : here.sysfs;
}

EXPORT struct ibv_device **ibv_get_device_list(int *num_devices)
{
    if (nic_error(fabric_attach()) || fabric_call(CALL_ibv_get_device_list))
        return NULL;
    struct ibv_device **list = calloc(MAX_PORTS + 1, sizeof(struct ibv_device *));
    if (!list)
        return NULL;
    NIC_LOCK();
    int count = 0;
    for (struct ibv_device *device = devices; device < devices + here.host->port_count; device++) {
        if (!device->name[0])
            describe(device);
        if (port_of(device)->removals % 2 == 0)
            list[count++] = device;
    }
    if (num_devices)
        *num_devices = count;
    return list;
}

EXPORT void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

EXPORT const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

EXPORT __be64 ibv_get_device_guid(struct ibv_device *device)
{
    return htobe64(port_of(device)->guid);
}

EXPORT int ibv_get_device_index(struct ibv_device *device)
{
    return (int)(device - devices);
}

static int query_port(struct ibv_context *context, uint8_t port_num, struct ibv_port_attr *attr,
                      size_t size)
{
    if (device_call(context, CALL_ibv_query_port))
        return errno;
    if (port_num != 1)
        return nic_error(EINVAL);
    const struct port *port = context_of(context)->port;
    bool down = port->flaps % 2;
    bool infiniband = port->link_layer == IBV_LINK_LAYER_INFINIBAND;
    struct ibv_port_attr full = {
        .state = down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
        .phys_state = down ? PHYS_STATE_DISABLED : PHYS_STATE_LINK_UP,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = (enum ibv_mtu)port->mtu,
        .gid_tbl_len = MAX_GIDS,
        .max_msg_sz = port_is_efa(port) ? SRD_SEND_BYTES : MAX_MESSAGE_BYTES,
        .pkey_tbl_len = MAX_PKEYS,
        .lid = infiniband ? (uint16_t)fabric_lid(port) : 0,
        .sm_lid = infiniband,
        .max_vl_num = 1,
        .active_width = (uint8_t)port->width,
        .active_speed = (uint8_t)port->speed,
        .link_layer = (uint8_t)port->link_layer,
        .flags = infiniband ? 0 : IBV_QPF_GRH_REQUIRED,
    };
    memcpy(attr, &full, MIN(size, sizeof(full)));
    return 0;
}

EXPORT int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                          struct _compat_ibv_port_attr *port_attr)
{
    return query_port(context, port_num, (struct ibv_port_attr *)port_attr,
                      offsetof(struct ibv_port_attr, port_cap_flags2));
}

static int query_device_ex(struct ibv_context *context,
                           const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *attr, size_t size)
{
    (void)input;
    struct ibv_device_attr_ex full = {
        .hca_core_clock = here.host->clock_khz,
        .odp_caps.per_transport_caps.rc_odp_caps = (uint32_t)here.host->rc_paging,
        .completion_timestamp_mask = here.host->clock_khz ? CLOCK_MASK : 0,
    };
    if (ibv_query_device(context, &full.orig_attr))
        return errno;
    memset(attr, 0, size);
    memcpy(attr, &full, MIN(size, sizeof(full)));
    return 0;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    if (port_call(port_of(device), CALL_ibv_open_device))
        return NULL;
    NIC_LOCK();
    struct port *port = port_of(device);
    uint64_t removals = port->removals;
    if (nic_error(removals % 2 ? ENODEV : (int)port->open_errno) || nic_error(engine_start()))
        return NULL;
    struct context *context = calloc(1, sizeof(*context));
    if (!context || events_open(&context->async)) {
        free(context);
        return NULL;
    }
    context->port = port;
    context->removals = removals;
    context->flaps = port->flaps;
    context->gid_changes = port->gid_changes;
    context->verbs.sz = sizeof(context->verbs);
    context->verbs.query_port = query_port;
    context->verbs.query_device_ex = query_device_ex;
    context->verbs.create_cq_ex = op_create_cq_ex;
    context->verbs.create_qp_ex = op_create_qp_ex;
    context->verbs.context = (struct ibv_context){.device = device,
                                                  .ops = here.instant ? instant_ops : carrying_ops,
                                                  .cmd_fd = -1,
                                                  .async_fd = context->async.fd,
                                                  .num_comp_vectors = 4,
                                                  .abi_compat = __VERBS_ABI_IS_EXTENDED};
    LIST_INSERT_HEAD(&contexts, context, entry);
    fabric_count(OBJ_CONTEXT, 1);
    return &context->verbs.context;
}

/* What was left on the context stays counted, but must never touch it again. */
static void orphan_if_on(struct qp *qp, void *context)
{
    if (qp->ibv.context == context)
        qp_reset(qp);
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
    if (fabric_call(CALL_ibv_close_device))
        return -1;
    NIC_LOCK();
    struct context *own = context_of(context);
    qp_for_each(orphan_if_on, context);
    LIST_REMOVE(own, entry);
    if (!device_any_is_open()) {
        counters_publish();
        engine_settle();
    }
    events_close(&own->async);
    free(own);
    fabric_count(OBJ_CONTEXT, -1);
    return 0;
}

EXPORT int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    if (device_call(context, CALL_ibv_query_device))
        return errno;
    const struct host *host = here.host;
    *device_attr = (struct ibv_device_attr){
        .node_guid = ibv_get_device_guid(context->device),
        .sys_image_guid = ibv_get_device_guid(context->device),
        .vendor_id = strncmp(context->device->name, "mlx5", 4) == 0 ? 0x02c9 : 0,
        .max_mr_size = UINT64_MAX,
        .page_size_cap = 4096,
        .max_qp = (int)host->max_qp,
        .max_qp_wr = (int)host->max_qp_wr,
        .device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_PORT_ACTIVE_EVENT,
        .max_sge = MAX_SGE,
        .max_sge_rd = MAX_SGE,
        .max_cq = MANY,
        .max_cqe = (int)host->max_cqe,
        .max_mr = MANY,
        .max_pd = MANY,
        .max_qp_rd_atom = (int)host->max_rd_atomic,
        .max_qp_init_rd_atom = (int)host->max_rd_atomic,
        .max_res_rd_atom = MANY,
        .atomic_cap = host->atomics ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE,
        .max_ah = MANY,
        .max_srq = (int)host->max_srq,
        .max_srq_wr = host->max_srq ? (int)host->max_qp_wr : 0,
        .max_srq_sge = MAX_SGE,
        .max_pkeys = MAX_PKEYS,
        .phys_port_cnt = 1,
    };
    const struct port *port = context_of(context)->port;
    if (port_is_efa(port)) {
        device_attr->vendor_id = 0x1d0f;
        device_attr->max_qp_rd_atom = device_attr->max_qp_init_rd_atom = device_attr->max_srq = 0;
        device_attr->atomic_cap = IBV_ATOMIC_NONE;
    }
    memcpy(device_attr->fw_ver, port->firmware, sizeof(port->firmware));
    return 0;
}
