#include "test/operation_codec.h"

// clang-format off
/* A run's report. */

#define LANE(member) CODEC_VALUE(struct lane_report, member)
static const struct codec_member lane_members[] = {
    LANE(counts.posted), LANE(counts.completed), LANE(counts.received), LANE(messages),
    LANE(opened_ns), LANE(closed_ns), LANE(lead_ns), LANE(depth), LANE(batch), LANE(signal_every),
    LANE(inline_bytes), LANE(cpu_bound), LANE(standstill_ns), LANE(posting), {0},
};

#define LABEL(member) CODEC_VALUE(struct label_report, member)
static const struct codec_member label_members[] = {
    LABEL(counts.posted), LABEL(counts.completed), LABEL(counts.received), LABEL(messages),
    LABEL(round_trips_ns), {0},
};

#define BIN(member) CODEC_VALUE(struct latency_bin, member)
static const struct codec_member bin_members[] = {BIN(from_ns), BIN(to_ns), BIN(count), {0}};

#define END(member) CODEC_VALUE(struct end_report, member)
static const struct codec_member end_members[] = {
    CODEC_LIST(struct end_report, lanes, lane_count, CODEC_OF(lane_members)),
    CODEC_ARRAY(struct end_report, labels, CODEC_OF(label_members)),
    CODEC_LIST(struct end_report, latency.bins, latency.bin_count, CODEC_OF(bin_members)),
    CODEC_VALUE_LIST(struct end_report, latency.kept_ns, latency.kept_count),
    END(peak), END(worst_second), END(latency.samples), END(latency.min_ns), END(latency.p50_ns),
    END(latency.p90_ns), END(latency.p99_ns), END(latency.p999_ns), END(latency.max_ns),
    END(latency.mean_ns), END(latency.stdev_ns), {0},
};

#define RUN(member) CODEC_VALUE(struct run_report, member)
static const struct codec_member run_members[] = {
    CODEC_ARRAY(struct run_report, ends, CODEC_OF(end_members)),
    RUN(delays.waited_ns), RUN(delays.paused_ns), RUN(delays.paused_second_ns), RUN(throttled_ns),
    {0},
};

/* What a side tells as it halts. */

static const struct codec_member counter_members[] = {
    CODEC_VALUE(struct counter, name), CODEC_BITS(struct counter, value),
    CODEC_VALUE(struct counter, saturated), {0},
};

#define READING(member) CODEC_VALUE(struct side_readings, member)
static const struct codec_member reading_members[] = {
    CODEC_LIST(struct side_readings, changes.items, changes.count, CODEC_OF(counter_members)),
    READING(cpu_s), READING(pause_ns), READING(counted), READING(load.bits_per_s),
    READING(load.unseen), READING(other_tests), READING(other_runs), READING(pfc), {0},
};

static const struct codec_member address_members[] = {
    CODEC_BITS(struct flow_address, base),
    CODEC_VALUE_LIST(struct flow_address, rkeys, rkey_count),
    CODEC_VALUE_LIST(struct flow_address, qpns, qpn_count),
    {0},
};

/* The operations. */

#define TABLE(...) (const struct codec_member[]){__VA_ARGS__, {0}}
#define ARG(member) CODEC_VALUE(struct operation, member)
#define OUT(member) CODEC_VALUE(struct outcome, member)

static const struct codec_member none[] = {{0}};
static const struct codec_member of_load[] = {ARG(of_load), {0}};
static const struct codec_member armed_run[] = {
    ARG(of_load), ARG(run.size), ARG(run.iterations), ARG(run.warmup_ns), ARG(run.duration_ns), {0},
};
static const struct codec_member posted[] = {
    CODEC_VALUE_LIST(struct outcome, posted.counts, posted.count), {0},
};
static const struct codec_member halt[] = {ARG(halt.check), ARG(halt.ceased), {0}};
static const struct codec_member halted[] = {
    CODEC_ONE(struct outcome, halted.run, CODEC_OF(run_members)),
    CODEC_ONE(struct outcome, halted.load_run, CODEC_OF(run_members)),
    CODEC_ONE(struct outcome, halted.readings, CODEC_OF(reading_members)),
    CODEC_ONE(struct outcome, halted.of_port, CODEC_OF(fault_members)),
    CODEC_ONE(struct outcome, halted.of_workers, CODEC_OF(fault_members)),
    {0},
};

const struct operation_codec operation_codecs[OP_COUNT] = {
    [OP_OPEN] = {"open",
        TABLE(CODEC_ENUM(struct operation, open.keep, TEST_KEEP_NEVER + 1), ARG(open.group)),
        TABLE(CODEC_ONE(struct outcome, opened.port_list, CODEC_PORT_LIST),
              OUT(opened.instance), OUT(opened.host))},
    [OP_MEET] = {"meet", TABLE(ARG(meet.port), ARG(meet.wait_s)),
        TABLE(OUT(met.remote), OUT(met.tool))},
    [OP_ROUTES] = {"routes",
        TABLE(CODEC_ONE(struct operation, question, CODEC_OF(peer_routes_members))),
        TABLE(CODEC_ONE(struct outcome, routes, CODEC_OF(peer_routes_members)))},
    [OP_ACQUIRE] = {"acquire",
        TABLE(ARG(acquire.device), ARG(acquire.port), ARG(acquire.wait)),
        TABLE(OUT(acquired.granted), OUT(acquired.holder), OUT(acquired.of_sweep))},
    [OP_ATTACH] = {"attach",
        TABLE(CODEC_ARRAY(struct operation, attach.ends, CODEC_PATH_END),
              ARG(attach.mtu), ARG(attach.pkey), ARG(attach.service_level),
              CODEC_VALUES(struct operation, attach.pkey_indexes),
              ARG(attach.traffic_class), ARG(attach.label_count),
              CODEC_VALUES(struct operation, attach.labels), ARG(attach.terms.ping_bytes),
              ARG(attach.terms.ping_bytes_at_most), ARG(attach.terms.probe_bytes_at_most),
              ARG(attach.terms.patience_ns), ARG(attach.terms.yields)),
        TABLE(OUT(attached.gid_index), OUT(attached.pkey), OUT(attached.limits.device),
              OUT(attached.limits.qps), OUT(attached.limits.depth), OUT(attached.limits.reads),
              OUT(attached.limits.message_bytes), OUT(attached.limits.atomics),
              OUT(attached.limits.srq), OUT(attached.limits.srd.missing),
              OUT(attached.limits.srd.reads), OUT(attached.limits.srd.writes),
              OUT(attached.limits.srd.rdma_bytes), OUT(attached.probe.rkey), OUT(attached.idle),
              CODEC_VALUES(struct outcome, attached.probe.qpns),
              CODEC_BITS(struct outcome, attached.probe.base))},
    [OP_LOOK] = {"look", TABLE(ARG(look.again), ARG(look.patience_ns)),
        TABLE(OUT(load.bits_per_s), OUT(load.unseen))},
    [OP_JOIN] = {"join", none, none, OP_ATTACH},
    [OP_PROBE] = {"probe", TABLE(ARG(probe.rate), ARG(probe.patience_ns)),
        TABLE(OUT(probed.largest_packet), OUT(probed.round_trip_ns), OUT(probed.bytes_per_s),
              CODEC_BITS(struct outcome, probed.acknowledged),
              CODEC_BITS(struct outcome, probed.received),
              CODEC_BITS(struct outcome, probed.resent),
              CODEC_BITS(struct outcome, probed.too_narrow))},
    [OP_TRACE] = {"trace", TABLE(CODEC_BITS(struct operation, trace.labels), ARG(trace.patience_ns)),
        TABLE(CODEC_LIST(struct outcome, traced.traces, traced.count, .form = CODEC_FORM_BYTES))},
    [OP_PREPARE] = {"prepare",
        TABLE(ARG(of_load), ARG(tuning.depth), ARG(tuning.round_trip_ns), ARG(tuning.loss_timeout_ns),
              CODEC_VALUES(struct operation, tuning.bytes_per_s),
              CODEC_BITS(struct operation, tuning.secret)),
        TABLE(CODEC_ARRAY(struct outcome, prepared.address.ends, CODEC_OF(address_members)),
              OUT(prepared.address.port), OUT(prepared.gpu.name), OUT(prepared.gpu.registration), OUT(prepared.off_node))},
    [OP_CONNECT] = {"connect", of_load, none, OP_PREPARE},
    [OP_ARM] = {"arm", armed_run, none},
    [OP_WARM_UP] = {"warm_up", armed_run, none},
    [OP_START] = {"start", TABLE(ARG(of_load), ARG(start.intervals), ARG(start.warmup_ns)), posted},
    [OP_STOP] = {"stop", of_load, posted},
    [OP_SETTLE] = {"settle", of_load,
        TABLE(CODEC_ONE(struct outcome, settled, CODEC_OF(run_members))), OP_START},
    [OP_CEASE] = {"cease", halt, halted},
    [OP_HALT] = {"halt", halt, halted},
    [OP_CLOSE] = {"close", none, none},
};
// clang-format on
