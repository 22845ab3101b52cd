#include "result/summary.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/wire_values.h"
#include "result/document.h"

static void read_unmet_check(struct test_summary *summary, const json_t *checks)
{
    size_t i;
    const json_t *check;
    json_array_foreach (checks, i, check) {
        if (strcmp(wire_text(check, "verdict"), verdict_name(summary->verdict)) != 0)
            continue;
        bool missed = summary->verdict == VERDICT_FAIL;
        text_copy(summary->code, sizeof summary->code,
                  missed ? "expectation_missed" : "expectation_unmeasured");
        text_format(summary->detail, sizeof summary->detail, "%s%s %s is %g, measured %g",
                    wire_text(check, "direction"), wire_text(check, "side"),
                    wire_text(check, "name"), wire_number_or_nan(check, "limit"),
                    wire_number_or_nan(check, "measured"));
        return;
    }
}

static void take_fault(struct test_summary *summary, const struct fault *fault)
{
    text_copy(summary->code, sizeof summary->code, fault_code_name(fault->code));
    text_copy(summary->detail, sizeof summary->detail, fault->detail);
    summary->side = fault->side;
    summary->stood_aside = fault->code == FAULT_PORT_IN_USE || fault->code == FAULT_QUEUE_TIMEOUT;
}

static void read_outcome(struct test_summary *summary, const json_t *document)
{
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
        if (strcmp(wire_text(document, "verdict"), verdict_name(verdict)) == 0)
            summary->verdict = verdict;
    const json_t *error = json_object_get(document, "error");
    if (json_is_object(error)) {
        struct fault fault = wire_fault(error);
        take_fault(summary, &fault);
    } else if (strcmp(wire_text(document, "state"), "cancelled") == 0) {
        text_copy(summary->code, sizeof summary->code, fault_code_name(FAULT_CANCELLED));
    } else if (summary->verdict != VERDICT_PASS) {
        read_unmet_check(summary, json_object_get(document, "checks"));
    }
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
        rates[role] = wire_number_or_nan(sides[role], "link_bits_per_s");
    }
    summary->link_bits_per_s = fmin(rates[ROLE_LOCAL], rates[ROLE_REMOTE]);
    summary->loopback = have_same(sides, "host") && have_same(sides, "gid");
}

static void read_figures(struct test_summary *summary, const json_t *document)
{
    const json_t *results = json_object_get(document, "results");
    bool completed = strcmp(wire_text(document, "state"), "completed") == 0;
    const json_t *result = completed ? json_array_get(results, json_array_size(results) - 1) : NULL;
    bool streams = strcmp(summary->kind, request_choice_name("kind", KIND_BANDWIDTH)) == 0;
    summary->size_bytes = wire_number_or_nan(result, "size_bytes");
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        const json_t *flow = json_object_get(result, request_choice_name("direction", direction));
        const json_t *latency = json_object_get(flow, "latency");
        summary->flows[direction] = (struct summary_flow){
            .bits_per_s = streams ? wire_number_or_nan(flow, "bits_per_s") : NAN,
            .p50_ns = wire_number_or_nan(latency, "p50_ns"),
            .p99_ns = wire_number_or_nan(latency, "p99_ns"),
            .loss_ratio = wire_number_or_nan(flow, "loss_ratio"),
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
    read_outcome(summary, document);
    read_ends(summary, document);
    read_figures(summary, document);
}

void summary_from_fault(struct test_summary *summary, const struct fault *fault)
{
    summary_from_test(summary, NULL);
    take_fault(summary, fault);
}
