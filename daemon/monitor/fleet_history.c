/* /v1/fleet/history: the newest suspects and sweeps in every host's history. */
#include <stdlib.h>
#include <string.h>

#include "base/wire_values.h"
#include "monitor/fleet_internal.h"
#include "monitor/mesh_merge.h"

#define HISTORY_NS (3 * NS_PER_S)
#define MOST_SWEEPS 50

static int compare_times(const void *left, const void *right, void *key)
{
    return strcmp(wire_text(*(json_t *const *)right, key), wire_text(*(json_t *const *)left, key));
}

/* Sorts the list `name` by the time in `key`, newest first. Returns whether it had to be cut. */
static bool keep_newest(json_t *document, const char *name, const char *key, size_t most)
{
    json_t *list = json_object_get(document, name);
    size_t count = json_array_size(list);
    json_t **items = calloc(count + 1, sizeof(void *));
    if (!items)
        return false;
    for (size_t i = 0; i < count; i++)
        items[i] = json_array_get(list, i);
    qsort_r(items, count, sizeof(void *), compare_times, (void *)key);
    json_t *sorted = json_array();
    for (size_t i = 0; i < count && i < most; i++)
        json_array_append(sorted, items[i]);
    json_object_set_new(document, name, sorted);
    free(items);
    return count > most;
}

static void tidy(json_t *document)
{
    json_t *merged = mesh_merge_histories(json_object_get(document, "suspects"));
    if (merged)
        json_object_set_new(document, "suspects", merged);
    keep_newest(document, "sweeps", "created_at", MOST_SWEEPS);
    if (keep_newest(document, "suspects", "since", SUSPECTS_MAX))
        json_object_set_new(document, "truncated", json_true());
}

static void take_history(struct fleet_query *query, size_t host, json_t *reply,
                         const struct fault *fault)
{
    const char *name = query->members->names.names[host];
    json_t *document = query->json;
    json_t *sweeps = json_object_get(reply, "sweeps");
    json_t *suspects = json_object_get(reply, "suspects");
    json_t *sweep;
    size_t index;
    if (fault || !json_is_array(sweeps) || !json_is_array(suspects)) {
        json_array_append_new(json_object_get(document, "unanswered"), json_string(name));
        return;
    }
    json_array_foreach (sweeps, index, sweep)
        if (json_object_set_new(sweep, "coordinator", json_string(name)) == 0)
            json_array_append(json_object_get(document, "sweeps"), sweep);
    json_array_extend(json_object_get(document, "suspects"), suspects);
    if (json_is_true(json_object_get(reply, "truncated")))
        json_object_set_new(document, "truncated", json_true());
    if (json_array_size(json_object_get(document, "suspects")) > (size_t)2 * SUSPECTS_MAX ||
        json_array_size(json_object_get(document, "sweeps")) > (size_t)4 * MOST_SWEEPS)
        tidy(document);
}

static json_t *finish_history(struct fleet_query *query, struct problem *problem)
{
    (void)problem;
    json_t *suspect;
    size_t index;
    tidy(query->json);
    json_array_foreach (json_object_get(query->json, "suspects"), index, suspect) {
        json_object_del(suspect, MESH_SIGHTING_MEMBER);
        if (!json_object_get(suspect, "switches")) /* an earlier release stored it */
            json_object_set_new(suspect, "switches", json_array());
    }
    return json_incref(query->json);
}

struct fleet_query *fleet_ask_history(const struct fleet_services *services,
                                      const struct config *config, int64_t since_ms,
                                      fleet_done_fn *done, void *arg)
{
    static const struct fleet_query_kind kind = {FLEET_HISTORY, HISTORY_NS,     0,
                                                 take_history,  finish_history, NULL};
    struct fleet_query *query = fleet_query_new(&kind, services, config, done, arg);
    if (!query)
        return NULL;
    query->json =
        json_pack("{s[] s[] s[] sb}", "suspects", "sweeps", "unanswered", "truncated", false);
    fleet_query_call(query, &(struct fleet_order){.since_ms = since_ms}, 0,
                     query->members->names.count, -1);
    return query;
}
