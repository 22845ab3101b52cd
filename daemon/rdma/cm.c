#include "rdma/cm.h"

#include <arpa/inet.h>
#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/offload.h"
#include "rdma/sysfs.h"

enum {
    DIALS_AT_ONCE = 16,
    BACKLOG = 128,
    RESOLVE_TIMEOUT_MS = 4000,
};

#define SILENCE_NS (8 * NS_PER_S)

/* The private data of a connection request, big-endian. */
struct greeting {
    uint64_t secret;
    uint64_t index;
};

/* The queue pairs stay the caller's, on the test's own device context, so the ids have none
 * attached and their states are changed here. */
struct cm_connection {
    struct rdma_cm_id *id;
    struct cm_pair pair;
    bool established;
};

struct cm {
    const struct open_port *nic;
    uint64_t secret;
    struct rdma_event_channel *channel;
    struct rdma_cm_id *listener;
    struct cm_connection *connections; /* the dialled ones, then the accepted ones */
    unsigned count;
    unsigned to_dial;
    unsigned dialled;
    unsigned answered;
    unsigned established;
};

#define LOOK_EVERY_NS (2 * NS_PER_S)

/* librdmacm keeps each device that it has used open, and has no call to close one. A driver that
 * waits for its users could then never be removed. But the library does let go of a device that is
 * missing when it next reads the list, provided that another is left. So a thread makes it reread
 * the list whenever that changes, until the process exits. */
static struct {
    pthread_once_t once;
    pthread_t thread;
    struct interrupt exiting;
    uint64_t seen;
} watch = {.once = PTHREAD_ONCE_INIT};

/* Differs when a device comes or goes, since the kernel numbers each anew. */
static uint64_t fingerprint(void)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    uint64_t sum = 0;
    for (size_t i = 0; list && list[i]; i++)
        sum += (UINT64_C(1) << 32) + (uint32_t)ibv_get_device_index(list[i]);
    if (list)
        ibv_free_device_list(list);
    return sum;
}

static void *follow_devices(void *unused)
{
    struct fault fault = {0};
    while (interrupt_wait(&watch.exiting, -1, 0, clock_now_ns() + LOOK_EVERY_NS, &fault) ==
           WAIT_TIMEOUT) {
        uint64_t now = fingerprint();
        struct ibv_context **devices = now != watch.seen ? rdma_get_devices(NULL) : NULL;
        if (devices)
            rdma_free_devices(devices);
        watch.seen = now;
    }
    return unused;
}

static void stop_watching(void)
{
    interrupt_raise(&watch.exiting);
    pthread_join(watch.thread, NULL);
    interrupt_close(&watch.exiting);
}

static void start_watching(void)
{
    watch.seen = fingerprint();
    if (!interrupt_open(&watch.exiting) ||
        offload_spawn(&watch.thread, "cm devices", follow_devices, NULL) != 0 ||
        atexit(stop_watching) != 0)
        log_warning("cannot watch the devices of librdmacm; removing one may wait for a restart");
}

static bool succeeded(int result, const char *call, struct fault *fault)
{
    return result == 0 || fault_call(fault, call, errno);
}

static bool start_listening(struct cm *cm, struct fault *fault)
{
    struct sockaddr_storage address;
    cm->channel = rdma_create_event_channel();
    if (!cm->channel) {
        fault_set(fault, FAULT_UNSUPPORTED, "the connection manager is not available (errno %d)",
                  errno);
        return fault_hint(fault, "Load the rdma_ucm module, and let the daemon open "
                                 "/dev/infiniband/rdma_cm.");
    }
    pthread_once(&watch.once, start_watching);
    return open_port_set_nonblocking(cm->channel->fd, fault) &&
           open_port_address(cm->nic, &cm->nic->local, 0, &address, fault) &&
           succeeded(rdma_create_id(cm->channel, &cm->listener, NULL, RDMA_PS_TCP),
                     "rdma_create_id", fault) &&
           succeeded(rdma_bind_addr(cm->listener, (struct sockaddr *)&address), "rdma_bind_addr",
                     fault) &&
           succeeded(rdma_listen(cm->listener, BACKLOG), "rdma_listen", fault);
}

struct cm *cm_new(const struct open_port *nic, uint64_t secret, int *port, struct fault *fault)
{
    struct cm *cm = calloc(1, sizeof *cm);
    if (!cm) {
        fault_call(fault, "calloc", ENOMEM);
        return NULL;
    }
    cm->nic = nic;
    cm->secret = secret;
    if (!start_listening(cm, fault)) {
        cm_free(cm);
        return NULL;
    }
    *port = ntohs(rdma_get_src_port(cm->listener));
    return cm;
}

static bool dial(struct cm *cm, int remote_port, struct fault *fault)
{
    struct cm_connection *connection = &cm->connections[cm->dialled++];
    struct sockaddr_storage from;
    struct sockaddr_storage to;
    uint8_t tos = (uint8_t)cm->nic->traffic_class;
    return open_port_address(cm->nic, &cm->nic->local, 0, &from, fault) &&
           open_port_address(cm->nic, &cm->nic->remote, remote_port, &to, fault) &&
           succeeded(rdma_create_id(cm->channel, &connection->id, connection, RDMA_PS_TCP),
                     "rdma_create_id", fault) &&
           succeeded(rdma_set_option(connection->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos,
                                     sizeof tos),
                     "rdma_set_option", fault) &&
           succeeded(rdma_resolve_addr(connection->id, (struct sockaddr *)&from,
                                       (struct sockaddr *)&to, RESOLVE_TIMEOUT_MS),
                     "rdma_resolve_addr", fault);
}

static struct rdma_conn_param parameters(const struct cm_connection *connection)
{
    const struct qp_settings *settings = &connection->pair.settings;
    return (struct rdma_conn_param){
        .responder_resources = (uint8_t)settings->outstanding_reads,
        .initiator_depth = (uint8_t)settings->outstanding_reads,
        .retry_count = (uint8_t)settings->retry_count,
        .rnr_retry_count = QP_RNR_RETRY_FOR_EVER,
        .srq = connection->pair.qp->srq != NULL,
        .qp_num = connection->pair.qp->qp_num,
    };
}

static bool enter_state(const struct cm *cm, const struct cm_connection *connection,
                        enum ibv_qp_state state, struct fault *fault)
{
    struct ibv_qp_attr attr = {.qp_state = state};
    int mask;
    if (!succeeded(rdma_init_qp_attr(connection->id, &attr, &mask), "rdma_init_qp_attr", fault))
        return false;
    qp_apply_settings(&attr, cm->nic, &connection->pair.settings);
    return qp_modify(connection->pair.qp, &attr, mask, cm->nic, fault);
}

/* An iWARP driver moves the queue pair itself, as its TCP connection comes up. */
static bool make_ready(const struct cm *cm, const struct cm_connection *connection,
                       struct fault *fault)
{
    return cm->nic->local.fabric == FABRIC_IWARP ||
           (enter_state(cm, connection, IBV_QPS_RTR, fault) &&
            enter_state(cm, connection, IBV_QPS_RTS, fault));
}

static bool send_request(const struct cm *cm, struct cm_connection *connection, struct fault *fault)
{
    char device[IBV_SYSFS_NAME_MAX];
    device_name(connection->id->verbs->device, device);
    if (connection->id->verbs->device != cm->nic->context->device)
        return fault_set(fault, FAULT_NO_COMMON_NETWORK,
                         "the connection manager routes %s through %s, not through %s",
                         cm->nic->remote.ip, device, cm->nic->local.device);
    struct greeting greeting = {htobe64(cm->secret),
                                htobe64((uint64_t)(connection - cm->connections))};
    struct rdma_conn_param request = parameters(connection);
    request.private_data = &greeting;
    request.private_data_len = sizeof greeting;
    return succeeded(rdma_connect(connection->id, &request), "rdma_connect", fault);
}

/* The connection that a request is for; NULL when it is not from this test. */
static struct cm_connection *connection_for_request(const struct cm *cm,
                                                    const struct rdma_conn_param *request)
{
    struct greeting greeting;
    if (request->private_data_len < sizeof greeting)
        return NULL;
    memcpy(&greeting, request->private_data, sizeof greeting);
    uint64_t index = be64toh(greeting.index);
    if (be64toh(greeting.secret) != cm->secret || index >= cm->count - cm->to_dial)
        return NULL;
    struct cm_connection *connection = &cm->connections[cm->to_dial + index];
    return connection->id ? NULL : connection;
}

static bool accept_request(const struct cm *cm, struct cm_connection *connection,
                           struct rdma_cm_id *id, struct fault *fault)
{
    if (!connection) {
        rdma_reject(id, NULL, 0);
        rdma_destroy_id(id);
        return true;
    }
    connection->id = id;
    id->context = connection;
    struct rdma_conn_param reply = parameters(connection);
    return make_ready(cm, connection, fault) &&
           succeeded(rdma_accept(id, &reply), "rdma_accept", fault);
}

static bool mark_established(struct cm *cm, struct cm_connection *connection)
{
    connection->established = true;
    cm->established++;
    cm->answered += connection < cm->connections + cm->to_dial;
    return true;
}

static bool handle_event(struct cm *cm, struct rdma_cm_event *received, struct fault *fault)
{
    struct rdma_cm_event event = *received;
    struct cm_connection *connection = event.event == RDMA_CM_EVENT_CONNECT_REQUEST
                                           ? connection_for_request(cm, &event.param.conn)
                                           : event.id->context;
    rdma_ack_cm_event(received); /* first, since destroying an id waits for it */

    switch (event.event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        return succeeded(rdma_resolve_route(event.id, RESOLVE_TIMEOUT_MS), "rdma_resolve_route",
                         fault);
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return send_request(cm, connection, fault);
    case RDMA_CM_EVENT_CONNECT_REQUEST:
        return accept_request(cm, connection, event.id, fault);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
        return make_ready(cm, connection, fault) &&
               (cm->nic->local.fabric == FABRIC_IWARP ||
                succeeded(rdma_establish(event.id), "rdma_establish", fault)) &&
               mark_established(cm, connection);
    case RDMA_CM_EVENT_ESTABLISHED:
        return connection->established || mark_established(cm, connection);
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
        return true;
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
        return fault_set(fault, FAULT_DEVICE_LOST, "%s was removed", cm->nic->local.device);
    default:
        return fault_set(fault, FAULT_RDMA_PATH_BLOCKED,
                         "the connection manager reports %s (status %d) for %s",
                         rdma_event_str(event.event), event.status, cm->nic->remote.ip);
    }
}

static bool await_event(struct cm *cm, const struct interrupt *interrupt, struct fault *fault)
{
    int64_t deadline_ns = clock_now_ns() + SILENCE_NS;
    while (interrupt_wait(interrupt, cm->channel->fd, POLLIN, deadline_ns, fault) == WAIT_READY) {
        struct rdma_cm_event *event;
        if (rdma_get_cm_event(cm->channel, &event) == 0)
            return handle_event(cm, event, fault);
        if (errno != EAGAIN)
            return fault_call(fault, "rdma_get_cm_event", errno);
    }
    return fault_set(fault, FAULT_RDMA_PATH_BLOCKED,
                     "the connection manager got no answer from %s; %u of %u connections came up",
                     cm->nic->remote.ip, cm->established, cm->count);
}

bool cm_connect(struct cm *cm, int remote_port, struct cm_pairs dialled, struct cm_pairs accepted,
                const struct interrupt *interrupt, struct fault *fault)
{
    cm->connections = calloc(dialled.count + accepted.count, sizeof *cm->connections);
    if (!cm->connections)
        return fault_call(fault, "calloc", ENOMEM);
    cm->to_dial = dialled.count;
    cm->count = dialled.count + accepted.count;
    for (unsigned i = 0; i < cm->count; i++)
        cm->connections[i].pair =
            i < dialled.count ? dialled.items[i] : accepted.items[i - dialled.count];

    bool ok = true;
    while (ok && cm->established < cm->count) {
        bool may_dial = cm->dialled < cm->to_dial && cm->dialled - cm->answered < DIALS_AT_ONCE;
        ok = may_dial ? dial(cm, remote_port, fault) : await_event(cm, interrupt, fault);
    }
    return ok;
}

void cm_disconnect(struct cm *cm)
{
    for (unsigned i = 0; cm && i < cm->count; i++)
        if (cm->connections[i].established)
            rdma_disconnect(cm->connections[i].id);
}

void cm_free(struct cm *cm)
{
    if (!cm)
        return;
    for (unsigned i = 0; i < cm->count; i++)
        if (cm->connections[i].id)
            rdma_destroy_id(cm->connections[i].id);
    if (cm->listener)
        rdma_destroy_id(cm->listener);
    if (cm->channel)
        rdma_destroy_event_channel(cm->channel);
    free(cm->connections);
    free(cm);
}
