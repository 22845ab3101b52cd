/* An acceptance as JSON: see schemas/acceptance.schema.json. */
#include <config.h>

#include <inttypes.h>

#include "accept/internal.h"

static double elapsed_s(const struct acceptance *acceptance)
{
    return clock_seconds(clock_now_ns() - acceptance->created_ns);
}

static json_t *rounded(double seconds)
{
    return json_real(round(seconds * 10) / 10);
}

json_t *accept_document_progress(const struct acceptance *acceptance, bool ended)
{
    bool known = acceptance->started_ms != 0;
    double estimated_s = 0;
    for (enum stage_name stage = 0; known && stage < ACCEPT_STAGE_COUNT; stage++)
        estimated_s += steps_estimate_s(acceptance, stage);
    double remaining_s = known && !ended ? steps_remaining_s(acceptance) : 0;
    double ratio = acceptance->ratio;
    if (known && !acceptance_is_ending(acceptance))
        ratio = fmax(ratio, elapsed_s(acceptance) / (elapsed_s(acceptance) + remaining_s));
    // clang-format off
    return json_pack("{ss? sf so so so sI}",
        "stage", ended ? NULL : accept_stage_names[steps_stage(acceptance->step)],
        "ratio", ended && !acceptance_is_ending(acceptance) ? 1 : fmin(ratio, 1),
        "elapsed_s", rounded(elapsed_s(acceptance)),
        "estimated_s", known ? rounded(estimated_s) : json_null(),
        "remaining_s", known ? rounded(remaining_s) : json_null(),
        "suspects", (json_int_t)acceptance->suspect_count);
    // clang-format on
}

static json_t *describe_suspects(const struct acceptance *acceptance)
{
    json_t *suspects = json_array();
    for (size_t i = 0; i < acceptance->suspect_count; i++) {
        json_t *suspect = json_copy(acceptance->suspects[i].json);
        json_t *stages = json_array();
        for (enum stage_name stage = 0; stage < ACCEPT_STAGE_COUNT; stage++)
            if (acceptance->suspects[i].stages >> stage & 1)
                json_array_append_new(stages, json_string(accept_stage_names[stage]));
        json_object_set_new(suspect, "stages", stages);
        json_array_append_new(suspects, suspect);
    }
    return suspects;
}

static void explain_stage(const struct acceptance *acceptance, enum stage_name name, char *detail)
{
    static const char *const purposes[ACCEPT_STAGE_COUNT] = {
        "Ports, link rates, MTUs, firmware and PCIe links, held against the majority.",
        "Pings between all pairs, then long pings at every port to find loss.",
        "Two-way bandwidth at every port, on all rails at once.",
        "Latency at every port.",
        "Two-way traffic at every port, with every payload checked.",
        "Every host sending to every other at once.",
        "Every port loaded both ways at once.",
    };
    const struct stage *stage = &acceptance->stages[name];
    size_t named = 0;
    for (size_t i = 0; i < acceptance->suspect_count; i++)
        named += acceptance->suspects[i].stages >> name & 1;
    text_copy(detail, ACCEPT_SENTENCE_BYTES, stage->state == STATE_SKIPPED ? "" : purposes[name]);
    if (stage->tally.counts[VERDICT_FAIL] > 0)
        text_append(detail, ACCEPT_SENTENCE_BYTES, " %" PRIu64 " of %" PRIu64 " links failed.",
                    stage->tally.counts[VERDICT_FAIL], link_tally_total(&stage->tally));
    if (named > 0)
        text_append(detail, ACCEPT_SENTENCE_BYTES, " It named %zu suspect%s.", named,
                    plural((double)named));
    if (stage->why[0])
        text_append(detail, ACCEPT_SENTENCE_BYTES, "%s%s", *detail ? " " : "", stage->why);
}

/* VERDICT_COUNT for none. */
static enum verdict stage_verdict(const struct acceptance *acceptance, enum stage_name name)
{
    enum stage_state state = acceptance->stages[name].state;
    enum verdict verdict = judgement_stage_verdict(acceptance, name);
    if (state == STATE_FAILED || state == STATE_CANCELLED)
        return verdict_worse(verdict, VERDICT_INCONCLUSIVE);
    return state == STATE_COMPLETED ? verdict : VERDICT_COUNT;
}

static json_t *describe_stage(const struct acceptance *acceptance, enum stage_name name)
{
    static const char *const states[] = {"pending", "running", "completed",
                                         "skipped", "failed",  "cancelled"};
    const struct stage *stage = &acceptance->stages[name];
    enum verdict verdict = stage_verdict(acceptance, name);
    const char *metric = steps_measures_time(name) ? "p50_ns" : "bits_per_s";
    char detail[ACCEPT_SENTENCE_BYTES];
    explain_stage(acceptance, name, detail);
    // clang-format off
    return json_pack("{ss ss ss? ss so so so so so ss? sI sI sI sI so}",
        "name", accept_stage_names[name],
        "state", states[stage->state],
        "verdict", verdict == VERDICT_COUNT ? NULL : verdict_name(verdict),
        "detail", detail,
        "started_at", wire_time(stage->started_ms),
        "ended_at", wire_time(stage->ended_ms),
        "estimated_s", acceptance->started_ms ? rounded(steps_estimate_s(acceptance, name)) : json_null(),
        "sweeps", stage->sweeps ? json_copy(stage->sweeps) : json_array(),
        "limits", step_request_limits(acceptance, name),
        "metric", name == ACCEPT_INVENTORY ? NULL : metric,
        "links", (json_int_t)link_tally_total(&stage->tally),
        "passed", (json_int_t)stage->tally.counts[VERDICT_PASS],
        "failed", (json_int_t)stage->tally.counts[VERDICT_FAIL],
        "inconclusive", (json_int_t)stage->tally.counts[VERDICT_INCONCLUSIVE],
        "rails", stage->described_rails ? json_incref(stage->described_rails) : json_array());
    // clang-format on
}

struct totals {
    int hosts;
    int ports;
    int by_verdict[VERDICT_COUNT + 1];
};

static struct totals count_ports(const struct acceptance *acceptance, bool ended)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    struct totals totals = {.hosts = (int)acceptance->request.hosts.count};
    for (uint32_t host = 0; host < matrix->host_count; host++)
        totals.hosts -= matrix->hosts[host].duplicate;
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++) {
        totals.ports +=
            matrix->slots[port].state != SLOT_EMPTY && matrix->slots[port].state != SLOT_UNKNOWN;
        totals.by_verdict[host_document_port_verdict(acceptance, port, ended)]++;
    }
    return totals;
}

static enum verdict verdict_of(const struct acceptance *acceptance, struct totals totals)
{
    if (acceptance_is_ending(acceptance) || acceptance->request.fields.dry_run)
        return VERDICT_INCONCLUSIVE;
    bool whole = totals.ports > 0 && totals.by_verdict[VERDICT_PASS] == totals.ports;
    return verdict_worse(judgement_verdict_so_far(acceptance),
                         whole ? VERDICT_PASS : VERDICT_INCONCLUSIVE);
}

static void append_cause(const struct acceptance *acceptance, enum verdict verdict, char *detail)
{
    size_t count = acceptance->suspect_count;
    if (count > 0) {
        text_append(detail, ACCEPT_SENTENCE_BYTES, " %zu suspect%s. %s%s", count,
                    plural((double)count), count > 1 ? "The first: " : "",
                    wire_text(json_object_get(acceptance->suspects->json, "evidence"), "detail"));
        return;
    }
    for (enum stage_name name = 0; verdict != VERDICT_PASS && name < ACCEPT_STAGE_COUNT; name++) {
        if (acceptance->stages[name].verdict != verdict)
            continue;
        text_append(detail, ACCEPT_SENTENCE_BYTES, " Stage %s: %s", accept_stage_names[name],
                    acceptance->stages[name].why);
        return;
    }
}

static void explain(const struct acceptance *acceptance, struct totals totals, bool ended,
                    char *detail)
{
    enum verdict verdict = ended ? verdict_of(acceptance, totals) : VERDICT_PASS;
    if (!ended)
        text_copy(detail, ACCEPT_SENTENCE_BYTES, "It is under way.");
    else if (acceptance->error)
        text_copy(detail, ACCEPT_SENTENCE_BYTES, wire_text(acceptance->error, "detail"));
    else if (acceptance->cancelled)
        text_copy(detail, ACCEPT_SENTENCE_BYTES, "It was cancelled.");
    else if (acceptance->request.fields.dry_run)
        text_copy(detail, ACCEPT_SENTENCE_BYTES, "A dry run takes only the inventory.");
    else if (verdict == VERDICT_PASS)
        text_format(detail, ACCEPT_SENTENCE_BYTES, "All %d ports of %d hosts passed.", totals.ports,
                    totals.hosts);
    else if (totals.ports == 0)
        text_copy(detail, ACCEPT_SENTENCE_BYTES,
                  "No two hosts have an active port on the same rail.");
    else
        text_copy(detail, ACCEPT_SENTENCE_BYTES,
                  verdict == VERDICT_FAIL
                      ? "It failed."
                      : "Nothing failed, but not everything was shown to work.");
    append_cause(acceptance, acceptance_is_ending(acceptance) ? VERDICT_PASS : verdict, detail);
}

static const char *state_of(const struct acceptance *acceptance, bool ended)
{
    if (!ended)
        return acceptance->started_ms ? "running" : "connecting";
    if (acceptance_is_ending(acceptance))
        return acceptance->error ? "failed" : "cancelled";
    return "completed";
}

static json_t *build(const struct acceptance *acceptance, bool ended)
{
    const json_t *baseline = acceptance->request.baseline;
    struct totals totals = count_ports(acceptance, ended);
    char detail[ACCEPT_SENTENCE_BYTES];
    json_t *request = accept_request_to_json(&acceptance->request);
    json_t *labels = json_object_get(request, "labels");
    json_t *stages = json_array();
    for (enum stage_name name = 0; name < ACCEPT_STAGE_COUNT; name++)
        json_array_append_new(stages, describe_stage(acceptance, name));
    explain(acceptance, totals, ended, detail);
    // clang-format off
    return json_pack("{ss ss ss? ss ss so so so sO? so so s{si si si si sI so ss} so so so so so so sO so}",
        "id", acceptance->id,
        "state", state_of(acceptance, ended),
        "verdict", ended ? verdict_name(verdict_of(acceptance, totals)) : NULL,
        "coordinator", acceptance->config->host_name,
        "version", PACKAGE_VERSION,
        "created_at", wire_time(acceptance->created_ms),
        "started_at", wire_time(acceptance->started_ms),
        "ended_at", wire_time(ended ? clock_wall_ms() : 0),
        "error", ended ? acceptance->error : NULL,
        "labels", json_is_object(labels) ? json_incref(labels) : json_object(),
        "progress", accept_document_progress(acceptance, ended),
        "summary",
            "hosts", totals.hosts,
            "ports", totals.ports,
            "ports_passed", totals.by_verdict[VERDICT_PASS],
            "ports_failed", totals.by_verdict[VERDICT_FAIL],
            "suspects", (json_int_t)acceptance->suspect_count,
            "duration_s", rounded(elapsed_s(acceptance)),
            "detail", detail,
        "suspects", describe_suspects(acceptance),
        "warnings", json_copy(acceptance->warnings),
        "request", request,
        "baseline", baseline ? json_pack("{ss ss}", "id", wire_text(baseline, "id"), "created_at",
                                         wire_text(baseline, "created_at")) : json_null(),
        "stages", stages,
        "rails", host_document_rails(acceptance),
        "hosts", acceptance->described_hosts,
        "timeline", timeline_to_json(acceptance));
    // clang-format on
}

json_t *acceptance_document(const struct acceptance *acceptance)
{
    return build(acceptance, false);
}

json_t *accept_document_final(const struct acceptance *acceptance)
{
    return build(acceptance, true);
}
