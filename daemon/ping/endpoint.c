#include "ping/endpoint.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/number.h"
#include "base/offload.h"
#include "engine/delays.h"
#include "host/port_counters.h"

#define OPENING 0
#define CLOSING (REQUEST_PING_ITERATIONS + 1)
#define LOST_AFTER_NS (200 * NS_PER_MS)
#define ROUTE_AGE_NS (60 * NS_PER_S)

/* A timed datagram ends after `step`. Numbers are in network order. */
struct ping_head {
    uint8_t id[7]; /* random for each ping */
    uint8_t step;
    struct ping_address caller; /* where to answer, with the key of the endpoint that is called */
    uint32_t flow_label;
    uint8_t traffic_class;
    uint8_t service_level;
    uint64_t waited_ns; /* in an answer: for how long its thread has ever waited for a CPU */
};

_Static_assert(sizeof(struct ping_head) == DATAGRAM_HEAD_BYTES &&
                   offsetof(struct ping_head, caller) == REQUEST_SMALL_BYTES,
               "a ping's head has the sizes that its figures state");

/* One of the endpoint's two queue pairs, with what it has added to the port's traffic. */
struct ping_end {
    struct datagram_qp *qp;
    struct own_source source;
};

struct ping_endpoint {
    struct open_port nic;
    struct ping_address address;
    struct port_usage *usage;
    struct interrupt stop;
    struct counted_port counted;
    struct counters damage; /* which counters to read */
    struct ping_end prober;
    _Atomic int64_t renewed_ns;

    struct ping_end responder;
    struct mesh_probes *mesh;                   /* on the responder's queue pair; may be NULL */
    struct ping_head expected[DATAGRAM_ROUTES]; /* the next datagram of each route's ping */
    pthread_t thread;
    bool has_thread;
    atomic_bool failed;
    _Atomic int64_t answered_ns;
};

/* Tests on this port must not take a ping for others' traffic, nor be slowed by many pings. */
static bool admit(struct ping_endpoint *endpoint, struct ping_end *end)
{
    double bytes = 2.0 * (endpoint->nic.local.mtu + DATAGRAM_WIRE_BYTES) +
                   REQUEST_PING_ITERATIONS * (REQUEST_SMALL_BYTES + DATAGRAM_WIRE_BYTES);
    pthread_mutex_lock(&endpoint->usage->lock);
    double most = end->source.most[0] + bytes;
    int64_t now_ns = clock_now_ns();
    bool admitted = port_usage_admit_ping(endpoint->usage, bytes, now_ns);
    if (admitted)
        foreign_bound_source(&endpoint->usage->foreign, &end->source, (double[]){most, most},
                             OWN_FOR_GOOD, (double[]){0, 0}, now_ns);
    pthread_mutex_unlock(&endpoint->usage->lock);
    return admitted;
}

/* What was admitted has passed. */
static void settle(struct ping_endpoint *endpoint, struct ping_end *end)
{
    pthread_mutex_lock(&endpoint->usage->lock);
    foreign_bound_source(&endpoint->usage->foreign, &end->source, end->source.most, OWN_FOR_GOOD,
                         end->source.most, clock_now_ns());
    pthread_mutex_unlock(&endpoint->usage->lock);
}

static int find_route(const struct ping_endpoint *endpoint, struct ping_end *end,
                      const struct ping_address *to, const struct ping_head *head)
{
    struct datagram_route route = {.flow_label = be32toh(head->flow_label),
                                   .qpn = be32toh(to->qpn),
                                   .lid = be16toh(to->lid),
                                   .grh_required = to->grh_required,
                                   .traffic_class = head->traffic_class,
                                   .service_level = head->service_level};
    memcpy(route.gid.raw, to->gid, sizeof to->gid);
    return datagram_find_route(end->qp, &route,
                               number_max(endpoint->renewed_ns, clock_now_ns() - ROUTE_AGE_NS));
}

static int size_of_step(const struct ping_endpoint *endpoint, int step)
{
    return step == OPENING || step == CLOSING ? endpoint->nic.local.mtu : REQUEST_SMALL_BYTES;
}

/* Answering. */

/* The route of the ping that `head` opens or continues, or -1. */
static int find_caller(struct ping_endpoint *endpoint, const struct ping_head *head)
{
    if (head->step == OPENING)
        return head->caller.key == endpoint->address.key && admit(endpoint, &endpoint->responder)
                   ? find_route(endpoint, &endpoint->responder, &head->caller, head)
                   : -1;
    for (int route = 0; head->step <= CLOSING && route < DATAGRAM_ROUTES; route++)
        if (memcmp(&endpoint->expected[route], head, REQUEST_SMALL_BYTES) == 0)
            return route;
    return -1;
}

/* Returns whether the ping's next datagram is about to come. */
static bool answer(struct ping_endpoint *endpoint, struct ping_head *head, int bytes)
{
    int route = bytes == size_of_step(endpoint, head->step) ? find_caller(endpoint, head) : -1;
    if (route < 0)
        return false;
    if (bytes > REQUEST_SMALL_BYTES)
        head->waited_ns = htobe64((uint64_t)delays_waited_ns());
    if (head->step == CLOSING)
        endpoint->answered_ns = clock_now_ns();
    datagram_send(endpoint->responder.qp, route, head, (uint32_t)bytes);
    if (head->step++ == CLOSING)
        settle(endpoint, &endpoint->responder);
    endpoint->expected[route] = *head;
    return head->step <= CLOSING;
}

static void *run_responder(void *arg)
{
    struct ping_endpoint *endpoint = arg;
    struct ping_head head;
    struct mesh_probes *mesh = endpoint->mesh;
    int64_t due_ns = mesh ? mesh_probes_run(mesh) : INT64_MAX;
    bool in_ping = false;
    int bytes;
    while ((bytes = datagram_receive(endpoint->responder.qp, &head, &endpoint->stop, due_ns,
                                     in_ping)) != DATAGRAM_FAILED) {
        if (mesh)
            due_ns = mesh_probes_run(mesh);
        in_ping = bytes >= 0 && !(mesh && mesh_probes_take(mesh, &head, bytes)) &&
                  answer(endpoint, &head, bytes);
    }
    endpoint->failed = true;
    return NULL;
}

/* Probing. */

/* Returns when the answer came, or 0. Answers to earlier pings are passed over. */
static int64_t exchange(struct ping_endpoint *endpoint, int route, const struct ping_head *head,
                        struct ping_head *answer, int64_t deadline_ns)
{
    struct datagram_qp *qp = endpoint->prober.qp;
    int size = size_of_step(endpoint, head->step);
    int bytes = datagram_send(qp, route, head, (uint32_t)size) ? 0 : -1;
    deadline_ns = number_min(deadline_ns, clock_now_ns() + LOST_AFTER_NS);
    while (bytes >= 0 && (bytes != size || memcmp(answer, head, REQUEST_SMALL_BYTES) != 0))
        bytes = datagram_receive(qp, answer, &endpoint->stop, deadline_ns, true);
    return bytes < 0 ? 0 : clock_now_ns();
}

/* For a ping whose `head` got no answer in time. The peer answers in order, so that datagram was
 * lost, and not late, if the opening of a new ping is answered first. */
static struct ping_figures confirm_loss(struct ping_endpoint *endpoint, int route,
                                        const struct ping_head *head, int64_t deadline_ns)
{
    struct datagram_qp *qp = endpoint->prober.qp;
    struct ping_head later = *head;
    struct ping_head answer;
    later.id[0]++;
    later.step = OPENING;
    bool lost =
        admit(endpoint, &endpoint->prober) &&
        datagram_send(qp, route, &later, (uint32_t)size_of_step(endpoint, OPENING)) &&
        datagram_receive(qp, &answer, &endpoint->stop,
                         number_min(deadline_ns, clock_now_ns() + LOST_AFTER_NS), true) > 0 &&
        memcmp(&answer, &later, REQUEST_SMALL_BYTES) == 0;
    return (struct ping_figures){.lossy = true, .lost_trip = lost ? head->step : 0};
}

static int compare_times(const void *left, const void *right)
{
    int64_t difference = *(const int64_t *)left - *(const int64_t *)right;
    return (difference > 0) - (difference < 0);
}

static struct ping_figures measure(struct ping_endpoint *endpoint, int route,
                                   struct ping_head *head, int64_t deadline_ns)
{
    int64_t times_ns[REQUEST_PING_ITERATIONS];
    struct ping_head opened;
    struct ping_head answer;
    if (!exchange(endpoint, route, head, &opened, deadline_ns))
        return (struct ping_figures){0};
    int64_t waited_ns = delays_waited_ns();
    int64_t start_ns = clock_now_ns();
    for (head->step = OPENING + 1; head->step < CLOSING; head->step++) {
        int64_t end_ns = exchange(endpoint, route, head, &answer, deadline_ns);
        if (!end_ns)
            return confirm_loss(endpoint, route, head, deadline_ns);
        times_ns[head->step - 1] = number_max((end_ns - start_ns) / 2, 1);
        start_ns = end_ns;
    }
    waited_ns = delays_waited_ns() - waited_ns;
    if (!exchange(endpoint, route, head, &answer, deadline_ns))
        return confirm_loss(endpoint, route, head, deadline_ns);
    qsort(times_ns, ARRAY_LENGTH(times_ns), sizeof *times_ns, compare_times);
    int64_t there_ns = (int64_t)(be64toh(answer.waited_ns) - be64toh(opened.waited_ns));
    return (struct ping_figures){
        .p50_ns = times_ns[(ARRAY_LENGTH(times_ns) - 1) / 2],
        .p99_ns = times_ns[ARRAY_LENGTH(times_ns) - 1],
        .waited_ns = {number_max(waited_ns, 0), number_clamp(there_ns, 0, INT32_MAX)}};
}

static struct ping_figures ping_on_label(struct ping_endpoint *endpoint,
                                         const struct ping_target *target, int flow_label,
                                         const struct ping_terms *terms, int64_t deadline_ns)
{
    struct ping_head head = {.caller = endpoint->address,
                             .flow_label = htobe32((uint32_t)flow_label),
                             .traffic_class = (uint8_t)terms->traffic_class,
                             .service_level = (uint8_t)terms->service_level};
    struct ping_figures figures = {0};
    head.caller.key = target->address.key;
    head.caller.qpn = htobe32(datagram_qp_number(endpoint->prober.qp));
    if (!ping_can_reach(&endpoint->address, &target->address) ||
        getrandom(head.id, sizeof head.id, 0) < 0 || !admit(endpoint, &endpoint->prober))
        return figures;
    int route = find_route(endpoint, &endpoint->prober, &target->address, &head);
    if (route >= 0)
        figures = measure(endpoint, route, &head, deadline_ns);
    settle(endpoint, &endpoint->prober);
    return figures;
}

/* Of several labels it gives the mean of the medians and of the waits, and the slowest trip. */
struct ping_figures ping_endpoint_ping(struct ping_endpoint *endpoint,
                                       const struct ping_target *target,
                                       const struct ping_terms *terms, int64_t deadline_ns)
{
    struct ping_figures all = {0};
    int count = 1 + target->more_labels;
    for (int i = 0; i < count; i++) {
        struct ping_figures one =
            ping_on_label(endpoint, target, target->flow_label + i, terms, deadline_ns);
        if (one.lost_trip)
            one.lost_trip += i * PING_TRIPS;
        if (!one.p50_ns)
            return one;
        all.p50_ns += one.p50_ns;
        all.p99_ns = number_max(all.p99_ns, one.p99_ns);
        for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
            all.waited_ns[role] += one.waited_ns[role] / count;
    }
    all.p50_ns /= count;
    return all;
}

/* Opening and closing. */

static void find_damage_counters(struct ping_endpoint *endpoint)
{
    const struct open_port *nic = &endpoint->nic;
    endpoint->counted =
        port_counters_locate(nic->context->device, nic->local.port, nic->local.netdev);
    struct counters all = port_counters_read(&endpoint->counted);
    for (size_t i = 0; i < all.count; i++)
        if (counter_kind_of(all.items[i].name) == COUNTER_DAMAGE)
            counters_add(&endpoint->damage, &all.items[i]);
    counters_free(&all);
}

uint64_t ping_endpoint_damage(struct ping_endpoint *endpoint)
{
    return port_counters_read_sum(&endpoint->counted, &endpoint->damage);
}

static void describe_subnets(struct ping_address *address, const struct port *port, int gid_index)
{
    const struct port_address *end = port->addresses + port->address_count;
    const struct port_address *own = port->addresses;
    while (own < end && own->gid_index != gid_index)
        own++;
    if (port->fabric != FABRIC_ROCE || own == end)
        return;
    address->subnet_bits = (uint8_t)own->ip.bits;
    for (const struct port_address *other = port->addresses; other < end; other++)
        address->more_subnets |= other->has_ip && !subnet_is_link_local(&other->ip) &&
                                 !subnet_is_point_to_point(&other->ip) &&
                                 !subnet_holds(&own->ip, &other->ip);
}

static bool start(struct ping_endpoint *endpoint, const struct ping_endpoint_setup *setup,
                  struct fault *fault)
{
    struct open_port *nic = &endpoint->nic;
    if (!interrupt_open(&endpoint->stop))
        return fault_call(fault, "eventfd", errno);
    if (!open_port_init(nic, fault) ||
        !(endpoint->prober.qp = datagram_qp_new(nic, DATAGRAM_PINGING, fault)) ||
        !(endpoint->responder.qp =
              datagram_qp_new(nic, setup->mesh ? DATAGRAM_MESH : DATAGRAM_ANSWERING, fault)))
        return false;
    struct ping_address *address = &endpoint->address;
    address->qpn = htobe32(datagram_qp_number(endpoint->responder.qp));
    address->lid = htobe16((uint16_t)nic->local.lid);
    address->pkey = htobe16((uint16_t)nic->pkey);
    address->mtu = htobe16((uint16_t)nic->local.mtu);
    address->fabric = (uint8_t)nic->local.fabric;
    address->grh_required = nic->local.grh_required;
    memcpy(address->gid, nic->local.gid.raw, sizeof address->gid);
    if (getrandom(&address->key, sizeof address->key, 0) < 0)
        return fault_call(fault, "getrandom", errno);
    find_damage_counters(endpoint);
    if (!(endpoint->usage = port_usages_get(setup->usages, nic->context->device, nic->local.port)))
        return fault_call(fault, "calloc", ENOMEM);
    pthread_mutex_lock(&endpoint->usage->lock);
    foreign_add_source(&endpoint->usage->foreign, &endpoint->prober.source);
    foreign_add_source(&endpoint->usage->foreign, &endpoint->responder.source);
    pthread_mutex_unlock(&endpoint->usage->lock);
    if ((endpoint->mesh = setup->mesh))
        mesh_probes_attach(endpoint->mesh, &(struct mesh_probes_setup){
                                               endpoint->responder.qp, *address, endpoint->usage,
                                               setup->mesh_terms, setup->mesh_probes_per_s});
    int error = offload_spawn(&endpoint->thread, "ping answers", run_responder, endpoint);
    endpoint->has_thread = !error;
    return !error || fault_call(fault, "pthread_create", error);
}

struct ping_endpoint *ping_endpoint_open(const struct ping_endpoint_setup *setup,
                                         struct fault *fault)
{
    struct ping_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint) {
        fault_call(fault, "calloc", ENOMEM);
        return NULL;
    }
    endpoint->nic = (struct open_port){.local = *setup->end, .pkey = setup->partition};
    describe_subnets(&endpoint->address, setup->port, setup->end->gid_index);
    if (start(endpoint, setup, fault))
        return endpoint;
    ping_endpoint_close(endpoint);
    return NULL;
}

void ping_endpoint_close(struct ping_endpoint *endpoint)
{
    if (!endpoint)
        return;
    if (endpoint->has_thread) {
        interrupt_raise(&endpoint->stop);
        pthread_join(endpoint->thread, NULL);
    }
    interrupt_close(&endpoint->stop);
    datagram_qp_free(endpoint->prober.qp);
    if (endpoint->mesh) {
        datagram_qp_stop(endpoint->responder.qp);
        mesh_probes_detach(endpoint->mesh);
    }
    datagram_qp_free(endpoint->responder.qp);
    if (endpoint->usage) {
        pthread_mutex_lock(&endpoint->usage->lock);
        foreign_remove_source(&endpoint->usage->foreign, &endpoint->prober.source, 0,
                              clock_now_ns());
        foreign_remove_source(&endpoint->usage->foreign, &endpoint->responder.source, 0,
                              clock_now_ns());
        pthread_mutex_unlock(&endpoint->usage->lock);
    }
    counters_free(&endpoint->damage);
    open_port_close(&endpoint->nic);
    free(endpoint);
}

const struct ping_address *ping_endpoint_address(const struct ping_endpoint *endpoint)
{
    return &endpoint->address;
}

bool ping_endpoint_is_sound(struct ping_endpoint *endpoint)
{
    struct fault fault = {0};
    /* A ping whose last datagram was lost has not been settled. */
    settle(endpoint, &endpoint->responder);
    return !endpoint->failed && !datagram_has_failed(endpoint->prober.qp) &&
           open_port_check(&endpoint->nic, &fault) && open_port_is_unchanged(&endpoint->nic);
}

void ping_endpoint_renew_routes(struct ping_endpoint *endpoint)
{
    endpoint->renewed_ns = clock_now_ns();
}

int64_t ping_endpoint_answered_ns(const struct ping_endpoint *endpoint)
{
    return endpoint->answered_ns;
}
