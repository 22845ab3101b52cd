#include "result/document.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/wire_values.h"
#include "host/common_counters.h"

static json_t *blank_side(const char *host_name)
{
    static const char *const unknown[] = {
        "device",
        "port",
        "rail",
        "gid",
        "gid_index",
        "mtu",
        "link_bits_per_s",
        "cpu_s",
        "counters",
        "common_counters",
    };
    json_t *side = json_pack("{s:s?}", "host", host_name);
    for (size_t i = 0; i < ARRAY_LENGTH(unknown); i++)
        json_object_set_new(side, unknown[i], json_null());
    return side;
}

json_t *document_new(const char *id, const struct request *request, const char *host_name)
{
    json_t *document = json_pack(
        "{s:s, s:s, s:n, s:s, s:n, s:n, s:n, s:n, s:o, s:o, s:o, s:[], s:[], s:[], s:n}", "id", id,
        "state", "queued", "verdict", "role", "initiator", "created_at", "started_at", "ended_at",
        "queued_on", "request", request_to_json(request), "local", blank_side(host_name), "remote",
        blank_side(NULL), "results", "checks", "warnings", "error");
    document_stamp(document, "created_at");
    return document;
}

json_t *document_copy(const json_t *document)
{
    static const char *const changing[] = {"local", "remote", "results", "checks", "warnings"};
    json_t *copy = json_copy((json_t *)document);
    for (size_t i = 0; copy && i < ARRAY_LENGTH(changing); i++) {
        json_t *part = json_copy(json_object_get(document, changing[i]));
        if (json_object_set_new(copy, changing[i], part) != 0) {
            json_decref(copy);
            return NULL;
        }
    }
    return copy;
}

json_t *document_side(const json_t *document, enum role role)
{
    return json_object_get(document, fault_side_name((enum fault_side)role));
}

const char *document_host(const json_t *document, enum role role)
{
    const char *name = wire_text(document_side(document, role), "host");
    return *name ? name : wire_text(json_object_get(document, "request"), "peer");
}

void document_set_counters(json_t *document, enum role role, json_t *counters)
{
    if (!json_is_object(counters))
        return;
    struct common_counters common = common_counters_from_json(counters);
    json_t *side = document_side(document, role);
    json_object_set(side, "counters", counters);
    json_object_set_new(side, "common_counters", common_counters_to_json(&common));
}

void document_set_state(json_t *document, const char *state)
{
    json_object_set_new(document, "state", json_string(state));
}

void document_stamp(json_t *document, const char *key)
{
    char now[CLOCK_TEXT_BYTES];
    clock_format(clock_wall_ms(), now);
    json_object_set_new(document, key, json_string(now));
}

static bool has_check(const json_t *document, const char *verdict)
{
    size_t i;
    const json_t *check;
    json_array_foreach (json_object_get(document, "checks"), i, check)
        if (strcmp(wire_text(check, "verdict"), verdict) == 0)
            return true;
    return false;
}

static const char *verdict_of(const json_t *document, enum fault_code code)
{
    if (fault_blames_rdma(code) || has_check(document, "fail"))
        return "fail";
    return code != FAULT_NONE || has_check(document, "inconclusive") ? "inconclusive" : "pass";
}

void document_end(json_t *document, const struct fault *fault)
{
    if (fault->code == FAULT_NONE) {
        document_set_state(document, "completed");
    } else if (fault->code == FAULT_CANCELLED) {
        document_set_state(document, "cancelled");
    } else {
        document_set_state(document, "failed");
        json_object_set_new(document, "error", wire_fault_to_json(fault));
    }
    json_object_set_new(document, "verdict", json_string(verdict_of(document, fault->code)));
    json_object_set_new(document, "queued_on", json_null());
    document_stamp(document, "ended_at");
}

bool document_has_ended(const json_t *document)
{
    return json_is_string(json_object_get(document, "verdict"));
}
