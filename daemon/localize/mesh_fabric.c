#include "localize/mesh_fabric.h"

#include <stdlib.h>
#include <string.h>

/* Lost in the short window, or in the long one while it goes on. Less names nothing. */
#define TROUBLING_LOSSES 6
#define TROUBLING_LONG_LOSSES 12
/* Each of a link's flows has had its turn by then. */
#define BLOCKED_FLOWS_NS ((PROBE_FEWEST_FLOWS + 1) * PROBE_INTERVAL_NS)
#define FRESH_NS (7 * NS_PER_S)
/* A finding must stand while its flows are traced again, and the peers' catch up. */
#define PATIENCE_NS (4 * NS_PER_S)
#define DEAD_QUIET_NS (4 * NS_PER_S)
#define LOSSY_QUIET_NS (10 * NS_PER_S)
#define RECOVERY_NS (30 * NS_PER_S)
#define MEMORY_NS (600 * NS_PER_S)
#define LONGEST_HOLD_NS (300 * NS_PER_S)

void mesh_fabric_age(struct mesh_evidence *port, int64_t now_ns)
{
    int64_t slots = now_ns / NS_PER_S / FLOW_SLOT_S - port->flow_slot;
    port->flow_slot += slots;
    FOR_EACH_MESH_LINK (link, port) {
        link_flows_age(&link->sent, slots);
        if (link->told && !mesh_link_flows(port, link, WAY_RECEIVE, now_ns))
            mesh_link_take_told(link, NULL, 0, now_ns);
        for (size_t i = 0; i < link->told_count; i++)
            link_flows_age(&link->told[i], slots);
    }
}

/* Whether the ports can be the cause. */

static bool is_troubled(const struct mesh_evidence *port, int64_t now_ns)
{
    for (enum way way = 0; way < 2; way++) {
        uint64_t lost[2] = {0};
        FOR_EACH_MESH_LINK (link, port) {
            if (!link->live || mesh_link_is_explained(link, way))
                continue;
            for (enum span span = 0; span < 2; span++)
                lost[span] += link->loss[way].totals[span].lost;
            if (mesh_link_crosses(port, link) && !link->guessed &&
                !mesh_link_is_explained(link, !way) && !port->faults[way].blocked.fault.reason &&
                mesh_link_silence_ns(link, now_ns) >= MESH_BLOCKED_NS)
                return true;
        }
        if (lost[SPAN_SHORT] >= TROUBLING_LOSSES ||
            (lost[SPAN_SHORT] && lost[SPAN_LONG] >= TROUBLING_LONG_LOSSES))
            return true;
    }
    return mesh_fabric_has_named(port);
}

/* That kind of loss is on few of its links, and it works on the others. */
static bool is_confined(const struct mesh_evidence *port, enum way way, enum loss_kind kind)
{
    unsigned links = 0;
    unsigned hit = 0;
    FOR_EACH_MESH_LINK (link, port) {
        struct loss_count count = link->loss[way].totals[SPAN_SHORT];
        if (!link->live || !count.probes || mesh_link_is_explained(link, way))
            continue;
        links++;
        hit += (kind == LOSS_SCATTERED ? count.scattered : count.lost - count.scattered) > 0;
    }
    return 4 * hit <= links || (hit == 1 && links > 1);
}

static bool is_spared(const struct mesh_evidence *port, enum way way, enum loss_kind kind,
                      int64_t now_ns)
{
    bool passes = false;
    if (mesh_leaf_fails(port, way, kind, now_ns))
        return true;
    FOR_EACH_MESH_LINK (link, port)
        passes |= mesh_link_passes(link, way, link->under_test ? PROBE_SMALL : PROBE_FULL,
                                   MESH_BLOCKED_NS, now_ns);
    /* What the fabric accounts for is no longer there to spare it. */
    return passes && ((port->spared[way][kind] && mesh_port_is_excused(port, way, kind)) ||
                      is_confined(port, way, kind) ||
                      mesh_port_spread(port, way, kind, false, now_ns) == SPREAD_UNEVEN);
}

static unsigned blocked_reason(const struct mesh_link *link, int64_t now_ns)
{
    for (enum probe_size size = 0; size < 2; size++) {
        int64_t heard_ns = number_max(link->heard_ns[WAY_SEND][size], link->begun_ns);
        int64_t proved_ns = link->blocked_ns[WAY_SEND][size];
        if (proved_ns > heard_ns && now_ns - proved_ns < FRESH_NS &&
            now_ns - heard_ns >= BLOCKED_FLOWS_NS)
            return size == PROBE_SMALL ? FAULT_RDMA_PATH_BLOCKED : FAULT_PATH_MTU;
    }
    return REASON_NONE;
}

static void judge_ends(struct mesh_evidence *port, int64_t now_ns)
{
    for (enum way way = 0; way < 2; way++)
        for (enum loss_kind kind = 0; kind < 2; kind++)
            port->spared[way][kind] = port->place.id[0] && is_spared(port, way, kind, now_ns);
    FOR_EACH_MESH_LINK (link, port) {
        link_flows_set_blocked(&link->sent, blocked_reason(link, now_ns));
        for (enum loss_kind kind = 0; kind < 2; kind++)
            link->sent.spared[kind] = port->spared[WAY_SEND][kind] &&
                                      link->peer.ways[WAY_RECEIVE].spared[kind] &&
                                      now_ns - link->summary_ns < FRESH_NS;
    }
}

/* A flow that was dead from its start has never heard from the router at which it stops. If the
 * others that stop there on their way up all know the same one, it is that. */
static void recall_hop(const struct mesh_evidence *port, struct flow_route *route)
{
    const struct in6_addr *found = NULL;
    unsigned hop = route->answered;
    if (hop == 0 || hop > route->count / 2U || hop + 1 >= route->count ||
        !IN6_IS_ADDR_UNSPECIFIED(&route->hops[hop]))
        return;
    FOR_EACH_MESH_LINK (link, port)
        for (size_t i = 0; i < link->sent.route_count; i++) {
            const struct flow_route *other = &link->sent.routes[i];
            if (other->answered != hop || hop > other->count / 2U ||
                IN6_IS_ADDR_UNSPECIFIED(&other->hops[hop]) ||
                memcmp(other->hops, route->hops, hop * sizeof *route->hops) != 0)
                continue;
            if (found && !IN6_ARE_ADDR_EQUAL(found, &other->hops[hop]))
                return;
            found = &other->hops[hop];
        }
    if (found)
        route->hops[hop] = *found;
}

/* Following faults. */

static bool is_same(const struct mesh_finding *one, const struct mesh_finding *other)
{
    return one->scope == other->scope && one->reason == other->reason &&
           fault_marks_overlap(&one->marks, &other->marks);
}

/* The fault's place, else a free one, else that of one that has cleared. NULL when all are in use.
 */
static struct fabric_fault *place_of(struct mesh_evidence *port, const struct mesh_finding *finding,
                                     int64_t now_ns)
{
    struct fabric_fault *spare = NULL;
    if (!port->fabric && !(port->fabric = calloc(MESH_FABRIC_FAULTS, sizeof *port->fabric)))
        return NULL;
    for (struct fabric_fault *fault = port->fabric; fault < port->fabric + MESH_FABRIC_FAULTS;
         fault++) {
        if (fault->seen_ns && fault->seen_ns != now_ns && is_same(&fault->finding, finding))
            return fault;
        if (!fault->since_ns && (!spare || fault->seen_ns < spare->seen_ns))
            spare = fault;
    }
    if (spare)
        *spare = (struct fabric_fault){0};
    return spare;
}

/* As its flows recover one by one, those that are left would tell less and less. Once one has
 * passed, the others' traces no longer tell the link from the next one on their route. */
static bool may_replace(const struct fabric_fault *fault, const struct mesh_finding *finding,
                        int64_t now_ns)
{
    if (finding->marks.rank >= fault->finding.marks.rank)
        return true;
    return 2 * finding->failed > fault->finding.failed &&
           (!fault_marks_are_vaguer(&finding->marks, &fault->finding.marks) ||
            now_ns - fault->taken_ns > RECOVERY_NS);
}

static void take_finding(struct mesh_evidence *port, const struct mesh_finding *finding,
                         int64_t now_ns)
{
    struct fabric_fault *fault = place_of(port, finding, now_ns);
    if (!fault)
        return;
    if (!fault->since_ns) {
        fault->since_ns = now_ns;
        fault->hold_ns =
            fault->has_cleared ? number_min((now_ns - fault->seen_ns) * 3 / 2, LONGEST_HOLD_NS) : 0;
    }
    if (!fault->named || may_replace(fault, finding, now_ns)) {
        fault->finding = *finding;
        fault->taken_ns = now_ns;
    }
    fault->seen_ns = now_ns;
    /* Ticks are not exactly a second apart. */
    fault->named |= now_ns - fault->since_ns >= PATIENCE_NS - NS_PER_S / 2;
}

static void end_unseen(struct mesh_evidence *port, int64_t now_ns)
{
    bool keeps = false;
    for (int i = 0; port->fabric && i < MESH_FABRIC_FAULTS; i++) {
        struct fabric_fault *fault = &port->fabric[i];
        int64_t unseen_ns = now_ns - fault->seen_ns;
        int64_t quiet_ns = fault->finding.reason == REASON_LOSS ? LOSSY_QUIET_NS : DEAD_QUIET_NS;
        if (fault->since_ns &&
            unseen_ns > (fault->named ? number_max(quiet_ns, fault->hold_ns) : 0)) {
            fault->has_cleared = fault->named;
            fault->named = false;
            fault->since_ns = 0;
        }
        keeps |= fault->since_ns || (fault->has_cleared && unseen_ns < MEMORY_NS);
    }
    if (!keeps) {
        free(port->fabric);
        port->fabric = NULL;
    }
}

void mesh_fabric_judge(struct mesh_evidence *port, const struct topology *topology, int64_t now_ns)
{
    struct mesh_finding findings[MESH_MAX_FINDINGS];
    judge_ends(port, now_ns);
    FOR_EACH_MESH_LINK (link, port)
        for (size_t i = 0; i < link->sent.route_count; i++)
            if (link_flows_has_failed(&link->sent, i, LOSS_OF_BURSTS))
                recall_hop(port, &link->sent.routes[i]);
    for (enum loss_kind kind = 0; kind < 2; kind++) {
        size_t count = mesh_blame(port, topology, kind, findings, now_ns);
        for (size_t i = 0; i < count; i++)
            take_finding(port, &findings[i], now_ns);
    }
    end_unseen(port, now_ns);
    port->is_troubled = is_troubled(port, now_ns);
}

bool mesh_fabric_has_named(const struct mesh_evidence *port)
{
    for (int i = 0; port->fabric && i < MESH_FABRIC_FAULTS; i++)
        if (port->fabric[i].named)
            return true;
    return false;
}

bool mesh_fabric_needs(const struct mesh_evidence *port, const struct mesh_link *link)
{
    for (int i = 0; port->fabric && i < MESH_FABRIC_FAULTS; i++)
        if (port->fabric[i].named && port->fabric[i].finding.peer == link->sent.to)
            return true;
    return false;
}
