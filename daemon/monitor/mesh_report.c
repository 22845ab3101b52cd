/* What the mesh tells of this host: to the fleet, to the node check and to Prometheus. */
#include <stdlib.h>
#include <string.h>

#include "monitor/mesh_internal.h"

/* For the fleet's picture of the fabric: in all, and from each port. */
#define ROUTES_OF_FLEET 4096
#define FEWEST_ROUTES 2
#define MOST_ROUTES 32
#define SWITCHES_BYTES ((size_t)FINDING_MAX_SWITCHES * TOPOLOGY_NAME_BYTES)

/* The host is at fault when it has several ports and all are bad in the same way. */
static bool is_host_at_fault(const struct mesh *mesh)
{
    const struct mesh_suspect *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < mesh->own.port_count; i++) {
        const struct open_suspect *open = mesh->ports[i]->suspect;
        if (!open && mesh->ports[i]->state != IBV_PORT_ACTIVE) /* a spare */
            continue;
        first = first || !open ? first : &open->suspect;
        if (!open || open->suspect.scope != SCOPE_PORT || open->suspect.reason != first->reason ||
            open->suspect.ways != first->ways)
            return false;
        count++;
    }
    return count > 1;
}

static void view_port(const struct mesh *mesh, const struct mesh_port *port,
                      struct mesh_port_view *view)
{
    int64_t ports = (int64_t)(mesh->members->names.count * mesh->own.port_count);
    mesh_view_place(port, view);
    mesh_view_routes(
        port,
        (size_t)number_clamp(ROUTES_OF_FLEET / number_max(ports, 1), FEWEST_ROUTES, MOST_ROUTES),
        view);
    view->status = mesh_port_status(mesh, port, view->detail);
    view->peers = mesh_count_links(port);
    for (enum way way = 0; way < 2; way++)
        view->loss_ratios[way] = mesh_loss_ratio(port, NULL, way, SPAN_SHORT);
    view->p50_ns =
        mesh_round_trips(mesh, port, NULL, ROUND_TRIP_WHOLE, window_span_s(SPAN_SHORT)).p50_ns;
}

static const char *tell_why_portless(const struct mesh *mesh)
{
    if (!config_has_fleet(mesh->config))
        return "The mesh is off, because the config has no hosts under [fleet].";
    if (!mesh->config->mesh.enabled)
        return "The mesh is turned off under [mesh] in the config.";
    return mesh->has_read ? "The host has no RDMA port." : "The mesh is starting.";
}

static size_t list_suspect(struct mesh_view *view, size_t count, const struct open_suspect *open)
{
    if (open && view->suspects)
        view->suspects[count] = open->suspect;
    return open != NULL;
}

/* Only counts them while `view` has no room for them. */
static void list_suspects(const struct mesh *mesh, struct mesh_view *view)
{
    bool is_whole = is_host_at_fault(mesh);
    size_t count = 0;
    for (size_t i = 0; i < mesh->own.port_count; i++) {
        const struct mesh_port *port = mesh->ports[i];
        if (port->suspect && view->suspects) {
            view->suspects[count] = port->suspect->suspect;
            view->suspects[count].scope = is_whole ? SCOPE_HOST : port->suspect->suspect.scope;
        }
        count += port->suspect != NULL;
        FOR_EACH_LIVE_LINK (link, port)
            count += list_suspect(view, count, link->suspect);
        count += list_suspect(view, count, port->miscabled);
        for (int fault = 0; fault < MESH_FABRIC_FAULTS; fault++)
            count += list_suspect(view, count, port->fabric_suspects[fault]);
    }
    view->suspect_count = count;
}

bool mesh_make_view(const struct mesh *mesh, struct mesh_view *view)
{
    list_suspects(mesh, view);
    view->ports = calloc(mesh->own.port_count + 1, sizeof *view->ports);
    view->suspects = calloc(view->suspect_count + 1, sizeof *view->suspects);
    view->suspect_count = 0;
    view->ended = calloc(mesh->ended_count + 1, sizeof *view->ended);
    if (!view->ports || !view->suspects || !view->ended)
        return false;
    for (; view->ended_count < mesh->ended_count; view->ended_count++)
        view->ended[view->ended_count] = mesh->ended[view->ended_count];
    list_suspects(mesh, view);
    for (; view->port_count < mesh->own.port_count; view->port_count++) {
        struct mesh_port_view *port = &view->ports[view->port_count];
        view_port(mesh, mesh->ports[view->port_count], port);
        if (port->status > view->status && port->status == MESH_UNKNOWN)
            text_format(view->detail, sizeof view->detail, "%s port %d: %s", port->device,
                        port->port, port->detail);
        else if (port->status > view->status)
            text_copy(view->detail, sizeof view->detail, port->detail);
        view->status = port->status > view->status ? port->status : view->status;
    }
    if (!view->port_count) {
        view->status = MESH_UNKNOWN;
        text_copy(view->detail, sizeof view->detail, tell_why_portless(mesh));
    }
    return true;
}

/* Pings would meet the same fault, and could hold it against the port. It is worth a warning once
 * nothing gets past its leaf. */
static void clear_for_fabric(const struct mesh_port *port, struct mesh_opinion *opinion)
{
    const struct mesh_evidence *evidence = &port->evidence;
    const struct mesh_suspect *suspect =
        port->suspect ? &port->suspect->suspect : mesh_fabric_suspect(port);
    bool is_spared = evidence->is_troubled;
    bool gets_out = false;
    for (enum way way = 0; way < 2; way++)
        is_spared &= evidence->spared[way][LOSS_OF_BURSTS] && evidence->spared[way][LOSS_SCATTERED];
    FOR_EACH_MESH_LINK (link, evidence)
        gets_out |= link->live && mesh_link_crosses(evidence, link) &&
                    mesh_link_silence_ns(link, clock_now_ns()) < MESH_BLOCKED_NS;
    if (!is_spared && !mesh_fabric_suspect(port))
        return;
    opinion->settles = true;
    if (gets_out || !suspect)
        return;
    opinion->status = MESH_WARNING;
    text_format(opinion->reason, sizeof opinion->reason, "%s: %s",
                link_reason_name(suspect->reason), suspect->detail);
}

/* Where no switch is known, a port that is flawless with some peers and cannot reach the others is
 * behind a dead link. The few peers that pings would try may all be beyond it. */
static void clear_for_paths(const struct mesh_port *port, uint32_t clean,
                            struct mesh_opinion *opinion)
{
    uint32_t links = mesh_count_links(port);
    uint32_t blocked = 0;
    FOR_EACH_MESH_LINK (link, &port->evidence)
        blocked += link->live && !link->guessed && !mesh_link_is_explained(link, WAY_SEND) &&
                   !mesh_link_is_explained(link, WAY_RECEIVE) &&
                   mesh_link_silence_ns(link, clock_now_ns()) >= MESH_BLOCKED_NS;
    if (opinion->settles || !clean || clean + blocked < links)
        return;
    opinion->settles = true;
    opinion->status = MESH_WARNING;
    text_format(opinion->reason, sizeof opinion->reason,
                "%s: It works with %u of its %u peers, and cannot reach the others.",
                link_reason_name(FAULT_RDMA_PATH_BLOCKED), clean, links);
}

void mesh_give_opinion(const struct mesh *mesh, const char *device, int number,
                       struct mesh_opinion *opinion)
{
    const struct mesh_port *port = mesh_find_port(mesh, device, number);
    int64_t now_ns = clock_now_ns();
    if (mesh_awaits_proof(mesh, port, device, number)) {
        opinion->status = MESH_UNKNOWN;
        text_copy(opinion->reason, sizeof opinion->reason, "not cleared: " MESH_AWAITING_PROOF);
    }
    if (!port || port->state != IBV_PORT_ACTIVE)
        return;
    uint32_t links = mesh_count_links(port);
    uint32_t clean = 0;
    FOR_EACH_LIVE_LINK (link, port) {
        bool is_clean = mesh_link_is_clean(&link->judged, now_ns);
        clean += is_clean;
        if (is_clean && opinion->peer_count < MESH_OPINION_PEERS)
            memcpy(opinion->peers[opinion->peer_count++], link->far.host, sizeof link->far.host);
    }
    opinion->round_trip_ns =
        mesh_round_trips(mesh, port, NULL, ROUND_TRIP_WHOLE, window_span_s(SPAN_SHORT)).p50_ns;
    const struct mesh_suspect *suspect = port->suspect ? &port->suspect->suspect : NULL;
    opinion->settles = !suspect && 2 * clean > links;
    if (port->miscabled) {
        opinion->status = MESH_WARNING;
        text_format(opinion->reason, sizeof opinion->reason, "%s: %s",
                    link_reason_name(REASON_AGAINST_PLAN), port->miscabled->suspect.detail);
    }
    if (!suspect || suspect->scope != SCOPE_PORT) { /* a rail's fault is not the node's */
        clear_for_fabric(port, opinion);
        clear_for_paths(port, clean, opinion);
        return;
    }
    /* Pings decide when the mesh has lost its peers, or may have paired the wrong ports. They are
     * too few to clear a port of its loss. */
    if (suspect->critical && suspect->reason != REASON_LOSS &&
        (links < 2 || mesh_port_verdict(&port->evidence).fault.never_worked))
        return;
    opinion->settles = suspect->critical;
    opinion->status = mesh_status_of(suspect);
    text_format(opinion->reason, sizeof opinion->reason, "%s: %s",
                link_reason_name(suspect->reason), suspect->detail);
}

/* Metrics. */

/* With one more label unless `name` is NULL. */
static void port_sample(struct exposition *out, const struct mesh_port *port, double value,
                        const char *name, const char *text)
{
    char number[16];
    text_format(number, sizeof number, "%d", port->end.port);
    exposition_sample(out, value, "device", port->end.device, "port", number, "rail",
                      port->end.rail, name, text, NULL);
}

static void join_switches(const struct mesh_suspect *suspect, char out[SWITCHES_BYTES])
{
    out[0] = '\0';
    for (uint32_t i = 0; i < suspect->names.switch_count; i++)
        text_append(out, SWITCHES_BYTES, "%s%s", i ? "," : "", suspect->names.switches[i]);
}

/* No port is at fault, so it has none of their labels. Two of its ports may have found the same. */
static void expose_fabric_suspect(struct exposition *out, const struct mesh_view *view,
                                  const struct mesh_suspect *suspect)
{
    char switches[2][SWITCHES_BYTES];
    join_switches(suspect, switches[0]);
    for (const struct mesh_suspect *other = view->suspects; other < suspect; other++) {
        join_switches(other, switches[1]);
        if (other->scope == suspect->scope && other->reason == suspect->reason &&
            other->ways == suspect->ways && strcmp(other->ends->rail, suspect->ends->rail) == 0 &&
            strcmp(switches[0], switches[1]) == 0)
            return;
    }
    exposition_sample(out, 1, "scope", suspect_scope_name(suspect->scope), "rail",
                      suspect->ends->rail, "direction", suspect_direction_name(suspect->ways),
                      "reason", link_reason_name(suspect->reason), "severity",
                      mesh_status_name(mesh_status_of(suspect)), "switch", switches[0], NULL);
}

/* Its labels are this host's end, and its direction is as seen from there. */
static void expose_suspect(const struct mesh *mesh, struct exposition *out,
                           const struct mesh_suspect *suspect)
{
    bool is_second =
        strcmp(suspect->ends[0].host, mesh_own_name(mesh)) != 0 && suspect->ends[1].host[0];
    const struct mesh_end *own = &suspect->ends[is_second];
    char switches[SWITCHES_BYTES];
    char number[16];
    join_switches(suspect, switches);
    text_format(number, sizeof number, "%d", own->port);
    exposition_sample(out, 1, "scope", suspect_scope_name(suspect->scope), "device", own->device,
                      "port", number, "rail", own->rail, "direction",
                      suspect_direction_name(is_second ? WAYS_RECEIVE : suspect->ways), "reason",
                      link_reason_name(suspect->reason), "severity",
                      mesh_status_name(mesh_status_of(suspect)), "peer",
                      suspect->ends[!is_second].host, "switch", switches, NULL);
}

static void expose_counts(const struct mesh *mesh, struct exposition *out, bool lost)
{
    for (size_t i = 0; i < mesh->own.port_count; i++)
        for (enum way way = 0; way < 2; way++)
            port_sample(out, mesh->ports[i],
                        (double)(lost ? mesh->ports[i]->lost_probes : mesh->ports[i]->probes)[way],
                        "direction", suspect_direction_name(1U << way));
}

static void expose_times(const struct mesh *mesh, struct exposition *out, bool p99)
{
    for (size_t i = 0; i < mesh->own.port_count; i++) {
        struct percentiles times = mesh_round_trips(mesh, mesh->ports[i], NULL, ROUND_TRIP_WHOLE,
                                                    window_span_s(SPAN_SHORT));
        port_sample(out, mesh->ports[i], (p99 ? times.p99_ns : times.p50_ns) / 1e9, NULL, NULL);
    }
}

void mesh_expose(const struct mesh *mesh, struct exposition *out)
{
    struct mesh_view view = {0};
    mesh_make_view(mesh, &view);
    exposition_family(out, "rdmabench_suspect_info", "What the mesh on this host has named.");
    for (size_t i = 0; i < view.suspect_count; i++)
        if (mesh_suspect_is_fabrics(&view.suspects[i]))
            expose_fabric_suspect(out, &view, &view.suspects[i]);
        else
            expose_suspect(mesh, out, &view.suspects[i]);
    exposition_family(out, "rdmabench_mesh_port_status", "The mesh's verdict on the port.");
    for (size_t i = 0; i < view.port_count; i++)
        port_sample(out, mesh->ports[i], 1, "status", mesh_status_name(view.ports[i].status));
    exposition_family(out, "rdmabench_mesh_peers", "The ports that it exchanges probes with.");
    for (size_t i = 0; i < view.port_count; i++)
        port_sample(out, mesh->ports[i], view.ports[i].peers, NULL, NULL);
    exposition_family(out, "rdmabench_mesh_probes_total", "Probes that were counted, lost or not.");
    expose_counts(mesh, out, false);
    exposition_family(out, "rdmabench_mesh_lost_probes_total", "Those that never arrived.");
    expose_counts(mesh, out, true);
    exposition_family(out, "rdmabench_mesh_round_trip_p50_seconds", "The median over 30 s.");
    expose_times(mesh, out, false);
    exposition_family(out, "rdmabench_mesh_round_trip_p99_seconds", "The 99th percentile.");
    expose_times(mesh, out, true);
    codec_clear(mesh_view_members, &view);
}
