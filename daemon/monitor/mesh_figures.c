/* The mesh's loss and round trips over a window, and each port's series of them. */
#include <stdlib.h>

#include "localize/statistics.h"
#include "monitor/mesh_internal.h"

struct loss_count mesh_loss(const struct mesh_port *port, const struct peer_link *link,
                            enum way way, enum span span)
{
    struct loss_count sum = {0};
    FOR_EACH_MESH_LINK (each, &port->evidence)
        if (!link || each == &link->judged)
            loss_count_add(&sum, each->loss[way].totals[span]);
    return sum;
}

double mesh_loss_ratio(const struct mesh_port *port, const struct peer_link *link, enum way way,
                       enum span span)
{
    struct loss_count count = mesh_loss(port, link, way, span);
    bool is_blocked = port->evidence.faults[way].blocked.fault.reason == FAULT_RDMA_PATH_BLOCKED;
    bool passes = false;
    FOR_EACH_LIVE_LINK (each, port) {
        const struct mesh_link *judged = &each->judged;
        if (link && each != link)
            continue;
        is_blocked |= judged->blocked_ns[way][PROBE_SMALL] > judged->heard_ns[way][PROBE_SMALL];
        passes |= mesh_link_passes(judged, way, PROBE_SMALL, MESH_BLOCKED_NS, clock_now_ns());
    }
    return count.probes && (passes || !is_blocked) ? (double)count.lost / count.probes : NAN;
}

struct percentiles mesh_round_trips(const struct mesh *mesh, const struct mesh_port *port,
                                    const struct peer_link *link, enum round_trip_part part,
                                    int64_t span_s)
{
    bool is_short = span_s <= window_span_s(SPAN_SHORT);
    size_t each_count =
        is_short ? ARRAY_LENGTH(link->samples->seconds) : ARRAY_LENGTH(link->samples->steps);
    float *values = malloc((mesh_count_links(port) * each_count + 1) * sizeof *values);
    size_t count = 0;
    FOR_EACH_LIVE_LINK (own, port) {
        const struct round_trip_sample *samples =
            is_short ? own->samples->seconds : own->samples->steps;
        for (size_t i = 0; values && (!link || own == link) && i < each_count; i++)
            if (samples[i].trip.ns[ROUND_TRIP_WHOLE] > 0 &&
                mesh->now_s - samples[i].second < span_s &&
                (part == ROUND_TRIP_WHOLE || samples[i].trip.is_split))
                values[count++] = samples[i].trip.ns[part];
    }
    struct percentiles found = {count, NAN, NAN};
    if (count) {
        found.p50_ns = statistics_at_rank(values, count, (count - 1) / 2);
        found.p99_ns = statistics_at_rank(values, count, (count * 99 + 99) / 100 - 1);
    }
    free(values);
    return found;
}

static void add_second(const struct mesh *mesh, const struct mesh_port *port,
                       struct series_point *points, size_t count, int64_t step_s)
{
    uint32_t step = (uint32_t)(mesh->now_s / step_s) + 1;
    struct series_point *point = &points[step % count];
    if (point->step != step)
        *point = (struct series_point){.step = step};
    for (enum way way = 0; way < 2; way++) {
        point->blocked[way] |=
            port->evidence.faults[way].blocked.fault.reason == FAULT_RDMA_PATH_BLOCKED;
        FOR_EACH_MESH_LINK (link, &port->evidence) {
            point->probes[way] += link->latest[way].probes;
            point->lost[way] += link->latest[way].lost;
        }
    }
    if ((mesh->now_s + 1) % step_s != 0)
        return;
    struct percentiles times = mesh_round_trips(mesh, port, NULL, ROUND_TRIP_WHOLE, step_s);
    point->p50_ns = times.samples ? (float)times.p50_ns : 0;
    point->p99_ns = times.samples ? (float)times.p99_ns : 0;
}

void mesh_record_second(const struct mesh *mesh, struct mesh_port *port)
{
    add_second(mesh, port, port->recent, MESH_RECENT_POINTS, MESH_RECENT_STEP_S);
    add_second(mesh, port, port->day, MESH_DAY_POINTS, MESH_DAY_STEP_S);
}
