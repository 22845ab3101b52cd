/* The mesh's address handles. They are made apart from the probing, which must never wait. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "ping/mesh_internal.h"
#include "rdma/release.h"

#define ROUTE_AGE_NS (60 * NS_PER_S)
#define RETRY_NS (10 * NS_PER_S)
/* The thread also sends pings and reads counters. */
#define MOST_BUSY_NS (200 * NS_PER_MS)

void mesh_routes_retire(struct probe_link *link)
{
    for (int i = 0; i < MESH_FLOW_LABELS; i++)
        if (link->routes[i])
            link->routes[i]->retired = true;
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

/* The place of the link's route that should be made now, or -1. */
static int find_due(const struct mesh_probes *probes, const struct probe_link *link)
{
    int count = probes->setup.address.fabric == FABRIC_ROCE ? MESH_FLOW_LABELS : 1;
    int64_t now_ns = clock_now_ns();
    int64_t newest_ns = 0;
    int oldest = 0;
    if (!link->restart_id || now_ns < link->retry_ns)
        return -1;
    for (int i = 0; i < count; i++) {
        if (!link->routes[i])
            return i;
        newest_ns = number_max(newest_ns, link->routes[i]->made_ns);
        oldest = link->routes[i]->made_ns < link->routes[oldest]->made_ns ? i : oldest;
    }
    return now_ns - newest_ns >= ROUTE_AGE_NS / count ? oldest : -1;
}

static struct datagram_route describe_route(struct mesh_probes *probes,
                                            const struct probe_link *link)
{
    struct datagram_route route = {.lid = be16toh(link->peer.lid),
                                   .grh_required = link->peer.grh_required,
                                   .traffic_class = (uint16_t)probes->setup.terms.traffic_class,
                                   .service_level = (uint16_t)probes->setup.terms.service_level};
    memcpy(route.gid.raw, link->peer.gid, sizeof link->peer.gid);
    if (probes->setup.address.fabric == FABRIC_ROCE)
        route.flow_label = 1 + (uint32_t)(number_random(&probes->random) % REQUEST_MAX_FLOW_LABEL);
    return route;
}

/* False when the link needs none. */
static bool renew_one(struct mesh_probes *probes, struct probe_link *link)
{
    pthread_mutex_lock(&probes->lock);
    int place = find_due(probes, link);
    uint32_t restart_id = link->restart_id;
    struct datagram_route wanted = describe_route(probes, link);
    pthread_mutex_unlock(&probes->lock);
    struct mesh_route *route = place < 0 ? NULL : calloc(1, sizeof *route);
    if (!route)
        return false;

    struct fault fault = {0};
    route->ah = datagram_create_address(probes->setup.qp, &wanted, &fault);
    route->made_ns = clock_now_ns();
    pthread_mutex_lock(&probes->lock);
    route->retired = link->restart_id != restart_id;
    if (!route->retired) {
        link->unreachable = fault.code == FAULT_RDMA_PATH_BLOCKED;
        link->retry_ns = route->ah ? 0 : route->made_ns + RETRY_NS;
    }
    if (route->ah && !route->retired) {
        if (link->routes[place])
            link->routes[place]->retired = true;
        link->routes[place] = route;
    }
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
