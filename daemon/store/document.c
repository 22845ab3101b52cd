/* What the store knows of a test's document. */
#include <string.h>

#include "base/clock.h"
#include "base/fault.h"
#include "base/wire_values.h"
#include "store/internal.h"

bool document_is_finished(const json_t *document)
{
    const char *state = wire_text(document, "state");
    return strcmp(state, "completed") == 0 || strcmp(state, "failed") == 0 ||
           strcmp(state, "cancelled") == 0;
}

json_t *document_pick(const json_t *object, const char *const *names)
{
    json_t *part = json_is_object(object) ? json_object() : json_null();
    for (; *names; names++)
        if (json_object_get(object, *names))
            json_object_set(part, *names, json_object_get(object, *names));
    return part;
}

static json_t *pick_into(json_t *part, const json_t *whole, const char *key,
                         const char *const *names)
{
    json_object_set_new(part, key, document_pick(json_object_get(whole, key), names));
    return json_object_get(part, key);
}

static json_t *summarise_results(const json_t *results)
{
    const json_t *last = json_array_get(results, json_array_size(results) - 1);
    if (!last)
        return json_array();
    json_t *summary = document_pick(last, NAMES("size_bytes", "total"));
    for (const char *const *way = NAMES("forward", "reverse"); *way; way++) {
        json_t *figures =
            pick_into(summary, last, *way,
                      NAMES("bits_per_s", "offered_bits_per_s", "messages_per_s", "lost"));
        pick_into(figures, json_object_get(last, *way), "latency", NAMES("p50_ns", "p99_ns"));
    }
    return json_pack("[o]", summary);
}

static json_t *summarise_warnings(const json_t *warnings)
{
    json_t *codes = json_array();
    for (size_t i = 0; i < json_array_size(warnings); i++)
        json_array_append_new(codes, document_pick(json_array_get(warnings, i), NAMES("code")));
    return codes;
}

json_t *document_summary(const json_t *document)
{
    json_t *summary = document_pick(document, NAMES("id", "state", "verdict", "role", "created_at",
                                                    "started_at", "ended_at", "error"));
    pick_into(summary, document, "request",
              NAMES("peer", "kind", "verb", "transport", "direction", "labels"));
    pick_into(summary, document, "local", NAMES("host", "device", "port", "rail"));
    pick_into(summary, document, "remote", NAMES("host", "device", "port", "rail"));
    json_object_set_new(summary, "results",
                        summarise_results(json_object_get(document, "results")));
    const json_t *warnings = json_object_get(document, "warnings");
    if (json_array_size(warnings) > 0)
        json_object_set_new(summary, "warnings", summarise_warnings(warnings));
    return summary;
}

void document_interrupt(json_t *document)
{
    if (document_is_finished(document))
        return;
    struct fault fault = {0};
    fault_set(&fault, FAULT_INTERRUPTED, "The daemon stopped before the test had ended.");
    const char *stage = strcmp(wire_text(document, "state"), "running") == 0 ? "run" : "connect";
    if (strcmp(wire_text(document, "state"), "queued") == 0)
        stage = "queue";
    json_object_update_existing_new(document, json_pack("{s:n}", "queued_on"));
    bool responder = strcmp(wire_text(document, "role"), "responder") == 0;
    char now[CLOCK_TEXT_BYTES];
    clock_format(clock_wall_ms(), now);
    json_object_update_new(
        document,
        json_pack("{s:s, s:s, s:s, s:{s:s, s:s, s:s, s:s, s:s}}", "state", "failed", "verdict",
                  "inconclusive", "ended_at", now, "error", "code", fault_code_name(fault.code),
                  "side", fault_side_name(responder ? FAULT_SIDE_REMOTE : FAULT_SIDE_LOCAL),
                  "stage", stage, "detail", fault.detail, "hint", fault.hint));
}
