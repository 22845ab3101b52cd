#include "monitor/mesh_view.h"

#include <stdlib.h>
#include <string.h>

#include "base/wire_values.h"
#include "host/member.h"

// clang-format off
static const struct codec_member end_members[] = {
    CODEC_VALUE(struct mesh_end, host), CODEC_VALUE(struct mesh_end, device),
    CODEC_ENUM(struct mesh_end, port, 256), CODEC_VALUE(struct mesh_end, rail), {0},
};

static const struct codec_member suspect_members[] = {
    CODEC_VALUE(struct mesh_suspect, id), CODEC_ENUM(struct mesh_suspect, scope, SCOPE_COUNT),
    CODEC_ENUM(struct mesh_suspect, ways, WAYS_BOTH + 1),
    CODEC_ENUM(struct mesh_suspect, reason, REASON_DISTURBANCES),
    CODEC_VALUE(struct mesh_suspect, critical), CODEC_VALUE(struct mesh_suspect, since_ms),
    CODEC_ARRAY(struct mesh_suspect, ends, CODEC_OF(end_members)),
    CODEC_VALUE(struct mesh_suspect, detail), CODEC_VALUE(struct mesh_suspect, links),
    CODEC_VALUE(struct mesh_suspect, links_failed), CODEC_FIGURE(struct mesh_suspect, loss_ratio),
    CODEC_VALUE(struct mesh_suspect, congested), CODEC_VALUE(struct mesh_suspect, counter),
    CODEC_VALUE(struct mesh_suspect, counter_rise), CODEC_VALUE(struct mesh_suspect, flaps),
    CODEC_VALUES(struct mesh_suspect, witnesses), {0},
};

static const struct codec_member port_members[] = {
    CODEC_VALUE(struct mesh_port_view, device), CODEC_ENUM(struct mesh_port_view, port, 256),
    CODEC_VALUE(struct mesh_port_view, rail), CODEC_ENUM(struct mesh_port_view, status, MESH_STATUS_COUNT),
    CODEC_VALUE(struct mesh_port_view, detail), CODEC_VALUE(struct mesh_port_view, peers),
    CODEC_ARRAY(struct mesh_port_view, loss_ratios, .form = CODEC_FORM_FIGURE),
    CODEC_FIGURE(struct mesh_port_view, p50_ns), {0},
};

const struct codec_member mesh_view_members[] = {
    CODEC_ONE(struct mesh_view, status, .form = CODEC_FORM_UINT32, .limit = MESH_STATUS_COUNT, .required = true),
    CODEC_VALUE(struct mesh_view, detail),
    CODEC_LIST(struct mesh_view, ports, port_count, CODEC_OF(port_members)),
    CODEC_LIST(struct mesh_view, suspects, suspect_count, CODEC_OF(suspect_members)), {0},
};
// clang-format on

const char *mesh_status_name(enum mesh_status status)
{
    static const char *const names[] = {"ok", "unknown", "warning", "critical"};
    return names[status];
}

static json_t *end_to_json(const struct mesh_end *end)
{
    return json_pack("{ss ss si so}", "host", end->host, "device", end->device, "port", end->port,
                     "rail", member_text(end->rail));
}

/* A sweep with the suspect's peers. Rare loss needs more packets than a ping has. */
static json_t *describe_confirmation(const struct mesh_suspect *suspect)
{
    if (!suspect->witnesses[0][0] || !suspect->ends->rail[0])
        return json_null();
    json_t *hosts = json_pack("[s]", suspect->ends->host);
    for (int i = 0; i < MESH_WITNESSES && suspect->witnesses[i][0]; i++)
        json_array_append_new(hosts, json_string(suspect->witnesses[i]));
    json_t *test = json_pack("{ss}", "kind", "ping");
    if (suspect->reason == REASON_LOSS)
        json_object_update_new(test,
                               json_pack("{ss ss ss ss si}", "kind", "bandwidth", "transport", "ud",
                                         "verb", "send", "direction", "forward", "duration_s", 2));
    else if (suspect->reason == REASON_DAMAGE_COUNTERS || suspect->reason == REASON_LINK_FLAP)
        json_object_update_new(test, json_pack("{ss si}", "kind", "bandwidth", "duration_s", 5));
    return json_pack("{so ss so* so}", "hosts", hosts, "pattern", "all_pairs", "rails",
                     suspect->scope == SCOPE_HOST ? NULL : json_pack("[s]", suspect->ends->rail),
                     "test", test);
}

json_t *mesh_suspect_to_json(const struct mesh_suspect *suspect)
{
    json_t *ends = json_pack("[o]", end_to_json(suspect->ends));
    if (suspect->ends[1].host[0])
        json_array_append_new(ends, end_to_json(&suspect->ends[1]));
    json_t *counter = suspect->counter_rise ? json_pack("{ss sI}", "name", suspect->counter,
                                                        "delta", (json_int_t)suspect->counter_rise)
                                            : json_null();
    // clang-format off
    return json_pack("{ss ss so ss? ss? ss so s{ss sI sI si sn sn so sI sn s[] so sb} so}",
        "id", suspect->id,
        "scope", suspect_scope_name(suspect->scope),
        "endpoints", ends,
        "direction", suspect_direction_name(suspect->ways),
        "reason", link_reason_name(suspect->reason),
        "severity", mesh_status_name(mesh_status_of(suspect)),
        "since", wire_time(suspect->since_ms),
        "evidence",
            "detail", suspect->detail,
            "links", (json_int_t)suspect->links,
            "links_failed", (json_int_t)suspect->links_failed,
            "retests_failed", 0,
            "measured", "reference",
            "counter", counter,
            "flaps", (json_int_t)suspect->flaps,
            "error", "retests",
            "loss_ratio", wire_real(suspect->loss_ratio),
            "congested", suspect->congested,
        "confirm", describe_confirmation(suspect));
    // clang-format on
}

/* The host or the rail that it is a part of; else NULL. */
static const char *whole_of(const struct mesh_suspect *suspect)
{
    if (suspect->scope == SCOPE_HOST)
        return suspect->ends->host;
    return suspect->scope == SCOPE_RAIL ? suspect->ends->rail : NULL;
}

static int compare_wholes(const struct mesh_suspect *a, const struct mesh_suspect *b)
{
    if (a->scope != b->scope)
        return (int)a->scope - (int)b->scope;
    return a->reason != b->reason
               ? (int)a->reason - (int)b->reason
               : strcmp(whole_of(a) ? whole_of(a) : a->id, whole_of(b) ? whole_of(b) : b->id);
}

/* The parts of a whole come together, the earliest first. */
static int compare_suspects(const void *left, const void *right)
{
    const struct mesh_suspect *a = *(const struct mesh_suspect *const *)left;
    const struct mesh_suspect *b = *(const struct mesh_suspect *const *)right;
    int order = compare_wholes(a, b);
    order = order ? order : (a->since_ms > b->since_ms) - (a->since_ms < b->since_ms);
    return order ? order : strcmp(a->id, b->id);
}

/* It keeps the id of its earliest part. */
static json_t *merge(const struct mesh_suspect *const *parts, size_t count, bool *critical)
{
    struct mesh_suspect whole = *parts[0];
    for (size_t i = 1; i < count; i++) {
        whole.ways |= parts[i]->ways;
        whole.critical |= parts[i]->critical;
        whole.links += parts[i]->links;
        whole.links_failed += parts[i]->links_failed;
    }
    if (count > 1 && whole.scope == SCOPE_HOST)
        text_format(whole.detail, sizeof whole.detail, "Every port of %s has this fault. %s",
                    whole.ends->host, parts[0]->detail);
    else if (count > 1)
        text_format(whole.detail, sizeof whole.detail, "%zu ports on rail %s have this fault. %s",
                    count, whole.ends->rail, parts[0]->detail);
    json_t *json = mesh_suspect_to_json(&whole);
    for (size_t i = 1; i < count; i++)
        json_array_append_new(json_object_get(json, "endpoints"), end_to_json(parts[i]->ends));
    *critical = whole.critical;
    return json;
}

json_t *mesh_suspects_to_json(const struct mesh_view *views, size_t view_count)
{
    size_t count = 0;
    for (size_t v = 0; v < view_count; v++)
        count += views[v].suspect_count;
    const struct mesh_suspect **all = calloc(count + 1, sizeof(void *));
    if (!all)
        return NULL;
    count = 0;
    for (size_t v = 0; v < view_count; v++)
        for (size_t i = 0; i < views[v].suspect_count; i++)
            all[count++] = &views[v].suspects[i];
    qsort(all, count, sizeof(void *), compare_suspects);

    json_t *lists[] = {json_array(), json_array()}; /* warnings, and critical ones */
    for (size_t first = 0, end = 1; first < count; first = end++) {
        bool critical;
        while (end < count && whole_of(all[first]) && compare_wholes(all[first], all[end]) == 0)
            end++;
        json_t *json = merge(all + first, end - first, &critical);
        if (json_array_size(lists[critical]) < SUSPECTS_MAX)
            json_array_append(lists[critical], json);
        json_decref(json);
    }
    json_array_extend(lists[true], lists[false]);
    while (json_array_size(lists[true]) > SUSPECTS_MAX)
        json_array_remove(lists[true], json_array_size(lists[true]) - 1);
    json_decref(lists[false]);
    free(all);
    return lists[true];
}
