#include "sweep/protocol.h"

#include <endian.h>
#include <string.h>

#define UNREADABLE "This version cannot read its reply."

_Static_assert(sizeof(struct packed_target) == 48 && sizeof(struct packed_figures) == 20,
               "packed records have no padding");

struct refusal {
    struct fault error;
};

/* These two travel as they lie in memory, with the label in network order. */
struct packed_flow {
    uint8_t ends[2][sizeof(union ibv_gid)];
    char netdev[IF_NAMESIZE];
    uint32_t flow_label;
    uint8_t traffic_class;
    uint8_t unused[3];
};

struct packed_trace {
    uint8_t count;
    uint8_t open_ended;
    uint8_t hops[TOPOLOGY_MAX_HOPS][sizeof(struct in6_addr)];
};

struct trace_order {
    struct packed_flow *flows;
    size_t count;
    uint64_t allow_peers;
};

struct trace_reply {
    struct packed_trace *traces;
    size_t count;
};

// clang-format off
#define REQUIRED(T, member) CODEC_ONE(T, member, CODEC_FORM(CODEC_AT(T, member)), .required = true)

static const struct codec_member refusal_members[] = {
    CODEC_ONE(struct refusal, error, CODEC_OF(fault_members)), {0},
};

const struct codec_member hello_order_members[] = {
    CODEC_VALUE(struct hello_order, brief), CODEC_VALUE(struct hello_order, detailed), {0},
};

#define HELLO(member) CODEC_VALUE(struct hello, member)
const struct codec_member hello_members[] = {
    HELLO(name), HELLO(version), REQUIRED(struct hello, instance), HELLO(class.traffic_class),
    HELLO(class.service_level), REQUIRED(struct hello, ports), HELLO(details), {0},
};

static const struct codec_member port_members[] = {
    CODEC_VALUE(struct trial_port, device), CODEC_ENUM(struct trial_port, port, 256), {0},
};

const struct codec_member trial_order_members[] = {
    CODEC_VALUE(struct trial_order, peer),
    CODEC_ARRAY(struct trial_order, ports, CODEC_OF(port_members)),
    CODEC_ENUM(struct trial_order, labels.first, REQUEST_MAX_FLOW_LABEL + 2 - FLOW_LABELS_MAX),
    CODEC_ENUM(struct trial_order, labels.count, FLOW_LABELS_MAX + 1),
    CODEC_VALUE(struct trial_order, pinned), {0},
};

#define ORDER(member) CODEC_VALUE(struct round_order, member)
const struct codec_member round_order_members[] = {
    ORDER(sweep), ORDER(round), ORDER(test), REQUIRED(struct round_order, trials),
    CODEC_ENUM(struct round_order, keep, TEST_KEEP_NEVER + 1), ORDER(shared), ORDER(together),
    ORDER(patience_s), ORDER(open), ORDER(stop), {0},
};

const struct codec_member round_status_members[] = {
    REQUIRED(struct round_status, ready), CODEC_VALUE(struct round_status, reports), {0},
};

#define END(member) CODEC_VALUE(struct congestion_end, member)
static const struct codec_member congestion_members[] = {
    END(counted), END(busy), END(misses_pfc), END(damaged),
    CODEC_VALUES(struct congestion_end, counts), CODEC_VALUES(struct congestion_end, priority_bytes),
    {0},
};

#define REPORT(member) CODEC_VALUE(struct report, member)
const struct codec_member report_members[] = {
    CODEC_ONE(struct report, summary, CODEC_OF(summary_members), .required = true),
    CODEC_ONE(struct report, error, CODEC_OF(fault_members)),
    CODEC_ARRAY(struct report, congestion, CODEC_OF(congestion_members)),
    REPORT(test_id), REPORT(late), REPORT(started_ago_ns), REPORT(ended_ago_ns), {0},
};

#define COLLECTIVE(member) CODEC_VALUE(struct collective_order, member)
const struct codec_member collective_order_members[] = {
    CODEC_ENUM(struct collective_order, kind, COLLECTIVE_KIND_COUNT),
    CODEC_ONE(struct collective_order, ranks, CODEC_OF(rank_order_members)),
    REQUIRED(struct collective_order, sweep), COLLECTIVE(round), COLLECTIVE(test),
    COLLECTIVE(sequence), COLLECTIVE(seen), COLLECTIVE(stop), COLLECTIVE(leave), {0},
};

const struct codec_member collective_status_members[] = {
    CODEC_ONE(struct collective_status, ranks, CODEC_OF(rank_status_members)),
    CODEC_VALUE(struct collective_status, version), {0},
};

static const struct codec_member port_order_members[] = {
    CODEC_VALUE(struct port_order, device), CODEC_ENUM(struct port_order, port, 256),
    CODEC_LIST(struct port_order, targets, target_count, .form = CODEC_FORM_BYTES), {0},
};

const struct codec_member ping_order_members[] = {
    CODEC_ONE(struct ping_order, terms, CODEC_OF(ping_terms_members)),
    CODEC_BITS(struct ping_order, allow_peers),
    CODEC_VALUE_LIST(struct ping_order, peers, peer_count),
    CODEC_LIST(struct ping_order, ports, port_count, CODEC_OF(port_order_members)), {0},
};

static const struct codec_member port_outcome_members[] = {
    CODEC_ONE(struct port_outcome, address, CODEC_PING_ADDRESS),
    CODEC_LIST(struct port_outcome, figures, figure_count, .form = CODEC_FORM_BYTES), {0},
};

const struct codec_member ping_outcomes_members[] = {
    CODEC_LIST(struct ping_outcomes, ports, port_count, CODEC_OF(port_outcome_members)), {0},
};

static const struct codec_member trace_order_members[] = {
    CODEC_LIST(struct trace_order, flows, count, .form = CODEC_FORM_BYTES),
    CODEC_BITS(struct trace_order, allow_peers), {0},
};

static const struct codec_member trace_reply_members[] = {
    CODEC_LIST(struct trace_reply, traces, count, .form = CODEC_FORM_BYTES), {0},
};

const struct codec_member stored_test_members[] = {
    CODEC_VALUE(struct stored_test, id), CODEC_VALUE(struct stored_test, document), {0},
};
// clang-format on

json_t *protocol_refusal(enum fault_code code, const char *detail)
{
    struct refusal refusal = {0};
    fault_set(&refusal.error, code, "%s", detail);
    return codec_write(refusal_members, &refusal);
}

bool protocol_read_reply(const json_t *reply, const struct fault *call_fault,
                         const struct codec_member *members, void *value, struct fault *fault)
{
    struct refusal refusal = {0};
    bool readable = codec_read(refusal_members, reply, &refusal);
    *fault = call_fault ? *call_fault : refusal.error;
    if (!codec_read(members, reply, value) || !readable)
        fault_set(fault, FAULT_PEER_INCOMPATIBLE, UNREADABLE);
    fault->side = FAULT_SIDE_LOCAL;
    fault->stage = FAULT_STAGE_PREPARE;
    return fault->code == FAULT_NONE;
}

bool protocol_unpack_pings(const struct ping_order *order, size_t index,
                           struct ping_target targets[PROTOCOL_MAX_PINGS], struct port_pings *pings)
{
    const struct port_order *port = &order->ports[index];
    if (!port->port || port->target_count > PROTOCOL_MAX_PINGS)
        return false;
    *pings = (struct port_pings){
        .port = port->port, .targets = targets, .target_count = port->target_count};
    memcpy(pings->device, port->device, sizeof pings->device);
    for (size_t i = 0; i < port->target_count; i++) {
        uint32_t peer = be32toh(port->targets[i].peer);
        uint32_t first = be32toh(port->targets[i].flow_labels) % PACKED_NEXT_LABEL;
        uint32_t more = be32toh(port->targets[i].flow_labels) / PACKED_NEXT_LABEL;
        if (peer >= order->peer_count || more >= FLOW_LABELS_MAX ||
            first + more > REQUEST_MAX_FLOW_LABEL)
            return false;
        targets[i] = (struct ping_target){.address = port->targets[i].address,
                                          .flow_label = (int)first,
                                          .more_labels = (int)more};
        memcpy(targets[i].peer, order->peers[peer], sizeof targets[i].peer);
    }
    return true;
}

/* 32 bits hold 4 s, which is twenty times as long as a ping waits for an answer. */
static uint32_t pack_ns(int64_t ns)
{
    return htobe32((uint32_t)number_clamp(ns, 0, UINT32_MAX));
}

json_t *protocol_write_outcome(const struct ping_outcome *outcome)
{
    struct packed_figures packed[PROTOCOL_MAX_PINGS];
    size_t count = 0;
    for (; count < outcome->figure_count && count < PROTOCOL_MAX_PINGS; count++) {
        const struct ping_figures *figures = &outcome->figures[count];
        packed[count] = (struct packed_figures){
            pack_ns(figures->p50_ns),
            pack_ns(figures->p99_ns),
            {pack_ns(figures->waited_ns[ROLE_LOCAL]), pack_ns(figures->waited_ns[ROLE_REMOTE])},
            htobe32((uint32_t)figures->lost_trip)};
    }
    return codec_write(port_outcome_members,
                       &(struct port_outcome){outcome->address, packed, count});
}

struct ping_figures protocol_unpack_figures(const struct packed_figures *packed)
{
    uint32_t lost_trip = be32toh(packed->lost_trip);
    if (lost_trip > 0)
        return (struct ping_figures){
            .lost_trip = lost_trip <= FLOW_LABELS_MAX * PING_TRIPS ? (int)lost_trip : 0};
    return (struct ping_figures){.p50_ns = be32toh(packed->p50_ns),
                                 .p99_ns = be32toh(packed->p99_ns),
                                 .waited_ns = {be32toh(packed->waited_ns[ROLE_LOCAL]),
                                               be32toh(packed->waited_ns[ROLE_REMOTE])}};
}

json_t *protocol_write_flows(const struct trace_flow *flows, size_t count, uint64_t allow_peers)
{
    struct packed_flow packed[PROTOCOL_MAX_TRACES];
    for (size_t i = 0; i < count; i++) {
        packed[i] = (struct packed_flow){.flow_label = htobe32(flows[i].flow_label),
                                         .traffic_class = flows[i].traffic_class};
        memcpy(packed[i].ends[0], flows[i].from.raw, sizeof flows[i].from);
        memcpy(packed[i].ends[1], flows[i].to.raw, sizeof flows[i].to);
        text_copy(packed[i].netdev, sizeof packed[i].netdev, flows[i].netdev);
    }
    return codec_write(trace_order_members, &(struct trace_order){packed, count, allow_peers});
}

bool protocol_read_flows(const json_t *json, struct trace_flow flows[PROTOCOL_MAX_TRACES],
                         size_t *count, uint64_t *allow_peers)
{
    struct trace_order order = {0};
    bool valid =
        codec_read(trace_order_members, json, &order) && order.count <= PROTOCOL_MAX_TRACES;
    for (size_t i = 0; valid && i < order.count; i++) {
        const struct packed_flow *packed = &order.flows[i];
        uint32_t label = be32toh(packed->flow_label);
        valid = label <= REQUEST_MAX_FLOW_LABEL && memchr(packed->netdev, 0, IF_NAMESIZE);
        flows[i] = (struct trace_flow){.source_port = trace_source_port(label),
                                       .traffic_class = packed->traffic_class,
                                       .flow_label = label};
        memcpy(flows[i].from.raw, packed->ends[0], sizeof flows[i].from);
        memcpy(flows[i].to.raw, packed->ends[1], sizeof flows[i].to);
        memcpy(flows[i].netdev, packed->netdev, sizeof flows[i].netdev);
    }
    *count = order.count;
    *allow_peers = order.allow_peers;
    codec_clear(trace_order_members, &order);
    return valid;
}

json_t *protocol_write_traces(const struct trace *traces, size_t count)
{
    struct packed_trace packed[PROTOCOL_MAX_TRACES];
    for (size_t i = 0; i < count; i++) {
        packed[i].count = traces[i].count;
        packed[i].open_ended = traces[i].open_ended;
        memcpy(packed[i].hops, traces[i].hops, sizeof packed[i].hops);
    }
    return codec_write(trace_reply_members, &(struct trace_reply){packed, count});
}

bool protocol_read_traces(const json_t *json, struct trace *traces, size_t count)
{
    struct trace_reply reply = {0};
    bool valid = codec_read(trace_reply_members, json, &reply) && reply.count == count;
    for (size_t i = 0; valid && i < count; i++) {
        const struct packed_trace *packed = &reply.traces[i];
        valid = packed->count <= TOPOLOGY_MAX_HOPS;
        traces[i] = (struct trace){.count = packed->count, .open_ended = packed->open_ended != 0};
        memcpy(traces[i].hops, packed->hops, sizeof traces[i].hops);
    }
    codec_clear(trace_reply_members, &reply);
    return valid;
}

static void find_outcome(struct report *report)
{
    report->outcome.fault = report->error.code;
    report->outcome.side = report->error.side;
    outcome_read_summary(&report->outcome, &report->summary);
}

void protocol_fail_report(struct report *report, const struct fault *fault)
{
    *report = (struct report){.error = *fault};
    summary_from_fault(&report->summary, fault);
    find_outcome(report);
}

void protocol_read_report(const json_t *json, int64_t received_ns, struct report *report)
{
    *report = (struct report){0};
    if (!codec_read(report_members, json, report)) {
        struct fault fault = {.stage = FAULT_STAGE_PREPARE};
        fault_set(&fault, FAULT_PEER_INCOMPATIBLE, UNREADABLE);
        protocol_fail_report(report, &fault);
        return;
    }
    find_outcome(report);
    if (report->started_ago_ns > report->ended_ago_ns) {
        report->start_ns = received_ns - report->started_ago_ns;
        report->end_ns = received_ns - report->ended_ago_ns;
    }
}
