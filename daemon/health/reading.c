#include "health/reading.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "control/document.h"
#include "control/wire.h"

static void read_unmet_check(struct reading *reading, const json_t *checks)
{
    size_t i;
    const json_t *check;
    json_array_foreach (checks, i, check) {
        if (strcmp(wire_text(check, "verdict"), verdict_name(reading->verdict)) != 0)
            continue;
        bool missed = reading->verdict == VERDICT_FAIL;
        text_copy(reading->code, sizeof reading->code,
                  missed ? "expectation_missed" : "expectation_unmeasured");
        text_format(reading->detail, sizeof reading->detail, "%s%s %s is %g, measured %g",
                    wire_text(check, "direction"), wire_text(check, "side"),
                    wire_text(check, "name"), wire_number_or_nan(check, "limit"),
                    wire_number_or_nan(check, "measured"));
        return;
    }
}

static void take_fault(struct reading *reading, const struct fault *fault)
{
    text_copy(reading->code, sizeof reading->code, fault_code_name(fault->code));
    text_copy(reading->detail, sizeof reading->detail, fault->detail);
    reading->side = fault->side;
    reading->stood_aside = fault->code == FAULT_PORT_IN_USE || fault->code == FAULT_QUEUE_TIMEOUT;
}

static void read_outcome(struct reading *reading, const json_t *document)
{
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
        if (strcmp(wire_text(document, "verdict"), verdict_name(verdict)) == 0)
            reading->verdict = verdict;
    const json_t *error = json_object_get(document, "error");
    if (json_is_object(error)) {
        struct fault fault = wire_fault(error);
        take_fault(reading, &fault);
    } else if (strcmp(wire_text(document, "state"), "cancelled") == 0) {
        text_copy(reading->code, sizeof reading->code, fault_code_name(FAULT_CANCELLED));
    } else if (reading->verdict != VERDICT_PASS) {
        read_unmet_check(reading, json_object_get(document, "checks"));
    }
}

static bool have_same(const json_t *const sides[2], const char *key)
{
    const json_t *value = json_object_get(sides[ROLE_LOCAL], key);
    return json_is_string(value) && json_equal(value, json_object_get(sides[ROLE_REMOTE], key));
}

static void read_ends(struct reading *reading, const json_t *document)
{
    const json_t *sides[] = {document_side(document, ROLE_LOCAL),
                             document_side(document, ROLE_REMOTE)};
    double rates[2];
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        struct reading_end *end = &reading->ends[role];
        text_copy(end->device, sizeof end->device, wire_text(sides[role], "device"));
        text_copy(end->rail, sizeof end->rail, wire_text(sides[role], "rail"));
        end->port = (int)(wire_integer(sides[role], "port") & UINT8_MAX);
        rates[role] = wire_number_or_nan(sides[role], "link_bits_per_s");
    }
    reading->link_bits_per_s = fmin(rates[ROLE_LOCAL], rates[ROLE_REMOTE]);
    reading->loopback = have_same(sides, "host") && have_same(sides, "gid");
}

static void read_figures(struct reading *reading, const json_t *document)
{
    const json_t *results = json_object_get(document, "results");
    bool completed = strcmp(wire_text(document, "state"), "completed") == 0;
    const json_t *result = completed ? json_array_get(results, json_array_size(results) - 1) : NULL;
    bool streams = strcmp(reading->kind, request_choice_name("kind", KIND_BANDWIDTH)) == 0;
    reading->size_bytes = wire_number_or_nan(result, "size_bytes");
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        const json_t *flow = json_object_get(result, request_choice_name("direction", direction));
        const json_t *latency = json_object_get(flow, "latency");
        reading->flows[direction] = (struct reading_flow){
            .bits_per_s = streams ? wire_number_or_nan(flow, "bits_per_s") : NAN,
            .p50_ns = wire_number_or_nan(latency, "p50_ns"),
            .p99_ns = wire_number_or_nan(latency, "p99_ns"),
            .loss_ratio = wire_number_or_nan(flow, "loss_ratio"),
        };
        if (json_is_object(latency))
            text_copy(reading->latency_definition, sizeof reading->latency_definition,
                      wire_text(latency, "definition"));
    }
}

void reading_from_test(struct reading *reading, const json_t *document)
{
    const json_t *request = json_object_get(document, "request");
    *reading = (struct reading){.verdict = VERDICT_INCONCLUSIVE, .side = FAULT_SIDE_PATH};
    text_copy(reading->peer, sizeof reading->peer, wire_text(request, "peer"));
    text_copy(reading->kind, sizeof reading->kind, wire_text(request, "kind"));
    read_outcome(reading, document);
    read_ends(reading, document);
    read_figures(reading, document);
}

void reading_from_fault(struct reading *reading, const struct fault *fault)
{
    reading_from_test(reading, NULL);
    take_fault(reading, fault);
}

static double bytes_per_s(const struct reading_flow *flow)
{
    return flow->bits_per_s / 8;
}

static double p50_s(const struct reading_flow *flow)
{
    return flow->p50_ns / 1e9;
}

static double p99_s(const struct reading_flow *flow)
{
    return flow->p99_ns / 1e9;
}

static double loss_ratio(const struct reading_flow *flow)
{
    return flow->loss_ratio;
}

static const struct figure {
    const char *name;
    double (*value)(const struct reading_flow *flow);
    bool is_latency;
    const char *help;
} figures[] = {
    {"throughput_bytes_per_second", bytes_per_s, false, "Payload delivered in one direction."},
    {"latency_p50_seconds", p50_s, true, "Median latency."},
    {"latency_p99_seconds", p99_s, true, "99th percentile of latency."},
    {"loss_ratio", loss_ratio, false, "Share of messages lost, on UD and UC."},
};

static void expose_figure(struct exposition *out, const struct figure *figure,
                          const struct reading *reading, bool labelled)
{
    for (int way = DIRECTION_FORWARD; way <= DIRECTION_REVERSE; way++)
        exposition_sample(
            out, figure->value(&reading->flows[way]), "peer", labelled ? reading->peer : "", "rail",
            labelled ? reading->ends[ROLE_LOCAL].rail : "", "kind", labelled ? reading->kind : "",
            "direction", request_choice_name("direction", way), "definition",
            figure->is_latency ? reading->latency_definition : "", NULL);
}

void reading_expose(struct exposition *out, const char *prefix, const struct reading *readings,
                    size_t count, bool labelled)
{
    char name[sizeof out->name];
    for (const struct figure *figure = figures; figure < figures + ARRAY_LENGTH(figures);
         figure++) {
        text_format(name, sizeof name, "%s_%s", prefix, figure->name);
        exposition_family(out, name, figure->help);
        for (size_t i = 0; i < count; i++)
            expose_figure(out, figure, &readings[i], labelled);
    }
    text_format(name, sizeof name, "%s_message_size_bytes", prefix);
    exposition_family(out, name, "The message size that the figures are for.");
    for (const struct reading *reading = readings; reading < readings + count; reading++)
        exposition_sample(out, reading->size_bytes, "peer", labelled ? reading->peer : "", "rail",
                          labelled ? reading->ends[ROLE_LOCAL].rail : "", "kind",
                          labelled ? reading->kind : "", NULL);
}
