#include "ping/ping.h"

#include <endian.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "rdma/subnet.h"
#include "result/rules.h"

/* Every other field must be at its default, so a new field needs no change here. */
static void copy_free_fields(struct request *plain, const struct request *request)
{
    memcpy(plain->peer, request->peer, sizeof plain->peer);
    memcpy(plain->rail, request->rail, sizeof plain->rail);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        struct request_side *side = &plain->sides[role];
        memcpy(side->rail, request->sides[role].rail, sizeof side->rail);
        memcpy(side->device, request->sides[role].device, sizeof side->device);
        side->port = request->sides[role].port;
    }
    plain->traffic_class = request->traffic_class;
    plain->service_level = request->service_level;
    if (request->flow_label.count == 1)
        plain->flow_label = request->flow_label;
    plain->timeout_s = request->timeout_s;
    plain->if_in_use = request->if_in_use;
    plain->labels = request->labels;
}

bool ping_terms_of(const struct request *request, struct ping_terms *terms)
{
    struct request plain;
    if (!request_default_ping(NULL, &plain))
        return false;
    copy_free_fields(&plain, request);
    json_t *echoes[] = {request_to_json(&plain), request_to_json(request)};
    bool same = json_equal(echoes[0], echoes[1]);
    json_decref(echoes[0]);
    json_decref(echoes[1]);
    *terms = (struct ping_terms){(int)request->traffic_class, (int)request->service_level};
    return same;
}

static bool share_subnet(const struct ping_address *from, const struct ping_address *to)
{
    struct subnet ips[] = {{.bits = MIN(from->subnet_bits, 128)},
                           {.bits = MIN(to->subnet_bits, 128)}};
    memcpy(&ips[0].address, from->gid, sizeof from->gid);
    memcpy(&ips[1].address, to->gid, sizeof to->gid);
    return subnet_holds(&ips[0], &ips[1]) && subnet_holds(&ips[1], &ips[0]);
}

/* InfiniBand ports must be in one subnet, and IP addresses of one family and scope. */
static bool are_of_a_kind(const struct ping_address *from, const struct ping_address *to)
{
    struct subnet ips[2] = {0};
    memcpy(&ips[0].address, from->gid, sizeof from->gid);
    memcpy(&ips[1].address, to->gid, sizeof to->gid);
    if (from->fabric != to->fabric || from->fabric == FABRIC_INFINIBAND)
        return from->fabric == to->fabric && memcmp(from->gid, to->gid, sizeof to->gid / 2) == 0;
    return subnet_is_ipv4(&ips[0]) == subnet_is_ipv4(&ips[1]) &&
           subnet_is_link_local(&ips[0]) == subnet_is_link_local(&ips[1]);
}

bool ping_share_network(const struct ping_address *from, const struct ping_address *to)
{
    int pkeys[] = {be16toh(from->pkey), be16toh(to->pkey)};
    return from->key && to->key && memcmp(from->gid, to->gid, sizeof to->gid) != 0 &&
           are_of_a_kind(from, to) && pkey_partition(pkeys[0]) == pkey_partition(pkeys[1]) &&
           (pkeys[0] | pkeys[1]) & PKEY_FULL_MEMBER &&
           (!(from->more_subnets || to->more_subnets) || share_subnet(from, to));
}

bool ping_can_reach(const struct ping_address *from, const struct ping_address *to)
{
    return from->mtu == to->mtu && ping_share_network(from, to);
}

void ping_summarize(struct test_summary *summary, const struct ping_figures *figures)
{
    struct summary_flow *flow = &summary->flows[DIRECTION_FORWARD];
    struct latency_figures latency = {
        .samples = REQUEST_PING_ITERATIONS, .per_round_trip = 2, .p50_ns = (double)figures->p50_ns};
    summary->verdict = VERDICT_PASS;
    summary->kind = KIND_PING;
    summary->size_bytes = REQUEST_SMALL_BYTES;
    text_copy(summary->latency_definition, sizeof summary->latency_definition,
              latency_definition(&latency));
    flow->p50_ns = latency.p50_ns;
    flow->p99_ns = (double)figures->p99_ns;
    flow->messages = latency.samples;
    flow->loss_ratio = flow->lost = 0;
    flow->disturbance = disturbance_of_waits(&latency, figures->waited_ns);
}

void ping_add_loss(struct test_summary *summary, int lost_trip, int labels)
{
    struct summary_flow *flow = &summary->flows[DIRECTION_FORWARD];
    double posted =
        lost_trip + (flow->lost > 0 ? round(flow->lost / flow->loss_ratio) : flow->messages);
    flow->messages += lost_trip - 1;
    flow->lost++;
    flow->loss_ratio = flow->lost / posted;
    summary->warnings |= 1U << WARNING_LOSS;
    if (flow->check.verdict != VERDICT_PASS || flow->lost <= rules_losses_by_chance(posted))
        return;
    enum disturbance_cause cause = flow->disturbance.cause;
    bool paused = cause == DISTURBANCE_DAEMON_PAUSED || cause == DISTURBANCE_CPU_THROTTLED;
    flow->check = (struct summary_check){CHECK_LOSS, paused ? VERDICT_INCONCLUSIVE : VERDICT_FAIL,
                                         true, paused ? cause : DISTURBANCE_NONE};
    summary->check = flow->check;
    if (!paused && labels > 1)
        flow->failed_labels |= UINT64_C(1) << (lost_trip - 1) / PING_TRIPS % labels;
    summary->verdict = verdict_worse(summary->verdict, flow->check.verdict);
    text_format(summary->detail, sizeof summary->detail, "lost %.0f of %.0f round trips, or %.3g%%",
                flow->lost, posted, 100 * flow->loss_ratio);
}

// clang-format off
const struct codec_member ping_terms_members[] = {
    CODEC_ENUM(struct ping_terms, traffic_class, 256), CODEC_ENUM(struct ping_terms, service_level, 16),
    {0},
};
// clang-format on
