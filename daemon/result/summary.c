#include "result/summary.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "request/outline.h"

static bool outranks(const struct summary_check *check, const struct summary_check *other)
{
    if (check->verdict != other->verdict)
        return check->verdict == VERDICT_FAIL || other->verdict == VERDICT_PASS;
    if (check->by_default != other->by_default)
        return !check->by_default;
    return check->name < other->name;
}

/* A check on a port's counter, or on the load, bears on both directions. */
static void take_checks(struct test_summary *summary, const struct test_result *result)
{
    struct summary_check worst = {0};
    for (size_t i = 0; i < result->check_count; i++) {
        const struct check_result *full = &result->checks[i];
        struct summary_check check = {full->name, full->verdict, full->by_default, full->excuse};
        if (check.verdict == VERDICT_PASS)
            continue;
        for (enum direction way = DIRECTION_FORWARD; way <= DIRECTION_REVERSE; way++)
            if ((check.name == CHECK_COUNTER || full->of_load || full->direction == way) &&
                outranks(&check, &summary->flows[way].check))
                summary->flows[way].check = check;
        if (!outranks(&check, &worst))
            continue;
        worst = check;
        text_copy(summary->detail, sizeof summary->detail, full->detail);
    }
    summary->check = worst;
    summary->stood_aside = worst.excuse != DISTURBANCE_NONE;
}

static void take_fault(struct test_summary *summary, const struct fault *fault)
{
    summary->fault = fault->code;
    text_copy(summary->detail, sizeof summary->detail, fault->detail);
    summary->side = fault->side;
    summary->stood_aside = fault->code == FAULT_PORT_IN_USE || fault->code == FAULT_QUEUE_TIMEOUT;
}

void summary_take_readings(struct summary_end *end, const struct counters *changes,
                           double others_bits_per_s)
{
    end->counted = changes != NULL;
    end->busy = changes && others_bits_per_s != 0;
    for (size_t i = 0; changes && i < changes->count; i++) {
        const struct counter *change = &changes->items[i];
        double count = (double)change->value;
        enum counter_kind kind = count > 0 ? counter_kind_of(change->name) : COUNTER_OTHER;
        if (kind == COUNTER_OTHER || kind >= COUNTER_FAULT_KINDS || count <= end->rises[kind].count)
            continue;
        end->rises[kind].count = count;
        text_copy(end->rises[kind].counter, sizeof end->rises[kind].counter, change->name);
    }
}

static double positive_or_nan(double value)
{
    return value > 0 ? value : NAN;
}

void summary_take_path(struct test_summary *summary, const struct path_end *local,
                       const struct path_end *remote)
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct path_end *from = role == ROLE_LOCAL ? local : remote;
        struct summary_end *end = &summary->ends[role];
        text_copy(end->device, sizeof end->device, from->device);
        text_copy(end->rail, sizeof end->rail, from->rail);
        end->port = from->port;
    }
    summary->link_bits_per_s = fmin(positive_or_nan((double)local->link_bits_per_s),
                                    positive_or_nan((double)remote->link_bits_per_s));
    summary->mtu = positive_or_nan(local->mtu);
}

static void take_ends(struct test_summary *summary, const struct test_result *result)
{
    const struct result_side *local = &result->sides[ROLE_LOCAL];
    const struct result_side *remote = &result->sides[ROLE_REMOTE];
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct counters *changes = result_counters(result, role);
        summary_take_readings(&summary->ends[role], changes,
                              changes ? result->sides[role].readings->load.bits_per_s : 0);
    }
    summary_take_path(summary, &local->end, &remote->end);
    summary->shared_port =
        result->measurement.shared_port[ROLE_LOCAL] || result->measurement.shared_port[ROLE_REMOTE];
    summary->loopback = local->end.device[0] && strcmp(local->host, remote->host) == 0 &&
                        memcmp(&local->end.gid, &remote->end.gid, sizeof local->end.gid) == 0;
}

static struct summary_flow summarise_flow(const struct flow_figures *flow, bool streams)
{
    return (struct summary_flow){
        .bits_per_s = flow->bits_per_s,
        .worst_second_bits_per_s = flow->worst_second_bits_per_s,
        .p50_ns = flow->latency.p50_ns,
        .p99_ns = flow->latency.p99_ns,
        .idle_p50_ns = flow->idle_latency.p50_ns,
        .idle_p99_ns = flow->idle_latency.p99_ns,
        .load_bits_per_s = NAN,
        .loss_ratio = flow->lost / flow->posted,
        .lost = flow->lost,
        .messages = flow->messages,
        .round = streams && flow->settings.known ? (double)flow->settings.signal_every : NAN,
        .window_s = streams ? positive_or_nan(flow->window_s) : NAN,
        .lead_s = flow->lead_s,
    };
}

static void take_figures(struct test_summary *summary, const struct measurement *measurement)
{
    const struct run_figures *run = &measurement->runs[measurement->run_count - 1];
    summary->size_bytes = (double)run->size;
    for (int way = DIRECTION_FORWARD; way <= DIRECTION_REVERSE; way++) {
        const struct flow_figures *flow = &run->flows[way];
        if (!request_has_direction(measurement->request, way))
            continue;
        struct disturbance found = disturbance_of_flow(measurement, run, way);
        summary->flows[way] = summarise_flow(flow, measurement->request->kind == KIND_BANDWIDTH);
        if (found.cause != DISTURBANCE_NONE)
            summary->flows[way].disturbance = found;
        if (flow->latency.samples > 0)
            text_copy(summary->latency_definition, sizeof summary->latency_definition,
                      latency_definition(&flow->latency));
    }
}

static void take_load(struct test_summary *summary, const struct measurement *load)
{
    const struct run_figures *run = &load->runs[load->run_count - 1];
    for (int way = DIRECTION_FORWARD; way <= DIRECTION_REVERSE; way++) {
        summary->flows[way].load_bits_per_s = run->flows[way].bits_per_s;
        summary->load_packets +=
            run->flows[way].posted * ceil((double)run->size / (double)load->request->mtu);
    }
}

/* The probe's writes need both directions, as most tests do, so a blocked label counts in both. */
static void take_failed_labels(struct test_summary *summary, const struct test_result *result)
{
    const struct measurement *measurement = &result->measurement;
    summary->some_label_passed = result->fault.code == FAULT_FLOW_LABEL_BLOCKED &&
                                 result->paths.blocked != probed_labels_all(&result->paths.labels);
    bool named = measurement->asked && measurement->asked->flow_label.count > 0;
    for (int way = DIRECTION_FORWARD; named && way <= DIRECTION_REVERSE; way++) {
        uint64_t *failed = &summary->flows[way].failed_labels;
        *failed = result->fault.code == FAULT_FLOW_LABEL_BLOCKED ? result->paths.blocked : 0;
        for (size_t i = 0; i < measurement->run_count; i++)
            *failed |= measurement->runs[i].flows[way].failed_labels;
    }
}

void summary_init(struct test_summary *summary)
{
    struct summary_flow unmeasured = summarise_flow(&FLOW_UNMEASURED, false);
    *summary = (struct test_summary){.verdict = VERDICT_INCONCLUSIVE,
                                     .side = FAULT_SIDE_PATH,
                                     .link_bits_per_s = NAN,
                                     .mtu = NAN,
                                     .size_bytes = NAN,
                                     .flows = {unmeasured, unmeasured}};
}

void summary_from_result(struct test_summary *summary, const struct test_result *result)
{
    enum fault_code fault = result->fault.code;
    /* What it had measured when an error ended it is no figure to go by, unless it failed by its
     * loss and ran out of time because of that. */
    bool judged =
        fault == FAULT_NONE || (fault == FAULT_TIMEOUT && result->verdict == VERDICT_FAIL);
    summary_init(summary);
    summary->verdict = result->verdict;
    text_copy(summary->peer, sizeof summary->peer, result->request.peer);
    summary->kind = result->request.kind;
    take_ends(summary, result);
    if (judged && result->measurement.run_count > 0)
        take_figures(summary, &result->measurement);
    if (judged && result->load.run_count > 0)
        take_load(summary, &result->load);
    take_failed_labels(summary, result);
    if (judged)
        take_checks(summary, result);
    else if (fault == FAULT_CANCELLED)
        summary->fault = fault;
    else
        take_fault(summary, &result->fault);
    for (size_t i = 0; i < result->warning_count; i++)
        summary->warnings |= UINT32_C(1) << result->warnings[i].code;
}

const char *summary_code(const struct test_summary *summary)
{
    const struct summary_check *check = &summary->check;
    if (summary->fault != FAULT_NONE)
        return fault_code_name(summary->fault);
    if (check->verdict != VERDICT_INCONCLUSIVE)
        return check->verdict == VERDICT_FAIL ? "expectation_missed" : "";
    return check->excuse ? disturbance_name(check->excuse) : "expectation_unmeasured";
}

void summary_from_fault(struct test_summary *summary, const struct fault *fault)
{
    summary_init(summary);
    take_fault(summary, fault);
}
