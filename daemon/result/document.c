#include "result/document.h"

#include <string.h>

#include "base/clock.h"
#include "base/number.h"
#include "base/wire_values.h"
#include "host/counters.h"
#include "host/member.h"
#include "host/port_list.h"
#include "request/outline.h"
#include "result/checks.h"
#include "result/warnings.h"

static const char *const state_names[] = {"queued",    "connecting", "running",
                                          "completed", "failed",     "cancelled"};

static json_t *write_error(const struct fault *fault)
{
    return fault->code == FAULT_CANCELLED ? json_null() : wire_fault_to_json(fault);
}

static json_t *write_counters(const struct counters *counters)
{
    json_t *json = json_object();
    for (size_t i = 0; i < counters->count; i++) {
        const struct counter *counter = &counters->items[i];
        json_object_set_new(json, counter->name,
                            isnan(counter_figure(counter))
                                ? json_null()
                                : json_integer((json_int_t)(counter->value & INT64_MAX)));
    }
    struct common_counters common = common_counters_of(counters);
    return json_pack("{so so}", "counters", json, "common_counters",
                     common_counters_to_json(&common));
}

/* While a queue pair lives, its first PSN would help to forge packets for it. */
static json_t *write_queue_pairs(const struct test_result *result, const struct result_side *side)
{
    json_t *numbers = json_array();
    for (size_t i = 0; i < side->qpn_count; i++)
        numbers = member_append(numbers, json_integer(side->qpns[i]));
    bool shown = result->ended_ms && result->request.connect != CONNECT_CM;
    return json_pack("{so so}", "qp_numbers", numbers, "first_psn",
                     shown ? json_integer(result->first_psn) : json_null());
}

static json_t *write_side(const struct test_result *result, enum role role)
{
    const struct result_side *side = &result->sides[role];
    const struct side_readings *readings = side->readings;
    const struct counters *counters = result_counters(result, role);
    json_t *json =
        json_pack("{so sn sn sn sn sn sn sn so sn sn}", "host", member_text(side->host), "device",
                  "port", "rail", "gid", "gid_index", "mtu", "link_bits_per_s", "cpu_s",
                  wire_real(readings ? readings->cpu_s : NAN), "counters", "common_counters");
    if (side->end.device[0])
        json_object_update_new(json, path_end_to_json(&side->end));
    if (side->prepared)
        json_object_update_new(json,
                               json_pack("{so so}", "gpu", member_text(side->gpu.name),
                                         "gpu_registration", member_text(side->gpu.registration)));
    if (side->qpn_count)
        json_object_update_new(json, write_queue_pairs(result, side));
    if (counters)
        json_object_update_new(json, write_counters(counters));
    /* In a loopback, each side finds the other on its port. */
    int64_t others = counters ? number_max(readings->other_tests - result->loopback, 0) : 0;
    if (result->ended_ms)
        json_object_update_new(
            json, json_pack("{so so}", "foreign_bits_per_s",
                            wire_real(counters ? readings->load.bits_per_s : NAN), "other_tests",
                            counters ? json_integer(others) : json_null()));
    return json;
}

/* Earlier documents share what figures_of_run made, so it is copied to be changed. `figures` may be
 * NULL. */
static json_t *write_run(const struct test_result *result, json_t *shown,
                         const struct run_figures *figures)
{
    json_t *run = json_copy(shown);
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        const char *name = request_choice_name("direction", direction);
        if (!request_has_direction(&result->request, direction))
            continue;
        struct disturbance found = {0};
        if (figures && result->ended_ms)
            found = disturbance_of_flow(&result->measurement, figures, direction);
        json_t *flow = json_copy(json_object_get(run, name));
        json_object_set_new(
            flow, "flow_labels",
            label_paths_annotate(&result->paths, direction, json_object_get(flow, "flow_labels")));
        if (found.cause != DISTURBANCE_NONE)
            json_object_set_new(flow, "disturbance",
                                json_pack("{s:s, s:s, s:f}", "reason",
                                          disturbance_name(found.cause), "side",
                                          fault_side_name(found.side), "ratio", found.ratio));
        json_object_set_new(run, name, flow);
    }
    return run;
}

/* A test that ended at its probe still shows which labels were blocked, and what it traced. */
static json_t *write_runs(const struct test_result *result)
{
    const struct measurement *measurement = &result->measurement;
    const struct label_paths *paths = &result->paths;
    json_t *runs = json_array();
    for (size_t i = 0; i < measurement->run_count; i++)
        runs = member_append(
            runs, write_run(result, json_array_get(result->shown_runs, i), &measurement->runs[i]));
    bool has_paths = result->fault.code == FAULT_FLOW_LABEL_BLOCKED ||
                     (result->fault.stage == FAULT_STAGE_PROBE && paths->traces[DIRECTION_FORWARD]);
    if (measurement->run_count > 0 || !has_paths)
        return runs;
    json_t *unmeasured = label_paths_unmeasured_run(paths, &result->request);
    runs = member_append(runs, write_run(result, unmeasured, NULL));
    json_decref(unmeasured);
    return runs;
}

static json_t *write_check(const struct check_result *check)
{
    bool of_side = check->name == CHECK_COUNTER;
    const char *reason = check->excuse ? disturbance_name(check->excuse) : "not_measured";
    // clang-format off
    return json_pack("{s:s, s:s?, s:o, s:s?, s:s?, s:f, s:o, s:s, s:b, s:s?, s:s?, s:o*}",
        "name", checks_name(check->name),
        "direction", of_side ? NULL : request_choice_name("direction", check->direction),
        "size_bytes", member_number(check->size, 1),
        "side", of_side ? fault_side_name((enum fault_side)check->role) : NULL,
        "counter", of_side ? check->counter : NULL,
        "limit", check->limit,
        "measured", wire_real(check->measured),
        "verdict", verdict_name(check->verdict),
        "default", check->by_default,
        "reason", check->verdict == VERDICT_INCONCLUSIVE ? reason : NULL,
        "detail", check->verdict == VERDICT_PASS ? NULL : check->detail,
        "load", check->of_load ? json_true() : NULL);
    // clang-format on
}

json_t *document_write(const struct test_result *result)
{
    json_t *checks = json_array();
    json_t *warnings = json_array();
    for (int defaults = 0; defaults < 2; defaults++)
        for (size_t i = 0; i < result->check_count; i++)
            if (result->checks[i].by_default == defaults)
                checks = member_append(checks, write_check(&result->checks[i]));
    for (size_t i = 0; i < result->warning_count; i++) {
        const struct warning *warning = &result->warnings[i];
        warnings = member_append(
            warnings, json_pack("{ss ss ss}", "code", warning_name(warning->code), "side",
                                fault_side_name(warning->side), "detail", warning->detail));
    }
    // clang-format off
    return json_pack("{ss ss ss? ss so so so ss? so so so so so so so sO*}",
        "id", result->id,
        "state", state_names[result->state],
        "verdict", result->ended_ms ? verdict_name(result->verdict) : NULL,
        "role", "initiator",
        "created_at", wire_time(result->created_ms),
        "started_at", wire_time(result->started_ms),
        "ended_at", wire_time(result->ended_ms),
        "queued_on", result->waits ? fault_side_name((enum fault_side)result->waits_on) : NULL,
        "request", request_to_json(&result->request),
        "local", write_side(result, ROLE_LOCAL),
        "remote", write_side(result, ROLE_REMOTE),
        "results", write_runs(result),
        "checks", checks,
        "warnings", warnings,
        "error", write_error(&result->fault),
        "asked", result->asked);
    // clang-format on
}

json_t *document_adopt(const json_t *document, const char *id, const char *host_name)
{
    json_t *remote = json_object_get(document, "remote");
    if (strcmp(wire_text(document, "id"), id) != 0 || !json_is_object(remote))
        return NULL;
    json_t *copy = json_copy((json_t *)document);
    json_t *side = json_copy(remote);
    json_object_set_new(side, "host", json_string(host_name));
    json_object_set_new(copy, "remote", side);
    json_object_set_new(copy, "role", json_string("responder"));
    return copy;
}

json_t *document_cut_short(const json_t *document, const struct fault *fault)
{
    const char *state = wire_text(document, "state");
    struct fault staged = *fault;
    staged.stage = strcmp(state, state_names[TEST_RUNNING]) == 0  ? FAULT_STAGE_RUN
                   : strcmp(state, state_names[TEST_QUEUED]) == 0 ? FAULT_STAGE_QUEUE
                                                                  : FAULT_STAGE_CONNECT;
    json_t *copy = json_copy((json_t *)document);
    json_object_update_new(
        copy, json_pack("{ss ss so sn so}", "state", state_names[result_state_after(fault->code)],
                        "verdict", verdict_name(result_verdict_after(fault->code)), "error",
                        write_error(&staged), "queued_on", "ended_at", wire_time(clock_wall_ms())));
    return copy;
}

struct document_outline document_read(const json_t *document)
{
    const json_t *error = json_object_get(document, "error");
    struct document_outline outline = {
        .state = wire_text(document, "state"),
        .ended = json_is_string(json_object_get(document, "verdict")),
        .verdict = VERDICT_INCONCLUSIVE,
        .error_code = wire_text(error, "code"),
        .error_detail = wire_text(error, "detail"),
        .request = json_object_get(document, "request"),
    };
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
        if (strcmp(wire_text(document, "verdict"), verdict_name(verdict)) == 0)
            outline.verdict = verdict;
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const char *host = wire_text(json_object_get(document, fault_side_name(role)), "host");
        outline.hosts[role] = *host ? host : wire_text(outline.request, "peer");
    }
    return outline;
}
