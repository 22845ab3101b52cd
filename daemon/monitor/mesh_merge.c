#include "monitor/mesh_merge.h"

#include <stdlib.h>
#include <string.h>

#include "base/wire_values.h"

/* So many failing paths on one rail are taken to share a cause. */
#define FEWEST_PATHS_OF_GROUP 4

struct merging {
    const struct fleet_map *map;
    json_t *lists[2]; /* warnings, and critical ones */
};

/* NULL when there is no room. The JSON is lent. */
static json_t *add_suspect(struct merging *merging, struct mesh_suspect *suspect)
{
    json_t *list = merging->lists[suspect->critical];
    if (json_array_size(list) >= SUSPECTS_MAX)
        return NULL;
    if (merging->map)
        fleet_map_rename(merging->map, &suspect->names);
    json_t *json = mesh_suspect_to_json(suspect);
    return json_array_append_new(list, json) == 0 ? json : NULL;
}

/* Hosts, rails, and groups of paths. */

/* The host or the rail that it is a part of; else NULL. */
static const char *whole_of(const struct mesh_suspect *suspect)
{
    if (suspect->scope == SCOPE_HOST)
        return suspect->ends->host;
    return suspect->scope == SCOPE_RAIL || suspect->scope == SCOPE_PATH ? suspect->ends->rail
                                                                        : NULL;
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
static void merge_whole(struct merging *merging, const struct mesh_suspect *const *parts,
                        size_t count)
{
    struct mesh_suspect whole = *parts[0];
    for (size_t i = 1; i < count; i++) {
        whole.ways |= parts[i]->ways;
        whole.critical |= parts[i]->critical;
        whole.links += parts[i]->links;
        whole.links_failed += parts[i]->links_failed;
        mesh_suspect_add_switch(&whole, parts[i]->names.switches[0]);
    }
    if (count > 1 && whole.scope == SCOPE_HOST)
        text_format(whole.detail, sizeof whole.detail, "Every port of %s has this fault. %s",
                    whole.ends->host, parts[0]->detail);
    else if (count > 1)
        text_format(whole.detail, sizeof whole.detail, "%zu ports on rail %s have this fault. %s",
                    count, whole.ends->rail, parts[0]->detail);
    json_t *ends = json_object_get(add_suspect(merging, &whole), "endpoints");
    for (size_t i = 1; ends && i < count; i++)
        json_array_append_new(ends, mesh_end_to_json(parts[i]->ends));
}

static void count_host(json_t *counts, const char *host)
{
    json_object_set_new(counts, host,
                        json_integer(json_integer_value(json_object_get(counts, host)) + 1));
}

static json_t *keys_of(json_t *object)
{
    json_t *keys = json_array();
    for (void *each = json_object_iter(object); each; each = json_object_iter_next(object, each))
        json_array_append_new(keys, json_string(json_object_iter_key(each)));
    return keys;
}

/* Paths that fail one way have their senders first. Otherwise the hosts that fail with more others
 * come first, since those are the few behind the fault. */
static void merge_paths(struct merging *merging, const struct mesh_suspect *const *paths,
                        size_t count)
{
    struct mesh_suspect whole = *paths[0];
    json_t *counts[] = {json_object(), json_object()}; /* of each host, by its end */
    json_t *sides[] = {json_object(), json_object()};
    for (size_t i = 0; i < 2 * count; i++)
        count_host(counts[i % 2], paths[i / 2]->ends[i % 2].host);
    for (size_t i = 0; i < count; i++)
        whole.ways |= json_object_get(counts[1], paths[i]->ends->host) ? WAYS_BOTH : paths[i]->ways;
    for (size_t i = 0; i < count; i++) {
        const struct mesh_end *ends = paths[i]->ends;
        json_int_t lead = 0;
        for (int end = 0; end < 2; end++)
            lead += json_integer_value(json_object_get(counts[end], ends[0].host)) -
                    json_integer_value(json_object_get(counts[end], ends[1].host));
        bool turned = whole.ways == WAYS_BOTH && lead < 0;
        for (int end = 0; end < 2; end++)
            count_host(sides[end], ends[end != turned].host);
    }
    whole.scope = SCOPE_GROUP;
    whole.links = whole.links_failed = (uint32_t)count;
    whole.names = (struct finding_names){0};
    text_format(whole.detail, sizeof whole.detail,
                "%zu paths on rail %s fail, so look at the switches that they share. %s", count,
                whole.ends->rail, paths[0]->detail);
    json_object_update_new(
        json_object_get(add_suspect(merging, &whole), "group"),
        json_pack("{so so}", "from", keys_of(sides[0]), "to", keys_of(sides[1])));
    for (int end = 0; end < 2; end++) {
        json_decref(counts[end]);
        json_decref(sides[end]);
    }
}

static bool merge_wholes(struct merging *merging, const struct mesh_view *views, size_t view_count,
                         size_t most)
{
    const struct mesh_suspect **all = calloc(most + 1, sizeof(void *));
    size_t count = 0;
    if (!all)
        return false;
    for (size_t v = 0; v < view_count; v++)
        for (size_t i = 0; i < views[v].suspect_count; i++)
            if (!mesh_suspect_is_fabrics(&views[v].suspects[i]))
                all[count++] = &views[v].suspects[i];
    qsort(all, count, sizeof(void *), compare_suspects);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && whole_of(all[first]) && compare_wholes(all[first], all[end]) == 0)
            end++;
        if (all[first]->scope != SCOPE_PATH)
            merge_whole(merging, all + first, end - first);
        else if (merging->map && end - first >= FEWEST_PATHS_OF_GROUP)
            merge_paths(merging, all + first, end - first);
        else
            for (size_t i = first; i < end; i++)
                merge_whole(merging, all + i, 1);
    }
    free(all);
    return true;
}

/* The fabric. A sighting's item is its suspect while it lasts, and then its struct mesh_sighting.
 */

static size_t count_of_fault(const struct fault_sighting *sightings, size_t count)
{
    size_t same = 1;
    while (same < count && sightings[same].fault == sightings->fault)
        same++;
    return same;
}

static const struct mesh_suspect *suspect_of(const struct fault_sighting *sighting)
{
    return sighting->until_ms == INT64_MAX ? sighting->item : NULL;
}

static json_t *list_hosts(const struct fault_sighting *sightings, size_t count, int end)
{
    json_t *counts = json_object();
    for (size_t i = 0; i < count; i++)
        if (suspect_of(&sightings[i]))
            count_host(counts, suspect_of(&sightings[i])->ends[end].host);
    json_t *hosts = keys_of(counts);
    json_decref(counts);
    return hosts;
}

/* It is the finding that tells most, with the id of the earliest. */
static void merge_fault(struct merging *merging, const struct fault_sighting *sightings,
                        size_t count)
{
    const struct mesh_suspect *best = NULL;
    for (size_t i = 0; i < count; i++)
        if (suspect_of(&sightings[i]) && (!best || sightings[i].marks->rank > best->marks.rank))
            best = sightings[i].item;
    if (!best)
        return;
    struct mesh_suspect whole = *best;
    text_copy(whole.id, sizeof whole.id,
              suspect_of(sightings) ? suspect_of(sightings)->id
                                    : ((struct mesh_sighting *)sightings->item)->id);
    whole.since_ms = sightings->since_ms;
    json_t *group = json_object_get(add_suspect(merging, &whole), "group");
    if (group)
        json_object_update_new(group, json_pack("{so so}", "from", list_hosts(sightings, count, 0),
                                                "to", list_hosts(sightings, count, 1)));
}

static bool merge_faults(struct merging *merging, const struct mesh_view *views, size_t view_count,
                         size_t most)
{
    struct fault_sighting *all = calloc(most + 1, sizeof *all);
    size_t count = 0;
    for (const struct mesh_view *view = views; all && view < views + view_count; view++) {
        for (size_t i = 0; i < view->suspect_count; i++) {
            struct mesh_suspect *suspect = &view->suspects[i];
            if (mesh_suspect_is_fabrics(suspect))
                all[count++] = (struct fault_sighting){&suspect->marks, suspect->since_ms,
                                                       INT64_MAX, .item = suspect};
        }
        for (size_t i = 0; i < view->ended_count; i++) {
            struct mesh_sighting *ended = &view->ended[i];
            all[count++] = (struct fault_sighting){&ended->marks, ended->since_ms, ended->until_ms,
                                                   .item = ended};
        }
    }
    bool ok = all && fault_sightings_group(all, count);
    for (size_t first = 0, same; ok && first < count; first += same)
        merge_fault(merging, all + first, same = count_of_fault(all + first, count - first));
    free(all);
    return ok;
}

json_t *mesh_suspects_to_json(const struct mesh_view *views, size_t view_count,
                              const struct fleet_map *map)
{
    struct merging merging = {map, {json_array(), json_array()}};
    json_t *list = merging.lists[true];
    size_t most = 0;
    for (size_t v = 0; v < view_count; v++)
        most += views[v].suspect_count + views[v].ended_count;
    bool ok = merge_faults(&merging, views, view_count, most) &&
              merge_wholes(&merging, views, view_count, most);
    json_array_extend(list, merging.lists[false]);
    while (json_array_size(list) > SUSPECTS_MAX)
        json_array_remove(list, json_array_size(list) - 1);
    json_decref(merging.lists[false]);
    if (!ok)
        json_decref(list);
    return ok ? list : NULL;
}

/* Histories. */

struct past_suspect {
    json_t *json;
    struct mesh_sighting sighting;
};

static int64_t rank_in_history(const struct past_suspect *past)
{
    bool stood = strcmp(wire_text(past->json, "ended"), "superseded") != 0;
    return (int64_t)stood << 32 | past->sighting.marks.rank;
}

/* It begins with the earliest, and ends as the latest does. */
static json_t *merge_past(const struct fault_sighting *sightings, size_t count)
{
    const struct past_suspect *first = sightings->item;
    const struct past_suspect *best = first;
    const struct fault_sighting *last = sightings;
    for (const struct fault_sighting *each = sightings; each < sightings + count; each++) {
        best = rank_in_history(each->item) > rank_in_history(best) ? each->item : best;
        last = each->until_ms > last->until_ms ? each : last;
    }
    const struct past_suspect *latest = last->item;
    struct mesh_sighting whole = {.since_ms = first->sighting.since_ms,
                                  .until_ms = latest->sighting.until_ms,
                                  .marks = best->sighting.marks};
    json_t *json = json_copy(best->json);
    json_object_update_new(
        json, json_pack("{sO? sO? sO? sO? so}", "id", json_object_get(first->json, "id"), "since",
                        json_object_get(first->json, "since"), "until",
                        json_object_get(latest->json, "until"), "ended",
                        json_object_get(latest->json, "ended"), MESH_SIGHTING_MEMBER,
                        codec_write(mesh_sighting_members, &whole)));
    return json;
}

json_t *mesh_merge_histories(const json_t *suspects)
{
    struct past_suspect *past = calloc(json_array_size(suspects) + 1, sizeof *past);
    struct fault_sighting *all = calloc(json_array_size(suspects) + 1, sizeof *all);
    json_t *merged = past && all ? json_array() : NULL;
    size_t count = 0;
    for (size_t index = 0; merged && index < json_array_size(suspects); index++) {
        json_t *suspect = json_array_get(suspects, index);
        const json_t *sighting = json_object_get(suspect, MESH_SIGHTING_MEMBER);
        struct past_suspect *own = &past[index];
        own->json = suspect;
        if (sighting && codec_read(mesh_sighting_members, sighting, &own->sighting))
            all[count++] = (struct fault_sighting){&own->sighting.marks, own->sighting.since_ms,
                                                   json_is_string(json_object_get(suspect, "until"))
                                                       ? own->sighting.until_ms
                                                       : INT64_MAX,
                                                   .item = own};
        else
            json_array_append(merged, suspect);
    }
    bool ok = merged && fault_sightings_group(all, count);
    for (size_t first = 0, same; ok && first < count; first += same)
        json_array_append_new(
            merged, merge_past(all + first, same = count_of_fault(all + first, count - first)));
    free(past);
    free(all);
    if (!ok)
        json_decref(merged);
    return ok ? merged : NULL;
}
