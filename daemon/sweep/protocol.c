#include "sweep/protocol.h"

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

json_t *protocol_refusal(enum fault_code code, const char *detail)
{
    struct fault fault = {.stage = FAULT_STAGE_PREPARE};
    fault_set(&fault, code, "%s", detail);
    return json_pack("{so}", "error", wire_fault_to_json(&fault));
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
    fault->stage = FAULT_STAGE_PREPARE;
    return fault->code != FAULT_NONE;
}

json_t *protocol_report(const struct test_result *result, bool kept)
{
    struct test_summary summary;
    summary_from_result(&summary, result);
    /* The summary has no error for a test that failed by its loss before it ran out of time. */
    enum fault_code fault = summary.fault;
    json_t *report =
        fault == FAULT_CANCELLED
            ? protocol_refusal(fault, "The test was cancelled.")
            : json_pack("{so*}", "error", fault ? wire_fault_to_json(&result->fault) : NULL);
    if (kept)
        json_object_set_new(report, "id", json_string(result->id));
    json_object_set_new(report, "summary", codec_write(summary_members, &summary));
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
