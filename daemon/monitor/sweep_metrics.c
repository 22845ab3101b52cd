#include "monitor/sweep_metrics.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "base/wire_values.h"
#include "store/sweeps.h"

static double count_of(const json_t *summary, const char *key)
{
    return json_is_object(summary) ? json_number_value(json_object_get(summary, key)) : NAN;
}

static void take_suspect(struct sweep_metrics *latest, const json_t *suspect)
{
    struct sweep_suspect_labels labels = {0};
    text_copy(labels.scope, sizeof labels.scope, wire_text(suspect, "scope"));
    text_copy(labels.reason, sizeof labels.reason, wire_text(suspect, "reason"));
    size_t index = 0;
    json_t *name = NULL;
    json_array_foreach (json_object_get(suspect, "switches"), index, name)
        if (json_is_string(name))
            text_append(labels.switches, sizeof labels.switches, "%s%s", index ? "," : "",
                        json_string_value(name));
    for (size_t i = 0; i < latest->label_count; i++)
        if (memcmp(&latest->labels[i], &labels, sizeof labels) == 0)
            return;
    if (latest->label_count < SWEEP_METRICS_MAX_SUSPECTS)
        latest->labels[latest->label_count++] = labels;
}

/* Takes a sweep's document, or its item in the list. A dry run says nothing of the fabric. */
static void take_if_later(const json_t *sweep, void *arg)
{
    struct sweep_metrics *latest = arg;
    const json_t *request = json_object_get(sweep, "request");
    const json_t *summary = json_object_get(sweep, "summary");
    int64_t ended_ms = 0;
    if (json_is_true(json_object_get(request, "dry_run")) ||
        !units_parse_time(wire_text(sweep, "ended_at"), &ended_ms) || ended_ms < latest->ended_ms)
        return;
    *latest = (struct sweep_metrics){.ended_ms = ended_ms,
                                     .store = latest->store,
                                     .passed = count_of(summary, "passed"),
                                     .failed = count_of(summary, "failed"),
                                     .inconclusive = count_of(summary, "inconclusive"),
                                     .suspects = count_of(summary, "suspects")};
    text_copy(latest->id, sizeof latest->id, wire_text(sweep, "id"));
    text_copy(latest->verdict, sizeof latest->verdict, wire_text(sweep, "verdict"));
    text_copy(latest->pattern, sizeof latest->pattern, wire_text(request, "pattern"));
    text_copy(latest->kind, sizeof latest->kind,
              wire_text(json_object_get(request, "test"), "kind"));
    size_t index = 0;
    json_t *suspect = NULL;
    json_array_foreach (json_object_get(sweep, "suspects"), index, suspect)
        take_suspect(latest, suspect);
}

static void take_stored(json_t *sweep, const struct problem *problem, void *latest)
{
    (void)problem;
    take_if_later(sweep, latest);
}

/* The list is in the order of starting, and sweeps may overlap. A history that cannot be read has a
 * finding of its own. */
static void take_history(json_t *page, const struct problem *problem, void *arg)
{
    (void)problem;
    struct sweep_metrics *latest = arg;
    const json_t *sweeps = json_object_get(page, "sweeps");
    for (size_t i = json_array_size(sweeps); i-- > 0;)
        take_if_later(json_array_get(sweeps, i), latest);
    /* The list only counts suspects. */
    if (page && latest->suspects > 0)
        store_get_sweep(latest->store, latest->id, take_stored, latest);
}

void sweep_metrics_follow(struct sweep_metrics *latest, struct sweeps *sweeps, struct store *store)
{
    latest->store = store;
    sweeps_observe(sweeps, take_if_later, latest);
    store_list_sweeps(store, &(struct store_filter){0}, take_history, latest);
}

void sweep_metrics_expose(const struct sweep_metrics *latest, struct exposition *out)
{
    if (!latest->ended_ms)
        return;
    exposition_family(out, "rdmabench_sweep_info", "The latest sweep that this host coordinated.");
    exposition_sample(out, 1, "id", latest->id, "verdict", latest->verdict, "pattern",
                      latest->pattern, "kind", latest->kind, NULL);
    exposition_single(out, "rdmabench_sweep_end_timestamp_seconds", (double)latest->ended_ms / 1000,
                      "When it ended.");
    exposition_family(out, "rdmabench_sweep_links", "Its links, by their verdict.");
    exposition_sample(out, latest->passed, "verdict", "pass", NULL);
    exposition_sample(out, latest->failed, "verdict", "fail", NULL);
    exposition_sample(out, latest->inconclusive, "verdict", "inconclusive", NULL);
    exposition_single(out, "rdmabench_sweep_suspects", latest->suspects, "How many it named.");
    exposition_family(out, "rdmabench_sweep_suspect_info", "What it named, and on which switches.");
    for (size_t i = 0; i < latest->label_count; i++)
        exposition_sample(out, 1, "scope", latest->labels[i].scope, "reason",
                          latest->labels[i].reason, "switch", latest->labels[i].switches, NULL);
}
