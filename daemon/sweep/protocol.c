#include "sweep/protocol.h"

#define UNREADABLE "This version cannot read its reply."

struct refusal {
    struct fault error;
};

// clang-format off
#define REQUIRED(T, member) CODEC_ONE(T, member, CODEC_FORM(CODEC_AT(T, member)), .required = true)

static const struct codec_member refusal_members[] = {
    CODEC_ONE(struct refusal, error, CODEC_OF(fault_members)), {0},
};

const struct codec_member hello_order_members[] = {CODEC_VALUE(struct hello_order, brief), {0}};

#define HELLO(member) CODEC_VALUE(struct hello, member)
const struct codec_member hello_members[] = {
    HELLO(name), HELLO(version), REQUIRED(struct hello, instance), HELLO(class.traffic_class),
    HELLO(class.service_level), REQUIRED(struct hello, ports), {0},
};

static const struct codec_member port_members[] = {
    CODEC_VALUE(struct trial_port, device), CODEC_ENUM(struct trial_port, port, 256), {0},
};

const struct codec_member trial_order_members[] = {
    CODEC_VALUE(struct trial_order, peer),
    CODEC_ARRAY(struct trial_order, ports, CODEC_OF(port_members)),
    CODEC_ENUM(struct trial_order, flow_label, 1 << 20), {0},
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

#define REPORT(member) CODEC_VALUE(struct report, member)
const struct codec_member report_members[] = {
    CODEC_ONE(struct report, summary, CODEC_OF(summary_members), .required = true),
    CODEC_ONE(struct report, error, CODEC_OF(fault_members)),
    REPORT(test_id), REPORT(late), REPORT(started_ago_ns), REPORT(ended_ago_ns), {0},
};

static const struct codec_member port_pings_members[] = {
    CODEC_VALUE(struct port_pings, device), CODEC_ENUM(struct port_pings, port, 256),
    CODEC_LIST(struct port_pings, targets, target_count, CODEC_OF(ping_target_members)), {0},
};

const struct codec_member ping_order_members[] = {
    CODEC_ONE(struct ping_order, terms, CODEC_OF(ping_terms_members)),
    CODEC_BITS(struct ping_order, allow_peers),
    CODEC_LIST(struct ping_order, ports, port_count, CODEC_OF(port_pings_members)), {0},
};

const struct codec_member ping_outcome_members[] = {
    CODEC_ONE(struct ping_outcome, address, CODEC_PING_ADDRESS),
    CODEC_LIST(struct ping_outcome, figures, figure_count, CODEC_OF(ping_figures_members)), {0},
};

const struct codec_member ping_outcomes_members[] = {
    CODEC_LIST(struct ping_outcomes, ports, port_count, CODEC_OF(ping_outcome_members)), {0},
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
