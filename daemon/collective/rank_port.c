#include "collective/rank_port.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/offload.h"
#include "collective/rank_path.h"

#define HEALTH_CHECK_NS (500 * NS_PER_MS)
/* What a timed run may take beyond the host's limit, since its operations are counted beforehand.
 */
#define OVERRUN_S 10

static bool refuse(const char *what, struct fault *fault)
{
    return fault_set(fault, FAULT_PEER_INCOMPATIBLE, "the coordinator sent %s", what);
}

/* ---- Opening ---- */

static bool describe_own_port(struct rank_port *port, struct fault *fault)
{
    json_decref(port->own_json);
    port->own_json = port_list_to_json(&port->own);
    return port->own_json || fault_call(fault, "calloc", ENOMEM);
}

static bool find_own_port(struct rank_port *port, const struct rank_port_order *order,
                          struct fault *fault)
{
    if (!port_list_read(port->config, 0, &port->host))
        return fault_call(fault, "calloc", ENOMEM);
    for (size_t i = 0; i < port->host.port_count; i++) {
        struct port *found = &port->host.ports[i];
        if (found->excluded || found->number != order->port ||
            strcmp(found->device, order->device) != 0)
            continue;
        port->own =
            (struct port_list){.most_qps = port->host.most_qps, .ports = found, .port_count = 1};
        text_copy(port->own.host, sizeof port->own.host, port->host.host);
        return describe_own_port(port, fault);
    }
    fault_set(fault, FAULT_NO_DEVICE, "%s has no usable port %d of %s%s%s", port->host.host,
              order->port, order->device, port->host.trouble[0] ? "; it cannot use " : "",
              port->host.trouble);
    return false;
}

static void start_counting(struct rank_port *port)
{
    counter_window_start(&port->counting, &port->nic);
    traffic_watch_mark(&port->watch, &port->counting);
}

static bool await_idle(struct rank_port *port, struct fault *fault)
{
    const struct request *request = port->request;
    int64_t spare_ns = clock_ns(fmax(request->timeout_s - request_traffic_s(request), 0));
    int64_t deadline_ns = clock_now_ns() + (request->if_in_use == IF_IN_USE_WAIT ? spare_ns : 0);
    for (bool again = false;; again = true) {
        struct port_load load = {0};
        load.bits_per_s =
            traffic_watch_look(&port->watch, again, spare_ns / 3, port->interrupt, fault);
        if (fault->code != FAULT_NONE || load.bits_per_s == 0)
            return fault->code == FAULT_NONE;
        if (clock_now_ns() >= deadline_ns) {
            text_copy(load.unseen, sizeof load.unseen, port->watch.unseen);
            traffic_watch_refuse(&load, &port->nic.local, fault);
            return false;
        }
        start_counting(port);
    }
}

static bool open_device(struct rank_port *port, const struct rank_port_order *order,
                        struct fault *fault)
{
    struct open_port *nic = &port->nic;
    struct traffic_terms terms = {.yields = port->request->if_in_use != IF_IN_USE_RUN,
                                  .counts_arrivals = true};
    port->has_interrupts = true;
    bool halts = interrupt_open(&port->halt);
    if (!interrupt_open(&port->finished) || !halts)
        return fault_call(fault, "eventfd", errno);
    if (!find_own_port(port, order, fault) ||
        !rank_path_choose(&port->own, &port->own, true, port->request, nic, fault) ||
        !placement_choose(&port->placement, port->request->sides[ROLE_LOCAL].cpus,
                          nic->local.numa_node, fault) ||
        !placement_enter(&port->placement, port->index, fault) || !open_port_init(nic, fault) ||
        !traffic_watch_open(&port->watch, nic, &terms, port->interrupt, fault))
        return false;
    start_counting(port);
    return !terms.yields || await_idle(port, fault);
}

/* ---- Preparing and connecting ---- */

/* The last bound of what it has caused. Once it is cut short, peers may use up their credits. */
static struct volume volume_so_far(const struct rank_port *port, bool cut_short, int64_t *polled_ns)
{
    const struct request_list *sizes = &port->request->size_bytes;
    int64_t largest = 0;
    for (size_t i = 0; i < sizes->count; i++)
        largest = number_max(largest, sizes->items[i]);
    struct volume volume =
        messenger_volume(port->messenger, port->status.mtu,
                         collective_share(port->queues.group.ranks, (uint64_t)largest), polled_ns);
    if (!cut_short)
        memcpy(volume.posted, volume.most, sizeof volume.posted);
    return volume;
}

static void end_traffic(struct rank_port *port, bool cut_short)
{
    int64_t polled_ns;
    if (!port->messenger)
        return;
    struct volume volume = volume_so_far(port, cut_short, &polled_ns);
    traffic_watch_end_volume(&port->watch, &volume);
}

static void drop_queues(struct rank_port *port)
{
    end_traffic(port, port->run.sizes != NULL);
    messenger_free(port->messenger);
    port->messenger = NULL;
    rank_queues_close(&port->queues);
    port->status.address = (struct rank_address){0};
}

static bool prepare(struct rank_port *port, const struct rank_port_order *order,
                    struct fault *fault)
{
    struct rank_queues *queues = &port->queues;
    drop_queues(port);
    if (order->ranks < 2)
        return true;
    if (order->rank >= order->ranks ||
        order->ranks > (port->kind == COLLECTIVE_ALL_TO_ALL ? RANK_MAX_ALL_TO_ALL : RANK_MAX_RING))
        return refuse("a rank that is out of range", fault);
    /* What the port went through while it waited is no part of the collective. */
    if (!open_port_forget_flaps(&port->nic, fault) || !open_port_check(&port->nic, fault))
        return false;
    start_counting(port);
    queues->nic = &port->nic;
    queues->group = (struct collective_group){port->kind, order->ranks, order->rank};
    queues->qps_per_peer = order->qps ? order->qps : 1;
    if (!rank_queues_open(queues, port->request, &port->config->limits, port->interrupt, fault))
        return false;
    port->status.address = queues->address;
    port->status.address.port = port->own_json;
    return true;
}

static bool check_allowed(const struct allowlist *list, uint64_t digest, const char *host,
                          struct fault *fault)
{
    if (allowlist_is_empty(list) || allowlist_digest(list) == digest ||
        allowlist_has_peer(list, host))
        return true;
    fault_set(fault, FAULT_PEER_UNAUTHORIZED, "it is not in this host's allow_peers");
    return fault_hint(fault, "List it there by this name, or give the coordinator the same list.");
}

/* `path` is the last peer's, whose lookups serve again if this one has the same local address. */
static bool find_path(struct rank_port *port, uint32_t index, const struct rank_peer *peer,
                      struct open_port *path, struct fault *fault)
{
    struct collective_group group = port->queues.group;
    struct messenger_link *link = &port->messenger->links[index];
    const struct open_port last = *path;
    struct port_list theirs;
    bool found = port_list_from_json(peer->address.port, &theirs) && theirs.port_count == 1 &&
                 peer->address.qpn_count == port->queues.qps_per_peer && peer->address.credits >= 2;
    if (found) {
        text_append(link->name, sizeof link->name, " (%s port %d)", theirs.ports->device,
                    theirs.ports->number);
        found =
            rank_path_choose(&port->own, &theirs, group.rank < collective_peer_rank(group, index),
                             port->request, path, fault);
    } else {
        refuse("an address that cannot be read", fault);
    }
    port_list_clear(&theirs);
    if (!found || last.local.gid_index != path->local.gid_index ||
        (path->pkey >= 0 && pkey_partition(last.pkey) != pkey_partition(path->pkey)))
        return found && open_port_look_up(path, fault);
    path->pkey = last.pkey;
    return true;
}

static bool connect_peer(struct rank_port *port, uint32_t index, const struct rank_peer *peer,
                         struct open_port *path, struct fault *fault)
{
    struct messenger_link *link = &port->messenger->links[index];
    uint32_t pairs = port->queues.qps_per_peer;
    if (!find_path(port, index, peer, path, fault))
        return false;
    link->buffer = peer->address.buffer;
    link->key = peer->address.key;
    link->mtu = (uint32_t)path->mtu;
    port->status.mtu = (int)number_min(port->status.mtu, path->mtu);
    for (uint32_t i = 0; i < pairs; i++)
        port->messenger->pairs[(size_t)index * pairs + i].credits = peer->address.credits;
    return rank_queues_connect(&port->queues, index, peer, path, port->request, fault);
}

static bool heed_routes(struct rank_port *port, const struct rank_port_order *order)
{
    struct collective_group group = port->queues.group;
    bool changed = false;
    for (uint32_t i = 0; i < order->peer_count && !port->interrupt->raised; i++) {
        struct port_list theirs;
        if (port_list_from_json(order->peers[i].address.port, &theirs) && theirs.port_count == 1)
            changed |= rank_path_heed_routes(
                &port->own, &theirs, group.rank < collective_peer_rank(group, i), port->request);
        port_list_clear(&theirs);
    }
    return changed;
}

static bool connect_peers(struct rank_port *port, const struct rank_port_order *order,
                          uint64_t allow_peers, struct fault *fault)
{
    if (order->peer_count != collective_peer_count(port->queues.group))
        return refuse("the wrong number of peers", fault);
    if ((port->status.has_new_address = heed_routes(port, order))) {
        drop_queues(port);
        return describe_own_port(port, fault);
    }
    if (!(port->messenger = messenger_new(&port->queues, port->request, &port->halt)))
        return fault_call(fault, "calloc", ENOMEM);
    port->status.mtu = port->nic.mtu;
    traffic_watch_begin_run(&port->watch, RANK_CHUNK_BYTES);
    struct open_port path = port->nic;
    for (uint32_t i = 0; i < order->peer_count && interrupt_check(port->interrupt, fault); i++) {
        const struct rank_peer *peer = &order->peers[i];
        struct messenger_link *link = &port->messenger->links[i];
        text_copy(link->name, sizeof link->name, peer->host);
        if (check_allowed(&port->config->allow_peers, allow_peers, peer->host, fault) &&
            connect_peer(port, i, peer, &path, fault))
            continue;
        if (fault->code == FAULT_RDMA_PATH_BLOCKED)
            fault->side = FAULT_SIDE_PATH;
        messenger_fail_link(port->messenger, i, fault);
        *fault = port->messenger->fault;
        return false;
    }
    return fault->code == FAULT_NONE;
}

/* ---- Traffic ----
 * Reading a NIC's counters can take longer than its queues last, so a worker moves the traffic. */

static void *work(void *arg)
{
    struct rank_port *port = arg;
    if (port->run.sizes)
        rank_run(port->messenger, port->request, &port->run);
    else
        rank_probe(port->messenger);
    interrupt_raise(&port->finished);
    return NULL;
}

static bool check_port(struct rank_port *port, int64_t *checked_ns, struct fault *fault)
{
    bool thorough = clock_now_ns() - *checked_ns >= HEALTH_CHECK_NS;
    if (thorough) {
        *checked_ns = clock_now_ns();
        traffic_watch_note_probe(&port->watch, (double)port->run.bytes_per_s);
    }
    if (!(thorough ? open_port_check : open_port_check_events)(&port->nic, fault))
        return false;
    int64_t polled_ns;
    struct volume volume = volume_so_far(port, false, &polled_ns);
    return traffic_watch_update_volume(&port->watch, &volume, polled_ns, fault);
}

static bool check_limit(const struct rank_port *port, int64_t began_ns, struct fault *fault)
{
    int64_t limit_s = port->config->limits.duration_s;
    int64_t allowed_s = port->request->iterations > 0 ? limit_s : 2 * limit_s + OVERRUN_S;
    return !port->run.sizes || clock_now_ns() - began_ns < allowed_s * NS_PER_S ||
           fault_set(fault, FAULT_LIMIT_EXCEEDED,
                     "the operations did not finish within this host's limit of %lld s (duration_s "
                     "under [limits] in its config)",
                     (long long)limit_s);
}

static bool supervise(struct rank_port *port, struct fault *fault)
{
    pthread_t worker;
    interrupt_clear(&port->halt);
    interrupt_clear(&port->finished);
    int error = offload_spawn(&worker, "worker", work, port);
    if (error)
        return fault_call(fault, "starting a thread", error);
    int64_t began_ns = clock_now_ns(), checked_ns = began_ns;
    int64_t period_ns = traffic_watch_period_ns(&port->watch);
    while (interrupt_wait(port->interrupt, port->finished.fd, POLLIN, clock_now_ns() + period_ns,
                          fault) == WAIT_TIMEOUT &&
           check_port(port, &checked_ns, fault) && check_limit(port, began_ns, fault))
        continue;
    interrupt_raise(&port->halt);
    pthread_join(worker, NULL);

    /* A fault of the port explains one of its links, and either says more than a cancellation. */
    const struct fault *told = &port->messenger->fault;
    if (fault->code == FAULT_CANCELLED)
        *fault = (struct fault){0};
    if (fault->code == FAULT_NONE && told->code != FAULT_NONE && open_port_check(&port->nic, fault))
        *fault = *told;
    return fault->code == FAULT_NONE;
}

static void run(struct rank_port *port, struct fault *fault)
{
    struct rank_port_status *status = &port->status;
    if (!(port->run.sizes =
              calloc(port->request->size_bytes.count + 1, sizeof(struct rank_size)))) {
        fault_call(fault, "calloc", ENOMEM);
        return;
    }
    bool finished = supervise(port, fault);
    status->sizes = port->run.sizes;
    status->sizes_done = status->size_count = port->run.sizes_done;
    end_traffic(port, !finished);
    if (finished)
        traffic_watch_await_counters(&port->watch, port->interrupt);
    struct side_readings readings = {0};
    counter_window_finish(&port->counting, &port->nic, &readings, fault);
    traffic_watch_finish(&port->watch, &port->counting, &readings);
    summary_take_readings(&status->end, &readings.changes, readings.load.bits_per_s);
    counters_free(&readings.changes);
    text_copy(status->end.device, sizeof status->end.device, port->nic.local.device);
    text_copy(status->end.rail, sizeof status->end.rail, port->nic.local.rail);
    status->end.port = port->nic.local.port;
}

/* Only when the messenger's fault is the one that is told. */
static void list_failed_ranks(struct rank_port *port)
{
    const struct messenger *messenger = port->messenger;
    struct rank_port_status *status = &port->status;
    if (!messenger || status->fault.code == FAULT_NONE ||
        status->fault.code != messenger->fault.code)
        return;
    status->failed_ranks = calloc(messenger->link_count, sizeof *status->failed_ranks);
    for (uint32_t peer = 0; status->failed_ranks && peer < messenger->link_count; peer++)
        if (messenger->links[peer].failed)
            status->failed_ranks[status->failed_rank_count++] =
                collective_peer_rank(port->queues.group, peer);
}

static void forget_fault(struct rank_port_status *status)
{
    free(status->failed_ranks);
    status->failed_ranks = NULL;
    status->failed_rank_count = 0;
    status->fault = (struct fault){0};
}

void rank_port_perform(struct rank_port *port, const struct rank_order *order)
{
    const struct rank_port_order *own = &order->ports[port->index];
    struct fault *fault = &port->status.fault;
    if (order->step == RANK_OPEN) {
        if (!open_device(port, own, fault))
            rank_port_close(port);
        return;
    }
    if (order->step == RANK_PREPARE && port->nic.context) {
        forget_fault(&port->status);
        port->status.has_new_address = false;
        prepare(port, own, fault);
        return;
    }
    if (fault->code != FAULT_NONE || !port->queues.nic)
        return;
    port->status.address = (struct rank_address){0};
    if (order->step == RANK_CONNECT)
        connect_peers(port, own, order->allow_peers, fault);
    else if (order->step == RANK_PROBE)
        supervise(port, fault);
    else
        run(port, fault);
    list_failed_ranks(port);
}

void rank_port_close(struct rank_port *port)
{
    drop_queues(port);
    counter_window_discard(&port->counting);
    traffic_watch_close(&port->watch, false);
    open_port_close(&port->nic);
    if (port->placement.moves)
        placement_leave();
    port->placement.moves = false;
}

void rank_port_clear(struct rank_port *port)
{
    if (port->has_interrupts) {
        interrupt_close(&port->halt);
        interrupt_close(&port->finished);
    }
    for (size_t i = 0; port->run.sizes && i <= port->run.sizes_done; i++)
        free(port->run.sizes[i].links);
    free(port->run.sizes);
    forget_fault(&port->status);
    json_decref(port->own_json);
    port_list_clear(&port->host);
}
