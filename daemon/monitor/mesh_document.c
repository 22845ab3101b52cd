/* The JSON of /v1/mesh and /v1/fleet/port. */
#include "base/wire_values.h"
#include "host/member.h"
#include "monitor/mesh_internal.h"
#include "monitor/mesh_merge.h"

static json_t *loss_to_json(const struct mesh_port *port, const struct peer_link *link,
                            enum way way, enum span span)
{
    struct loss_count count = mesh_loss(port, link, way, span);
    return json_pack("{sI sI so}", "probes", (json_int_t)count.probes, "lost",
                     (json_int_t)count.lost, "loss_ratio",
                     wire_real(mesh_loss_ratio(port, link, way, span)));
}

static json_t *figures_to_json(const struct mesh *mesh, const struct mesh_port *port,
                               const struct peer_link *link, enum span span)
{
    static const char *const names[] = {"round_trip", "wire", "responder", "prober"};
    json_t *figures = json_pack("{so so}", "send", loss_to_json(port, link, WAY_SEND, span),
                                "receive", loss_to_json(port, link, WAY_RECEIVE, span));
    for (enum round_trip_part part = 0; part < ROUND_TRIP_PARTS; part++) {
        struct percentiles times = mesh_round_trips(mesh, port, link, part, window_span_s(span));
        json_object_set_new(figures, names[part],
                            times.samples
                                ? json_pack("{sI sf sf}", "samples", (json_int_t)times.samples,
                                            "p50_ns", times.p50_ns, "p99_ns", times.p99_ns)
                                : json_null());
    }
    return figures;
}

static const char *status_of(const struct mesh_link *link)
{
    int64_t now_ns = clock_now_ns();
    bool heard = true;
    for (enum way way = 0; way < 2; way++) {
        struct loss_count count = link->loss[way].totals[SPAN_SHORT];
        for (enum probe_size size = 0; size < 2; size++)
            if (link->blocked_ns[way][size] > link->heard_ns[way][size])
                return "failing";
        if (count.lost > 1)
            return "failing";
        heard &= count.probes && mesh_link_passes(link, way, PROBE_SMALL, MESH_BLOCKED_NS, now_ns);
    }
    return heard ? "passing" : "unknown";
}

static json_t *link_to_json(const struct mesh *mesh, const struct mesh_port *port,
                            const struct peer_link *link)
{
    int64_t span_s = window_span_s(SPAN_SHORT);
    const char *clock = NULL;
    if (mesh_round_trips(mesh, port, link, ROUND_TRIP_WHOLE, span_s).samples)
        clock =
            mesh_round_trips(mesh, port, link, ROUND_TRIP_WIRE, span_s).samples ? "nic" : "host";
    return json_pack("{ss ss si ss ss? so so}", "host", link->far.host, "device", link->far.device,
                     "port", link->far.port, "status", status_of(&link->judged), "clock", clock,
                     "short", figures_to_json(mesh, port, link, SPAN_SHORT), "long",
                     figures_to_json(mesh, port, link, SPAN_LONG));
}

static json_t *port_to_json(const struct mesh *mesh, const struct mesh_port *port)
{
    char detail[MESH_DETAIL_BYTES];
    enum mesh_status status = mesh_port_status(mesh, port, detail);
    json_t *peers = json_array();
    FOR_EACH_LIVE_LINK (link, port)
        json_array_insert_new(peers, 0, link_to_json(mesh, port, link));
    return json_pack("{ss si so ss so so so so}", "device", port->end.device, "port",
                     port->end.port, "rail", member_text(port->end.rail), "status",
                     mesh_status_name(status), "detail", member_text(detail), "short",
                     figures_to_json(mesh, port, NULL, SPAN_SHORT), "long",
                     figures_to_json(mesh, port, NULL, SPAN_LONG), "peers", peers);
}

json_t *mesh_document(const struct mesh *mesh)
{
    struct mesh_view view = {0};
    json_t *ports = mesh_make_view(mesh, &view) ? json_array() : NULL;
    for (size_t i = 0; i < mesh->own.port_count; i++)
        ports = member_append(ports, port_to_json(mesh, mesh->ports[i]));
    json_t *document = json_pack("{ss ss so s{sI sI} so so}", "host", mesh_own_name(mesh), "status",
                                 mesh_status_name(view.status), "detail", member_text(view.detail),
                                 "windows", "short_s", (json_int_t)window_span_s(SPAN_SHORT),
                                 "long_s", (json_int_t)window_span_s(SPAN_LONG), "suspects",
                                 mesh_suspects_to_json(&view, 1, NULL), "ports", ports);
    codec_clear(mesh_view_members, &view);
    return document;
}

static json_t *ratio_at(const struct series_point *point, enum way way)
{
    if (point->blocked[way] && !point->probes[way])
        return json_real(1);
    return wire_real(point->probes[way] ? (double)point->lost[way] / point->probes[way] : NAN);
}

/* The steps that are over, each with the time of its end. */
static json_t *series_to_json(const struct mesh *mesh, const struct series_point *points,
                              int64_t count, int64_t step_s)
{
    int64_t offset_ms = clock_wall_ms() - clock_now_ns() / NS_PER_MS;
    int64_t last = (mesh->now_s + 1) / step_s;
    json_t *list = json_array();
    for (int64_t step = number_max(last - count + 2, 1); step <= last; step++) {
        const struct series_point *point = &points[step % count];
        bool exists = point->step == step;
        if (!exists && !json_array_size(list))
            continue;
        point = exists ? point : &(const struct series_point){0};
        json_array_append_new(
            list, json_pack("{so so so so so}", "time", wire_time(step * step_s * 1000 + offset_ms),
                            "send_loss_ratio", ratio_at(point, WAY_SEND), "receive_loss_ratio",
                            ratio_at(point, WAY_RECEIVE), "p50_ns",
                            wire_real(point->p50_ns > 0 ? point->p50_ns : NAN), "p99_ns",
                            wire_real(point->p99_ns > 0 ? point->p99_ns : NAN)));
    }
    return json_pack("{sI so}", "step_s", (json_int_t)step_s, "points", list);
}

json_t *mesh_port_document(const struct mesh *mesh, const char *device, int number)
{
    const struct mesh_port *port = mesh_find_port(mesh, device, number);
    if (!port)
        return NULL;
    return json_pack("{ss so so so}", "host", mesh_own_name(mesh), "port", port_to_json(mesh, port),
                     "recent",
                     series_to_json(mesh, port->recent, MESH_RECENT_POINTS, MESH_RECENT_STEP_S),
                     "day", series_to_json(mesh, port->day, MESH_DAY_POINTS, MESH_DAY_STEP_S));
}
