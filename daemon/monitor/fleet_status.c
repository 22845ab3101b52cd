/* /v1/fleet and /v1/fleet/port. */
#include <stdlib.h>
#include <string.h>

#include "base/wire_values.h"
#include "fleet/membership.h"
#include "host/member.h"
#include "monitor/fleet_internal.h"
#include "monitor/mesh_merge.h"

/* So that a frozen host does not keep the answer beyond a second. */
#define STATUS_NS (750 * NS_PER_MS)
#define PORT_NS (3 * NS_PER_S)

static void take_view(struct fleet_query *query, size_t host, json_t *reply,
                      const struct fault *fault)
{
    struct mesh_view *view = (struct mesh_view *)query->states + host;
    if (!fault && codec_read(mesh_view_members, reply, view) && view->port_count <= MESH_MAX_PORTS)
        return;
    codec_clear(mesh_view_members, view);
    *view = (struct mesh_view){.status = MESH_UNKNOWN};
    text_format(view->detail, sizeof view->detail, "Its daemon gave no answer (%s): %s",
                fault_code_name(fault ? fault->code : FAULT_PEER_INCOMPATIBLE),
                fault ? fault->detail : "its reply cannot be read.");
}

static void clear_views(struct fleet_query *query)
{
    for (size_t host = 0; host <= query->members->names.count; host++)
        codec_clear(mesh_view_members, (struct mesh_view *)query->states + host);
}

static json_t *port_to_json(const struct mesh_port_view *port)
{
    return json_pack("{ss si so ss so sI so so so}", "device", port->device, "port", port->port,
                     "rail", member_text(port->rail), "status", mesh_status_name(port->status),
                     "detail", member_text(port->detail), "peers", (json_int_t)port->peers,
                     "send_loss_ratio", wire_real(port->loss_ratios[WAY_SEND]),
                     "receive_loss_ratio", wire_real(port->loss_ratios[WAY_RECEIVE]), "p50_ns",
                     wire_real(port->p50_ns));
}

/* Adds its rails to `rails`, an object that keeps them in the order in which they are first seen.
 */
static json_t *host_to_json(const char *name, const struct mesh_view *view, json_t *rails)
{
    json_t *ports = json_array();
    for (const struct mesh_port_view *port = view->ports;
         port && port < view->ports + view->port_count; port++) {
        ports = member_append(ports, port_to_json(port));
        if (port->rail[0])
            json_object_set_new(rails, port->rail, json_true());
    }
    return json_pack("{ss ss so so}", "host", name, "status", mesh_status_name(view->status),
                     "detail", member_text(view->detail), "ports", ports);
}

static const char *tell_why_empty(const struct fleet_query *query)
{
    if (!config_has_fleet(query->config))
        return "No fleet is configured. List its hosts under [fleet] in every host's config.";
    return query->members->known ? "The fleet has no hosts now."
                                 : "The fleet's hosts are not known yet.";
}

static void summarize(char *detail, const struct fleet_query *query, const size_t *counts,
                      size_t suspects)
{
    size_t hosts = query->members->names.count;
    if (!hosts) {
        text_copy(detail, MESH_DETAIL_BYTES, tell_why_empty(query));
        return;
    }
    text_format(detail, MESH_DETAIL_BYTES, "%zu of %zu hosts are ok", counts[MESH_OK], hosts);
    if (counts[MESH_UNKNOWN])
        text_append(detail, MESH_DETAIL_BYTES, ", and %zu unknown", counts[MESH_UNKNOWN]);
    if (suspects)
        text_append(detail, MESH_DETAIL_BYTES, ". There %s %zu suspect%s",
                    suspects == 1 ? "is" : "are", suspects, suspects == 1 ? "" : "s");
    text_append(detail, MESH_DETAIL_BYTES, ".");
}

/* A host has already named those of its own ports that are against the plan, but knows of no swap
 * with another's. That suspect gives way, and leaves its id. */
static void warn_of_port(struct mesh_view *view, const struct mesh_end *end,
                         struct mesh_suspect *suspect)
{
    for (size_t i = view->suspect_count; i-- > 0;) {
        struct mesh_suspect *own = &view->suspects[i];
        if (own->scope != SCOPE_CABLING || own->ends->port != end->port ||
            strcmp(own->ends->device, end->device) != 0)
            continue;
        if (!suspect->id[0] || own->since_ms < suspect->since_ms) {
            memcpy(suspect->id, own->id, sizeof own->id);
            suspect->since_ms = own->since_ms;
        }
        *own = view->suspects[--view->suspect_count];
    }
    for (struct mesh_port_view *port = view->ports; port < view->ports + view->port_count; port++)
        if (port->status < MESH_WARNING && port->port == end->port &&
            strcmp(port->device, end->device) == 0) {
            port->status = MESH_WARNING;
            memcpy(port->detail, suspect->detail, sizeof port->detail);
        }
    if (view->status < MESH_WARNING) {
        view->status = MESH_WARNING;
        memcpy(view->detail, suspect->detail, sizeof view->detail);
    }
}

/* They go into a view of their own, after the hosts'. */
static void add_miscabled(struct fleet_query *query, const struct fleet_map *map)
{
    const struct hostlist *names = &query->members->names;
    struct mesh_view *views = query->states;
    struct mesh_view *fleets = &views[names->count];
    fleets->suspects = fleet_map_find_miscabled(map, &fleets->suspect_count);
    for (size_t i = 0; i < fleets->suspect_count; i++) {
        struct mesh_suspect *suspect = &fleets->suspects[i];
        for (const struct mesh_end *end = suspect->ends; end < suspect->ends + 2; end++) {
            int host = end->host[0] ? hostlist_find(names, end->host) : -1;
            if (host >= 0)
                warn_of_port(&views[host], end, suspect);
        }
        uint64_t digest = fault_digest(
            fault_digest((uint64_t)suspect->since_ms, suspect->ends->host), suspect->ends->device);
        if (!suspect->id[0])
            text_format(suspect->id, sizeof suspect->id, "%016llx%04x", (unsigned long long)digest,
                        suspect->ends->port);
    }
}

static json_t *finish_status(struct fleet_query *query, struct problem *problem)
{
    (void)problem;
    const struct hostlist *names = &query->members->names;
    const struct mesh_view *views = query->states;
    struct fleet_map *map = fleet_map_new(members_topology(query->members, query->config),
                                          (const char *const *)names->names, views, names->count);
    if (!map)
        return NULL;
    add_miscabled(query, map);
    json_t *suspects = mesh_suspects_to_json(views, names->count + 1, map);
    json_t *topology = fleet_map_document(map);
    fleet_map_free(map);
    enum mesh_status status = json_array_size(suspects) ? MESH_WARNING
                              : names->count            ? MESH_OK
                                                        : MESH_UNKNOWN;
    size_t counts[MESH_STATUS_COUNT] = {0};
    json_t *hosts = json_array();
    json_t *seen = json_object();
    json_t *rails = json_array();
    for (size_t host = 0; host < names->count; host++) {
        hosts = member_append(hosts, host_to_json(names->names[host], &views[host], seen));
        status = views[host].status > status ? views[host].status : status;
        counts[views[host].status]++;
    }
    for (void *rail = json_object_iter(seen); rail; rail = json_object_iter_next(seen, rail))
        rails = member_append(rails, json_string(json_object_iter_key(rail)));
    json_decref(seen);
    char detail[MESH_DETAIL_BYTES];
    summarize(detail, query, counts, json_array_size(suspects));
    const char *failure = membership_failure(query->services->membership);
    if (failure)
        text_append(detail, sizeof detail, " Its source is failing: %s.", failure);
    return json_pack("{ss ss ss so so so so sI so}", "status", mesh_status_name(status), "detail",
                     detail, "host", query->config->host_name, "gathered_at",
                     wire_time(clock_wall_ms()), "rails", rails, "suspects", suspects, "hosts",
                     hosts, "hosts_answering", (json_int_t)(names->count - query->failed),
                     "topology", topology);
}

struct fleet_query *fleet_ask_status(const struct fleet_services *services,
                                     const struct config *config, fleet_done_fn *done, void *arg)
{
    static const struct fleet_query_kind kind = {
        FLEET_STATUS, STATUS_NS, sizeof(struct mesh_view), take_view, finish_status, clear_views};
    struct fleet_query *query = fleet_query_new(&kind, services, config, done, arg);
    int self = mesh_own_index(services->mesh);
    if (!query)
        return NULL;
    if (self >= 0 && !mesh_make_view(services->mesh, (struct mesh_view *)query->states + self)) {
        fleet_query_cancel(query);
        return NULL;
    }
    fleet_query_call(query, &(struct fleet_order){0}, 0, query->members->names.count, self);
    return query;
}

static void take_port(struct fleet_query *query, size_t host, json_t *reply,
                      const struct fault *fault)
{
    const char *name = query->members->names.names[host];
    if (fault)
        problem_set(&query->problem, 503, "unavailable", "%s gave no answer (%s): %s", name,
                    fault_code_name(fault->code), fault->detail);
    else if (json_object_size(reply) == 0)
        problem_set(&query->problem, 404, "not_found", "The mesh on %s has no such port.", name);
    else
        query->json = json_incref(reply);
}

static json_t *finish_port(struct fleet_query *query, struct problem *problem)
{
    *problem = query->problem;
    return json_incref(query->json);
}

struct fleet_query *fleet_ask_port(const struct fleet_services *services,
                                   const struct config *config, size_t host, const char *device,
                                   int port, fleet_done_fn *done, void *arg)
{
    static const struct fleet_query_kind kind = {FLEET_PORT, PORT_NS,     0,
                                                 take_port,  finish_port, NULL};
    struct fleet_query *query = fleet_query_new(&kind, services, config, done, arg);
    struct fleet_order order = {.port = port};
    text_copy(order.device, sizeof order.device, device);
    if (query)
        fleet_query_call(query, &order, host, host + 1, -1);
    return query;
}
