/* place_reconcile: one leaf for ports that different sources know, and one name for each leaf. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "path/place.h"

struct member {
    uint64_t group;
    struct place *place;
};

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left;
    const struct member *b = right;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    int order = strcmp(a->place->id, b->place->id);
    return order ? order : strverscmp(a->place->name, b->place->name);
}

static void adopt(struct place *place, const struct place *mate)
{
    place->adopted = true;
    place->source = mate->source;
    place->in_topology = mate->in_topology;
    place->port[0] = '\0';
    memcpy(place->id, mate->id, sizeof place->id);
    memcpy(place->name, mate->name, sizeof place->name);
}

/* The leaf that a better source gives more than two thirds of those that it knows. A zeroed place
 * when they are spread out, and NULL when it knows none. */
static const struct place *leaf_of_mates(const struct member *members, size_t count,
                                         enum topology_source source)
{
    static const struct place nowhere;
    const struct place *best = NULL;
    size_t known = 0;
    size_t most = 0;
    for (size_t i = 0, run = 0; i < count; i++) {
        const struct place *place = members[i].place;
        run = i > 0 && strcmp(place->id, members[i - 1].place->id) == 0 ? run + 1 : 1;
        if (place->source <= source)
            continue;
        known++;
        if (run > most) {
            most = run;
            best = place;
        }
    }
    return !best || 3 * most > 2 * known ? best : &nowhere;
}

/* A mate may be miscabled, so names count first, and a leaf that the plan names apart is no match.
 */
static const struct place *leaf_of_plan(const struct place *places, uint32_t count,
                                        const char *planned, const struct place *by_mates)
{
    const struct place *found = by_mates && by_mates->id[0] ? by_mates : NULL;
    for (const struct place *place = places; place < places + count; place++) {
        if (place->source > TOPOLOGY_PLAN && place_same_name(place->name, planned))
            return place;
        if (found && place_same_name(found->name, place->planned_name))
            found = NULL;
    }
    return found;
}

/* A gateway or one of Slurm's switches may span many leaves. So the few that know theirs do not
 * speak for the rest, and join them. False when they are not few. */
static bool few_join_many(const struct member *members, size_t count, enum topology_source source)
{
    const struct place *weak = NULL;
    size_t weak_count = 0;
    for (size_t i = 0; i < count; i++)
        if (members[i].place->source == source) {
            weak = members[i].place;
            weak_count++;
        }
    if (!weak || 2 * weak_count < count)
        return false;
    for (size_t i = 0; i < count; i++)
        if (members[i].place->source == TOPOLOGY_LLDP && !members[i].place->planned_name[0])
            adopt(members[i].place, weak);
    return true;
}

static void join_group(struct place *places, uint32_t count, const struct member *members,
                       size_t member_count, enum topology_source source)
{
    const struct place *leaf = leaf_of_mates(members, member_count, source);
    if (leaf && source == TOPOLOGY_PLAN)
        leaf = leaf_of_plan(places, count, members[0].place->planned_name, leaf);
    else if (leaf && leaf->id[0] && few_join_many(members, member_count, source))
        return;
    for (size_t i = 0; leaf && i < member_count; i++)
        if (members[i].place->source == source)
            adopt(members[i].place, leaf);
}

static void join_by(struct place *places, uint32_t count, struct member *members,
                    enum topology_source source)
{
    size_t used = 0;
    for (uint32_t i = 0; i < count; i++)
        if (places[i].ids[source])
            members[used++] = (struct member){places[i].ids[source], &places[i]};
    qsort(members, used, sizeof *members, compare_members);
    for (size_t first = 0, end = 0; first < used; first = end) {
        bool needed = false;
        for (; end < used && members[end].group == members[first].group; end++)
            needed |= members[end].place->source == source;
        if (needed)
            join_group(places, count, members + first, end - first, source);
    }
}

static int compare_names(const void *left, const void *right)
{
    const struct place *a = ((const struct member *)left)->place;
    const struct place *b = ((const struct member *)right)->place;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->id, b->id);
}

/* A group of hosts by its rail, and any other by its chassis, MAC address or place in the file. */
static void set_apart(struct place *place)
{
    char name[sizeof place->name];
    const char *slash = strchr(place->id, '/');
    const char *id = place->id + strcspn(place->id, " ");
    if (topology_groups_hosts(place->source) && slash)
        text_format(name, sizeof name, "%.40s%s", place->name, slash);
    else
        text_format(name, sizeof name, "%.24s%.*s", place->name, (int)strcspn(id, "/"), id);
    memcpy(place->name, name, sizeof name);
}

static void name_leaves(struct place *places, uint32_t count, struct member *members)
{
    size_t used = 0;
    for (uint32_t i = 0; i < count; i++)
        if (places[i].id[0])
            members[used++] = (struct member){0, &places[i]};
    qsort(members, used, sizeof *members, compare_members);
    for (size_t i = 1; i < used; i++)
        if (strcmp(members[i].place->id, members[i - 1].place->id) == 0)
            memcpy(members[i].place->name, members[i - 1].place->name, TOPOLOGY_NAME_BYTES);
    qsort(members, used, sizeof *members, compare_names);
    for (size_t first = 0, end = 0; first < used; first = end) {
        while (end < used && strcmp(members[end].place->name, members[first].place->name) == 0)
            end++;
        if (strcmp(members[first].place->id, members[end - 1].place->id) != 0)
            for (size_t i = first; i < end; i++)
                set_apart(members[i].place);
    }
}

bool place_reconcile(struct place *places, uint32_t count)
{
    struct member *members = calloc(count + 1, sizeof *members);
    if (!members)
        return false;
    for (enum topology_source source = TOPOLOGY_PLAN; source >= TOPOLOGY_GATEWAY; source--)
        join_by(places, count, members, source);
    name_leaves(places, count, members);
    free(members);
    return true;
}
