#include "test/volume.h"

#include <math.h>

#include "request/outline.h"

enum {
    HEADER_BYTES = 128, /* more than any packet's, and than an acknowledgement or a credit */
    PACKETS_PER_ACK = 8,
    MOST_TRANSMISSIONS = 8,
    LIGHT_PING_BYTES = 512 * 1024,
    LIGHT_PING_QPS = PLAN_MAX_FLOW_LABELS,
    /* Round trips with no more than this in flight cannot fill 1% of a fast link. */
    GENTLE_BYTES = 1024,
    SOCKET_BUFFER_BYTES = 16 * 1024 * 1024,
};

/* On a longer path, whatever was posted may be on its way. */
#define SHORT_ROUND_TRIP_NS (5 * NS_PER_MS)
/* TCP repeats only what was lost, and no counter of the port tells how much. */
#define TCP_BYTES_RATIO 1.6
#define TCP_ACK_RATIO 0.1

static double directions(const struct request *request)
{
    return request->direction == DIRECTION_BOTH ? 2 : 1;
}

/* Its packets double in size up to the MTU. Each further label has a small one and a full one. */
static double probe_bytes(const struct request *request, size_t labels)
{
    double each = (double)request->mtu + 6 * HEADER_BYTES;
    return (double)(labels + 1) * each;
}

bool volume_probes_rate(const struct request *request)
{
    return request->kind == KIND_BANDWIDTH || request->load.on ||
           request_outline(request).largest_size > request->mtu;
}

double volume_of_probe_at_most(const struct request *request, size_t labels)
{
    return volume_probes_rate(request) ? 0 : MOST_TRANSMISSIONS * probe_bytes(request, labels);
}

static double ping_bytes(const struct request *request)
{
    return directions(request) * (double)request->qps * (double)request->iterations *
           (double)(request->size_bytes.items[0] + HEADER_BYTES);
}

bool volume_is_light_ping(const struct request *request)
{
    /* A warm-up goes by time, so nothing bounds it. */
    return request->kind == KIND_PING && request->warmup_s <= 0 && !volume_probes_rate(request) &&
           request->threads <= 1 && request->qps <= LIGHT_PING_QPS &&
           ping_bytes(request) <= LIGHT_PING_BYTES;
}

double volume_of_light_ping(const struct request *request, size_t labels)
{
    return volume_is_light_ping(request) ? ping_bytes(request) + probe_bytes(request, labels) : 0;
}

double volume_of_light_ping_at_most(const struct request *request, size_t labels)
{
    double bytes = volume_of_light_ping(request, labels);
    if (transport_of(request->transport)->reliable)
        return 2 * MOST_TRANSMISSIONS * bytes; /* twice, for the acknowledgements */
    return bytes > 0 ? bytes + volume_of_probe_at_most(request, labels) : 0;
}

bool volume_yields(const struct request *request)
{
    double in_flight = directions(request) * (double)request->threads *
                       (request_outline(request).largest_size + (double)HEADER_BYTES);
    return request->if_in_use != IF_IN_USE_RUN && !volume_is_light_ping(request) &&
           (request->kind == KIND_BANDWIDTH || request->load.on || in_flight > GENTLE_BYTES);
}

static bool runs_over_tcp(const struct plan *plan, const struct open_port *nic)
{
    return plan_transport(plan)->sockets || nic->local.fabric == FABRIC_IWARP;
}

bool volume_has_resends(const struct plan *plan, const struct open_port *nic)
{
    return !plan_is_lossy(plan) && !runs_over_tcp(plan, nic);
}

static void cost_of_message(const struct plan *plan, const struct open_port *nic, double size,
                            double cost[2])
{
    double packets = fmax(ceil(size / fmax(nic->mtu, 256)), 1);
    double payload = size + packets * HEADER_BYTES;
    double answers = plan_is_lossy(plan) ? 0 : HEADER_BYTES * ceil(packets / PACKETS_PER_ACK);
    if (runs_over_tcp(plan, nic)) {
        payload = TCP_BYTES_RATIO * (size + HEADER_BYTES);
        answers = TCP_ACK_RATIO * size + HEADER_BYTES;
    }
    if (plan_streams(plan) && plan_uses_receives(plan)) { /* a credit, and its acknowledgement */
        answers += HEADER_BYTES;
        payload += plan_is_lossy(plan) ? 0 : HEADER_BYTES;
    }
    bool echoed = !plan_streams(plan) && !plan->verb->fetches;
    cost[plan->verb->fetches] = echoed ? payload + answers : payload;
    cost[!plan->verb->fetches] = echoed ? payload + answers : answers;
}

void volume_of_writes(double messages, double bytes, int mtu, double cost[2])
{
    double full_packets = bytes / fmax(mtu, 256);
    cost[0] = bytes + (full_packets + messages) * HEADER_BYTES;
    cost[1] = (full_packets / PACKETS_PER_ACK + messages) * HEADER_BYTES;
}

struct volume volume_of_run(const struct plan *plan, const struct open_port *nic, uint32_t size,
                            const struct progress *progress)
{
    double cost[2];
    cost_of_message(plan, nic, size, cost);
    double qps = plan->ends[END_ACTIVE] ? plan->qps : 0;
    double posted = (double)progress->posted;
    double most = posted;
    double least = (double)progress->confirmed;
    double unacknowledged = ceil(VOLUME_UNACKNOWLEDGED_BYTES / fmax(cost[0], cost[1]));
    if (plan->verb->fetches)
        unacknowledged = fmax(unacknowledged, plan->settings.outstanding_reads);
    if (runs_over_tcp(plan, nic)) {
        most = posted += qps; /* a message that the socket has taken in part */
        least = (double)progress->completed - qps * ceil((double)SOCKET_BUFFER_BYTES / size);
    } else if (!plan_proves_delivery(plan)) {
        least -= qps * unacknowledged;
    } else if (plan_streams(plan) && plan_transport(plan)->ordered &&
               plan->round_trip_ns <= SHORT_ROUND_TRIP_NS) {
        most = fmin(most, (double)progress->completed + qps * (progress->round + unacknowledged));
    }
    /* A queue pair goes back to the lost packet, and sends all that follows again. */
    double resent = plan_streams(plan) && qps == 0 ? 0 : fmax(progress->depth, MOST_TRANSMISSIONS);
    struct volume volume;
    for (int way = 0; way < 2; way++) {
        volume.most[way] = most * cost[way];
        volume.least[way] = fmax(least, 0) * cost[way];
        volume.posted[way] = posted * cost[way];
        volume.resend[way] = resent * cost[way];
    }
    return volume;
}
