/* What the hosts of a sweep tell its coordinator. */
#include <stdlib.h>
#include <string.h>

#include "base/members_json.h"
#include "base/text.h"
#include "localize/judge.h"
#include "localize/port_matrix.h"
#include "sweep/port_facts.h"
#include "sweep/protocol.h"
#include "sweep/stored.h"
#include "targets.h"

/* The input has the ports that each host of a sweep reports. None may get two places. */
bool fuzz_port_matrix(char *text, size_t size)
{
    json_t *json = json_loadb(text, size, 0, NULL);
    struct port_matrix_host hosts[8] = {0};
    uint32_t count = 0;
    for (; count < ARRAY_LENGTH(hosts) && count < json_array_size(json); count++)
        port_facts_read(json_array_get(json, count), &hosts[count]);
    json_decref(json);

    char error[256];
    struct port_matrix matrix = {0};
    static const struct rail_choice every_rail;
    bool taken =
        count > 0 && port_matrix_build(&matrix, hosts, count, &every_rail, error, sizeof error);
    for (uint32_t port = 0; taken && port < port_matrix_size(&matrix); port++)
        for (uint32_t other = 0; matrix.slots[port].facts && other < port; other++)
            FUZZ_CHECK(matrix.slots[other].facts != matrix.slots[port].facts);
    port_matrix_free(&matrix);
    for (uint32_t i = 0; i < count; i++)
        free(hosts[i].ports);
    return taken;
}

/* The hosts that a temporary daemon is told of. Each keeps its place, and has an address. */
bool fuzz_run_hosts(char *text, size_t size)
{
    json_t *json = json_loadb(text, size, 0, NULL);
    const struct members *members = members_from_json(json);
    bool taken = members != NULL;
    FUZZ_CHECK(!taken || members->names.count == json_array_size(json));
    for (size_t i = 0; taken && i < members->names.count; i++)
        FUZZ_CHECK(members_address(members, i));
    members_unref(members);
    json_decref(json);
    return taken;
}

static void read_and_clear(const struct codec_member *members, const json_t *json, void *zeroed)
{
    codec_read(members, json, zeroed);
    codec_clear(members, zeroed);
}

static void unpack_pings(const json_t *json)
{
    struct ping_order order = {0};
    struct ping_outcomes reply = {0};
    struct ping_target targets[PROTOCOL_MAX_PINGS];
    struct port_pings pings;
    codec_read(ping_order_members, json, &order);
    codec_read(ping_outcomes_members, json, &reply);
    for (size_t port = 0; port < order.port_count; port++) {
        bool valid = protocol_unpack_pings(&order, port, targets, &pings);
        for (size_t i = 0; valid && i < pings.target_count; i++)
            FUZZ_CHECK(memchr(targets[i].peer, 0, sizeof targets[i].peer) &&
                       (unsigned)(targets[i].flow_label + targets[i].more_labels) <=
                           REQUEST_MAX_FLOW_LABEL);
    }
    for (size_t port = 0; port < reply.port_count; port++)
        for (size_t i = 0; i < reply.ports[port].figure_count; i++) {
            struct ping_figures figures = protocol_unpack_figures(&reply.ports[port].figures[i]);
            FUZZ_CHECK((unsigned)figures.lost_trip <=
                       (figures.p50_ns ? 0 : FLOW_LABELS_MAX * PING_TRIPS));
        }
    codec_clear(ping_order_members, &order);
    codec_clear(ping_outcomes_members, &reply);
}

static void unpack_traces(const json_t *json)
{
    struct trace_flow flows[PROTOCOL_MAX_TRACES];
    struct trace trace;
    size_t count = 0;
    uint64_t allow_peers;
    bool valid = protocol_read_flows(json, flows, &count, &allow_peers);
    for (size_t i = 0; valid && i < count; i++)
        FUZZ_CHECK(memchr(flows[i].netdev, 0, sizeof flows[i].netdev) &&
                   flows[i].flow_label <= REQUEST_MAX_FLOW_LABEL);
    FUZZ_CHECK(!protocol_read_traces(json, &trace, 1) || trace.count <= TOPOLOGY_MAX_HOPS);
}

/* A host's word on one test of a sweep. The input is also tried as a sweep's other structs. */
bool fuzz_report(char *text, size_t size)
{
    const int64_t received_ns = INT64_C(1) << 50;
    json_t *json = json_loadb(text, size, 0, NULL);
    bool taken = json != NULL;
    read_and_clear(hello_members, json, &(struct hello){0});
    read_and_clear(round_order_members, json, &(struct round_order){0});
    read_and_clear(trial_order_members, json, &(struct trial_order){0});
    read_and_clear(collective_order_members, json, &(struct collective_order){0});
    read_and_clear(collective_status_members, json, &(struct collective_status){0});
    unpack_pings(json);
    unpack_traces(json);
    read_and_clear(stored_sweep_members, json, &(struct stored_sweep){0});
    struct report report;
    protocol_read_report(json, received_ns, &report);
    FUZZ_CHECK(report.start_ns <= report.end_ns);
    FUZZ_CHECK(report.start_ns > INT64_MIN / 4 && report.end_ns < INT64_MAX / 4);
    FUZZ_CHECK(report.error.code == report.outcome.fault);
    struct link link = {0};
    judge_outcome(&(struct judge_rules){0}, &(struct rail_pair){0}, &report.outcome, &link);
    FUZZ_CHECK(link.verdict < VERDICT_COUNT && link.reason < REASON_COUNT);
    json_decref(json);
    return taken;
}
