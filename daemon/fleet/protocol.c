#include "fleet/protocol.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/wire_values.h"

#define MAX_NUMBER 1e18 /* a larger one would overflow as a time */

static bool says(const json_t *object, const char *key, const char *text)
{
    return strcmp(wire_text(object, key), text) == 0;
}

static double number_at(const json_t *object, const char *key)
{
    double value = wire_number_or_nan(object, key);
    return value >= 0 && value < MAX_NUMBER ? value : NAN;
}

json_t *protocol_request(const char *op)
{
    return json_pack("{si ss}", "protocol", PROTOCOL_VERSION, "op", op);
}

json_t *protocol_error(const struct fault *fault)
{
    return json_pack("{ss ss ss ss ss}", "code", fault_code_name(fault->code), "side",
                     fault_side_name(fault->side), "stage", fault->stage, "detail", fault->detail,
                     "hint", fault->hint);
}

json_t *protocol_refusal(enum fault_code code, const char *detail)
{
    struct fault fault = {.stage = "prepare"};
    fault_set(&fault, code, "%s", detail);
    return json_pack("{so}", "error", protocol_error(&fault));
}

/* A code that is not known blames nobody. */
static enum fault_code code_of(const json_t *error)
{
    enum fault_code code = fault_code_from_name(wire_text(error, "code"));
    return code == FAULT_NONE ? FAULT_SETUP_FAILED : code;
}

bool protocol_failed(const json_t *reply, const struct fault *call_fault, struct fault *fault)
{
    const json_t *error = json_object_get(reply, "error");
    *fault = call_fault ? *call_fault : (struct fault){0};
    if (json_is_object(error))
        fault_set(fault, code_of(error), "%s", wire_text(error, "detail"));
    fault->side = FAULT_SIDE_LOCAL;
    text_copy(fault->stage, sizeof fault->stage, "prepare");
    return fault->code != FAULT_NONE;
}

static void read_port(const json_t *json, struct port_facts *port)
{
    text_copy(port->device, sizeof port->device, wire_text(json, "device"));
    text_copy(port->pci, sizeof port->pci, wire_text(json, "pci"));
    text_copy(port->link_layer, sizeof port->link_layer, wire_text(json, "link_layer"));
    text_copy(port->rail, sizeof port->rail, wire_text(json, "rail"));
    port->number = (int)json_integer_value(json_object_get(json, "port"));
    port->order = (int)json_integer_value(json_object_get(json, "rail_index"));
    port->active = says(json, "state", "active");
    port->bits_per_s = fmax(number_at(json, "link_bits_per_s"), 0);
    port->usable_bits_per_s = fmax(number_at(json, "usable_bits_per_s"), 0);
    port->pcie_bits_per_s = fmin(fmax(number_at(json, "pcie_bits_per_s"), 0), port->bits_per_s);
    port->flaps = fmax(number_at(json, "flaps"), 0);
    text_copy(port->saturated, sizeof port->saturated, wire_text(json, "saturated"));
    port->mtu = fmax(number_at(json, "mtu"), 0);
    port->origin = says(json, "rail_source", "subnet") ? RAIL_BY_SUBNET : RAIL_BY_ORDER;
    if (says(json, "rail_source", "config"))
        port->origin = RAIL_BY_CONFIG;
}

bool protocol_read_ports(const json_t *ports, struct roster_host *host)
{
    size_t count = json_array_size(ports);
    host->ports =
        calloc(count < ROSTER_MAX_RAILS ? count + 1 : ROSTER_MAX_RAILS, sizeof *host->ports);
    if (!host->ports)
        return false;
    for (; host->port_count < count && host->port_count < ROSTER_MAX_RAILS; host->port_count++)
        read_port(json_array_get(ports, host->port_count), &host->ports[host->port_count]);
    host->answered = true;
    return true;
}

json_t *protocol_report(const json_t *test_document, bool kept)
{
    struct test_summary summary;
    summary_from_test(&summary, test_document);
    /* The summary has no error for a test that failed by its loss before it ran out of time. */
    enum fault_code fault = fault_code_from_name(summary.code);
    json_t *report =
        fault == FAULT_CANCELLED
            ? protocol_refusal(fault, "The test was cancelled.")
            : json_pack("{sO*}", "error", fault ? json_object_get(test_document, "error") : NULL);
    if (kept)
        json_object_set(report, "id", json_object_get(test_document, "id"));
    json_object_set_new(report, "summary", summary_to_json(&summary));
    return report;
}

void protocol_read_report(const json_t *json, int64_t received_ns, struct report *report)
{
    const json_t *error = json_object_get(json, "error");
    *report = (struct report){
        .test_id = json_string_value(json_object_get(json, "id")),
        .late = json_is_true(json_object_get(json, "late")),
    };
    if (json_is_object(error)) {
        report->error = error;
        report->outcome.fault = code_of(error);
        report->outcome.side = says(error, "side", "remote") ? FAULT_SIDE_REMOTE : FAULT_SIDE_PATH;
        if (says(error, "side", "local"))
            report->outcome.side = FAULT_SIDE_LOCAL;
    }
    summary_from_json(&report->summary, json_object_get(json, "summary"));
    outcome_read_summary(&report->outcome, &report->summary);
    double started = number_at(json, "started_ago_ns");
    double ended = number_at(json, "ended_ago_ns");
    if (started > ended) {
        report->start_ns = received_ns - (int64_t)started;
        report->end_ns = received_ns - (int64_t)ended;
    }
}
