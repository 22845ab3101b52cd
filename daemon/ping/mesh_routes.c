/* The mesh's address handles. They are made apart from the probing, which must never wait. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "path/trace.h"
#include "ping/mesh_internal.h"
#include "rdma/release.h"

/* A NIC looks up the next hop only for a new address handle. */
#define ROUTE_AGE_NS (60 * NS_PER_S)
#define TRACED_RELABEL_NS (240 * NS_PER_S)
#define RETRY_NS (10 * NS_PER_S)
/* The thread also sends pings and reads counters. */
#define MOST_BUSY_NS (200 * NS_PER_MS)

void mesh_routes_retire(struct probe_link *link, unsigned kept)
{
    while (link->flow_count > kept) {
        link->routes[--link->flow_count]->retired = true;
        link->routes[link->flow_count] = NULL;
    }
}

static void free_route(struct mesh_route *route)
{
    LIST_REMOVE(route, link);
    RELEASE(ibv_destroy_ah, route->ah);
    free(route);
}

/* Only this thread follows or changes the list. */
static void free_routes(struct mesh_probes *probes, bool all)
{
    for (struct mesh_route *next = LIST_FIRST(&probes->routes), *route; (route = next);) {
        next = LIST_NEXT(route, link);
        pthread_mutex_lock(&probes->lock);
        bool is_idle = route->retired && route->sends <= probes->completed;
        pthread_mutex_unlock(&probes->lock);
        if (all || is_idle)
            free_route(route);
    }
}

void mesh_routes_free(struct mesh_probes *probes)
{
    free_routes(probes, true);
}

static bool suits(const struct mesh_route *route, struct flow_terms terms)
{
    return route->terms.ignores_labels == terms.ignores_labels &&
           (!terms.ignores_labels || route->terms.crosses_leaves == terms.crosses_leaves);
}

/* The flow whose route should be made now, or -1. `relabels` tells whether it is to be a new one.
 */
static int find_due(const struct mesh_probes *probes, struct probe_link *link, bool *relabels)
{
    bool is_roce = probes->setup.address.fabric == FABRIC_ROCE;
    int64_t now_ns = clock_now_ns();
    if (!link->restart_id || now_ns < link->retry_ns)
        return -1;
    int64_t interval_ns = mesh_burst_period_ns(probes) * probes->link_count;
    int count = (int)number_max(is_roce ? probe_flows_for(interval_ns) : 0, 1);
    mesh_routes_retire(link, (unsigned)count);
    *relabels = true;
    for (int flow = 0; flow < count; flow++)
        if (!link->routes[flow] || !suits(link->routes[flow], link->terms))
            return flow;
    int64_t relabel_ns = link->terms.crosses_leaves ? TRACED_RELABEL_NS : ROUTE_AGE_NS / count;
    if (is_roce && !link->terms.held && now_ns - link->relabelled_ns >= relabel_ns) {
        link->relabelled_ns = now_ns;
        return (int)(link->relabellings++ % (unsigned)count);
    }
    *relabels = false;
    for (int flow = 0; flow < count; flow++)
        if (now_ns - link->routes[flow]->made_ns >=
            ROUTE_AGE_NS * 9 / 8) /* it was not relabelled */
            return flow;
    return -1;
}

/* As Soft-RoCE derives it, with the kernel's hash_32. */
static uint16_t source_port_of_qp(uint32_t qpn)
{
    return (uint16_t)(0xc000 | qpn * UINT32_C(0x61c88647) >> 18);
}

/* Without a further queue pair, the flow is the same as the first. */
static void choose_sender(struct mesh_probes *probes, struct mesh_route *route, int flow)
{
    struct datagram_qp *qp = probes->setup.qp;
    uint32_t qpn = route->terms.crosses_leaves ? datagram_open_sender(qp, (unsigned)flow) : 0;
    route->sender = qpn ? (unsigned)flow : 0;
    route->source_port = source_port_of_qp(qpn ? qpn : datagram_qp_number(qp));
    route->label = 0;
}

static struct datagram_route describe_route(const struct mesh_probes *probes,
                                            const struct probe_link *link)
{
    struct datagram_route route = {.lid = be16toh(link->peer.lid),
                                   .grh_required = link->peer.grh_required,
                                   .traffic_class = (uint16_t)probes->setup.terms.traffic_class,
                                   .service_level = (uint16_t)probes->setup.terms.service_level};
    memcpy(route.gid.raw, link->peer.gid, sizeof link->peer.gid);
    return route;
}

static void put_route(struct probe_link *link, int flow, struct mesh_route *route)
{
    struct mesh_route *old = link->routes[flow];
    if (!old || old->source_port != route->source_port) {
        sent_bursts_forget(&link->bursts, (unsigned)flow);
        link->tallies[flow] = (struct flow_tally){0};
    }
    if (old)
        old->retired = true;
    link->routes[flow] = route;
    link->flow_count += !old;
}

/* False when the link needs none. */
static bool renew_one(struct mesh_probes *probes, struct probe_link *link)
{
    bool is_roce = probes->setup.address.fabric == FABRIC_ROCE;
    bool relabels = false;
    pthread_mutex_lock(&probes->lock);
    int flow = find_due(probes, link, &relabels);
    uint32_t restart_id = link->restart_id;
    struct flow_terms terms = link->terms;
    struct datagram_route wanted = describe_route(probes, link);
    if (flow >= 0 && is_roce)
        wanted.flow_label =
            relabels ? 1 + (uint32_t)(number_random(&probes->random) % REQUEST_MAX_FLOW_LABEL)
                     : link->routes[flow]->label;
    pthread_mutex_unlock(&probes->lock);
    struct mesh_route *route = flow < 0 ? NULL : malloc(sizeof *route);
    if (!route)
        return false;

    struct fault fault = {0};
    *route = (struct mesh_route){.label = wanted.flow_label,
                                 .source_port = is_roce ? trace_source_port(wanted.flow_label) : 0,
                                 .terms = terms};
    if (terms.ignores_labels)
        choose_sender(probes, route, flow);
    route->ah = datagram_create_address(probes->setup.qp, &wanted, &fault);
    route->made_ns = clock_now_ns();
    pthread_mutex_lock(&probes->lock);
    route->retired = link->restart_id != restart_id;
    if (!route->retired) {
        link->unreachable = fault.code == FAULT_RDMA_PATH_BLOCKED;
        link->retry_ns = route->ah ? 0 : route->made_ns + RETRY_NS;
    }
    if (route->ah && !route->retired)
        put_route(link, flow, route);
    pthread_mutex_unlock(&probes->lock);
    if (route->ah)
        LIST_INSERT_HEAD(&probes->routes, route, link);
    else
        free(route);
    return true;
}

void mesh_probes_renew_routes(struct mesh_probes *probes)
{
    int64_t end_ns = clock_now_ns() + MOST_BUSY_NS;
    pthread_mutex_lock(&probes->lock);
    unsigned link_end = probes->link_end;
    pthread_mutex_unlock(&probes->lock);
    free_routes(probes, false);
    /* It goes on where it left off, so that links whose next hops are dead starve no other. */
    for (unsigned idle = 0; idle < link_end && clock_now_ns() < end_ns;)
        idle = renew_one(probes, &probes->links[probes->next_route++ % link_end]) ? 0 : idle + 1;
}
