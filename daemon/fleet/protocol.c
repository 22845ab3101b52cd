#include "fleet/protocol.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/wire_values.h"

#define MAX_NUMBER 1e18 /* a larger one would overflow as a time */

static const char *const directions[] = {"forward", "reverse"};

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

/* A code from a later version blames nobody. */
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

json_t *protocol_ports(const json_t *offer)
{
    json_t *ports = json_array();
    size_t index = 0;
    json_t *port = NULL;
    json_array_foreach (json_object_get(offer, "ports"), index, port) {
        if (json_is_true(json_object_get(port, "excluded")))
            continue;
        json_t *brief = json_copy(port);
        json_object_del(brief, "gids");
        json_object_del(brief, "routes");
        json_array_append_new(ports, brief);
    }
    return ports;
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

/* The worst of the checks on this direction, and on the ports' counters. */
static enum verdict verdict_of_checks(const json_t *checks, const char *direction)
{
    enum verdict verdict = VERDICT_PASS;
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        if (!says(check, "direction", direction) && !says(check, "direction", ""))
            continue;
        if (says(check, "verdict", "fail"))
            return VERDICT_FAIL;
        if (!says(check, "verdict", "pass"))
            verdict = VERDICT_INCONCLUSIVE;
    }
    return verdict;
}

static json_t *report_direction(const json_t *document, const char *direction)
{
    const json_t *result = json_array_get(json_object_get(document, "results"), 0);
    const json_t *figures = json_object_get(result, direction);
    const json_t *latency = json_object_get(figures, "latency");
    bool bandwidth = says(json_object_get(document, "request"), "kind", "bandwidth");
    // clang-format off
    return json_pack("{sO* sO* sO* sO* sO* ss}",
        "bits_per_s", bandwidth ? json_object_get(figures, "bits_per_s") : NULL,
        "p50_ns", json_object_get(latency, "p50_ns"),
        "p99_ns", json_object_get(latency, "p99_ns"),
        "lost", json_object_get(figures, "lost"),
        "loss_ratio", json_object_get(figures, "loss_ratio"),
        "checks", verdict_name(verdict_of_checks(json_object_get(document, "checks"), direction)));
    // clang-format on
}

json_t *protocol_report(const json_t *test_document, bool kept)
{
    json_t *report = says(test_document, "state", "cancelled")
                         ? protocol_refusal(FAULT_CANCELLED, "The test was cancelled.")
                         : json_pack("{sO?}", "error", json_object_get(test_document, "error"));
    if (kept)
        json_object_set(report, "id", json_object_get(test_document, "id"));
    for (size_t i = 0; i < ARRAY_LENGTH(directions); i++)
        json_object_set_new(report, directions[i], report_direction(test_document, directions[i]));
    return report;
}

static void read_direction(const json_t *json, struct figures *figures,
                           struct link_reading *reading)
{
    *figures = (struct figures){
        .bits_per_s = number_at(json, "bits_per_s"),
        .p50_ns = number_at(json, "p50_ns"),
        .p99_ns = number_at(json, "p99_ns"),
        .loss_ratio = number_at(json, "loss_ratio"),
    };
    /* fmax makes NaN 0. */
    *reading = (struct link_reading){
        .figure = fmax(isnan(figures->bits_per_s) ? figures->p50_ns : figures->bits_per_s, 0),
        .lost = fmax(number_at(json, "lost"), 0),
        .loss_ratio = fmax(figures->loss_ratio, 0),
        .checks = says(json, "checks", "fail") ? VERDICT_FAIL : VERDICT_INCONCLUSIVE,
    };
    if (says(json, "checks", "pass"))
        reading->checks = VERDICT_PASS;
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
    for (size_t i = 0; i < ARRAY_LENGTH(directions); i++)
        read_direction(json_object_get(json, directions[i]), &report->figures[i],
                       &report->outcome.readings[i]);
    double started = number_at(json, "started_ago_ns");
    double ended = number_at(json, "ended_ago_ns");
    if (started > ended) {
        report->start_ns = received_ns - (int64_t)started;
        report->end_ns = received_ns - (int64_t)ended;
    }
}
