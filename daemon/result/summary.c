#include "result/summary.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/wire_values.h"
#include "result/document.h"

static enum verdict verdict_of(const json_t *json)
{
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
        if (strcmp(wire_text(json, "verdict"), verdict_name(verdict)) == 0)
            return verdict;
    return VERDICT_INCONCLUSIVE;
}

static struct summary_check read_check(const json_t *json)
{
    struct summary_check check = {.verdict = verdict_of(json),
                                  .by_default = wire_flag(json, "default"),
                                  .excuse = disturbance_from_name(wire_text(json, "reason"))};
    for (int name = CHECK_NONE + 1; name < CHECK_NAME_COUNT; name++)
        if (strcmp(wire_text(json, "name"), checks_name(name)) == 0)
            check.name = name;
    return check;
}

static bool outranks(const struct summary_check *check, const struct summary_check *other)
{
    if (check->verdict != other->verdict)
        return check->verdict == VERDICT_FAIL || other->verdict == VERDICT_PASS;
    if (check->by_default != other->by_default)
        return !check->by_default;
    return check->name < other->name;
}

/* A check on a port's counter bears on both directions. */
static void read_checks(struct test_summary *summary, const json_t *checks)
{
    struct summary_check worst = {0};
    size_t i;
    const json_t *json;
    json_array_foreach (checks, i, json) {
        if (verdict_of(json) == VERDICT_PASS)
            continue;
        struct summary_check check = read_check(json);
        const char *direction = wire_text(json, "direction");
        for (int way = DIRECTION_FORWARD; way <= DIRECTION_REVERSE; way++)
            if ((!*direction || strcmp(direction, request_choice_name("direction", way)) == 0) &&
                outranks(&check, &summary->flows[way].check))
                summary->flows[way].check = check;
        if (!outranks(&check, &worst))
            continue;
        worst = check;
        text_copy(summary->detail, sizeof summary->detail, wire_text(json, "detail"));
    }
    if (worst.verdict == VERDICT_FAIL)
        text_copy(summary->code, sizeof summary->code, "expectation_missed");
    else if (worst.verdict == VERDICT_INCONCLUSIVE)
        text_copy(summary->code, sizeof summary->code,
                  worst.excuse ? disturbance_name(worst.excuse) : "expectation_unmeasured");
    summary->stood_aside = worst.excuse != DISTURBANCE_NONE;
}

static void take_fault(struct test_summary *summary, const struct fault *fault)
{
    text_copy(summary->code, sizeof summary->code, fault_code_name(fault->code));
    text_copy(summary->detail, sizeof summary->detail, fault->detail);
    summary->side = fault->side;
    summary->stood_aside = fault->code == FAULT_PORT_IN_USE || fault->code == FAULT_QUEUE_TIMEOUT;
}

/* It failed by its loss, and then ran out of time because of it. */
static bool overran(const json_t *document)
{
    return verdict_of(document) == VERDICT_FAIL &&
           strcmp(wire_text(json_object_get(document, "error"), "code"),
                  fault_code_name(FAULT_TIMEOUT)) == 0;
}

static void read_outcome(struct test_summary *summary, const json_t *document)
{
    struct fault fault = wire_fault(json_object_get(document, "error"));
    if (strcmp(wire_text(document, "state"), "cancelled") == 0)
        fault.code = FAULT_CANCELLED;
    summary->verdict = verdict_of(document);
    if (fault.code == FAULT_NONE || overran(document))
        read_checks(summary, json_object_get(document, "checks"));
    else if (fault.code == FAULT_CANCELLED)
        text_copy(summary->code, sizeof summary->code, fault_code_name(FAULT_CANCELLED));
    else
        take_fault(summary, &fault);
    size_t i;
    const json_t *warning;
    json_array_foreach (json_object_get(document, "warnings"), i, warning)
        for (int code = 0; code < WARNING_COUNT; code++)
            if (strcmp(wire_text(warning, "code"), warning_name(code)) == 0)
                summary->warnings |= UINT32_C(1) << code;
}

static void read_counters(struct summary_end *end, const json_t *side)
{
    const char *name;
    const json_t *change;
    json_object_foreach (json_object_get(side, "counters"), name, change) {
        double count = json_number_value(change);
        enum counter_kind kind = count > 0 ? counter_kind_of(name) : COUNTER_OTHER;
        if (kind == COUNTER_OTHER || kind >= COUNTER_FAULT_KINDS || count <= end->rises[kind].count)
            continue;
        end->rises[kind].count = count;
        text_copy(end->rises[kind].counter, sizeof end->rises[kind].counter, name);
    }
    const json_t *foreign = json_object_get(side, "foreign_bits_per_s");
    end->busy = json_is_null(foreign) ? json_is_object(json_object_get(side, "counters"))
                                      : json_number_value(foreign) > 0;
}

static bool have_same(const json_t *const sides[2], const char *key)
{
    const json_t *value = json_object_get(sides[ROLE_LOCAL], key);
    return json_is_string(value) && json_equal(value, json_object_get(sides[ROLE_REMOTE], key));
}

static void read_ends(struct test_summary *summary, const json_t *document)
{
    const json_t *sides[] = {document_side(document, ROLE_LOCAL),
                             document_side(document, ROLE_REMOTE)};
    double rates[2];
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        struct summary_end *end = &summary->ends[role];
        text_copy(end->device, sizeof end->device, wire_text(sides[role], "device"));
        text_copy(end->rail, sizeof end->rail, wire_text(sides[role], "rail"));
        end->port = (int)(wire_integer(sides[role], "port") & UINT8_MAX);
        read_counters(end, sides[role]);
        rates[role] = wire_number_or_nan(sides[role], "link_bits_per_s");
    }
    summary->link_bits_per_s = fmin(rates[ROLE_LOCAL], rates[ROLE_REMOTE]);
    summary->mtu = wire_number_or_nan(sides[ROLE_LOCAL], "mtu");
    summary->loopback = have_same(sides, "host") && have_same(sides, "gid");
}

static struct disturbance read_disturbance(const json_t *json)
{
    struct disturbance disturbance = {.cause = disturbance_from_name(wire_text(json, "reason")),
                                      .ratio = wire_number(json, "ratio")};
    for (int side = FAULT_SIDE_LOCAL; side <= FAULT_SIDE_PATH; side++)
        if (strcmp(wire_text(json, "side"), fault_side_name(side)) == 0)
            disturbance.side = side;
    return disturbance;
}

static void read_figures(struct test_summary *summary, const json_t *document)
{
    const json_t *results = json_object_get(document, "results");
    /* What a test had measured when an error ended it is no figure to go by. */
    bool judged = strcmp(wire_text(document, "state"), "completed") == 0 || overran(document);
    const json_t *result = judged ? json_array_get(results, json_array_size(results) - 1) : NULL;
    bool streams = strcmp(summary->kind, request_choice_name("kind", KIND_BANDWIDTH)) == 0;
    summary->size_bytes = wire_number_or_nan(result, "size_bytes");
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        const json_t *flow = json_object_get(result, request_choice_name("direction", direction));
        const json_t *latency = json_object_get(flow, "latency");
        summary->flows[direction] = (struct summary_flow){
            .bits_per_s = streams ? wire_number_or_nan(flow, "bits_per_s") : NAN,
            .worst_second_bits_per_s = wire_number_or_nan(flow, "worst_second_bits_per_s"),
            .p50_ns = wire_number_or_nan(latency, "p50_ns"),
            .p99_ns = wire_number_or_nan(latency, "p99_ns"),
            .loss_ratio = wire_number_or_nan(flow, "loss_ratio"),
            .lost = wire_number_or_nan(flow, "lost"),
            .messages = wire_number_or_nan(flow, "messages"),
            .round = streams ? wire_number_or_nan(json_object_get(flow, "settings"), "signal_every")
                             : NAN,
            .window_s = streams ? wire_number_or_nan(flow, "window_s") : NAN,
            .lead_s = wire_number_or_nan(flow, "lead_s"),
            .disturbance = read_disturbance(json_object_get(flow, "disturbance")),
        };
        if (json_is_object(latency))
            text_copy(summary->latency_definition, sizeof summary->latency_definition,
                      wire_text(latency, "definition"));
    }
}

void summary_from_test(struct test_summary *summary, const json_t *document)
{
    const json_t *request = json_object_get(document, "request");
    *summary = (struct test_summary){.verdict = VERDICT_INCONCLUSIVE, .side = FAULT_SIDE_PATH};
    text_copy(summary->peer, sizeof summary->peer, wire_text(request, "peer"));
    text_copy(summary->kind, sizeof summary->kind, wire_text(request, "kind"));
    read_ends(summary, document);
    read_figures(summary, document);
    read_outcome(summary, document);
}

void summary_from_fault(struct test_summary *summary, const struct fault *fault)
{
    summary_from_test(summary, NULL);
    take_fault(summary, fault);
}
