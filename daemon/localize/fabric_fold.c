#include "localize/fabric_fold.h"

#include "base/text.h"

struct folding {
    const struct fabric_map *map;
    struct part_set seen; /* each direction of each link that a route crosses */
};

static bool list_links(struct folding *folding)
{
    const struct fabric_map *map = folding->map;
    for (const struct fabric_route *route = map->routes; route < map->routes + map->route_count;
         route++)
        for (unsigned hop = fabric_parts_known_links(route); hop > 0; hop--) {
            struct fabric_part link = fabric_parts_link_into(map, route, hop);
            link = (struct fabric_part){PART_LINK, link.ways, link.from, .to = link.to};
            if (link.to != FABRIC_NONE && part_set_add(&folding->seen, &link) == FABRIC_NONE)
                return false;
        }
    return true;
}

static bool is_seen(const struct folding *folding, uint32_t lower, uint32_t upper, unsigned ways)
{
    return part_set_find(&folding->seen, &(struct fabric_part){PART_LINK, (uint16_t)ways, lower,
                                                               .to = upper}) != FABRIC_NONE;
}

static bool is_silent(const struct fabric_part *part)
{
    return part->kind == PART_LINK && part->to == FABRIC_NONE;
}

/* The router that a dead link hides is the one neighbour from which routes only come. */
static void name_silent_end(const struct folding *folding, struct fabric_part *part)
{
    bool up = part->entry > folding->map->switches[part->from].tier;
    unsigned out = up ? WAYS_SEND : WAYS_RECEIVE;
    const struct fabric_part *found = NULL;
    for (uint32_t i = 0;
         i < folding->seen.count && (up || folding->map->switches[part->from].forwards); i++) {
        const struct fabric_part *link = &folding->seen.items[i];
        if ((up ? link->from : link->to) != part->from ||
            is_seen(folding, link->from, link->to, out))
            continue;
        if (found)
            return;
        found = link;
    }
    if (found)
        *part = (struct fabric_part){PART_LINK, (uint16_t)out, found->from, .to = found->to};
}

/* Between two switches above the leaves, a cable that is dead both ways is in no route. */
static bool face_each_other(const struct folding *folding, const struct fabric_part *lower,
                            const struct fabric_part *upper)
{
    const struct fabric_map *map = folding->map;
    return is_silent(lower) && is_silent(upper) &&
           lower->entry == map->switches[upper->from].tier &&
           upper->entry == map->switches[lower->from].tier && lower->entry > upper->entry &&
           fabric_map_network(map, lower->from) == fabric_map_network(map, upper->from) &&
           !is_seen(folding, lower->from, upper->from, WAYS_SEND);
}

/* Two addresses above a switch may be one router, unless routes go up from it to each. */
static bool may_be_one_cable(const struct folding *folding, const struct fabric_part *a,
                             const struct fabric_part *b)
{
    if (!fabric_part_is_link(a) || !fabric_part_is_link(b) || a->from != b->from)
        return false;
    if (a->to == b->to)
        return a->ways != b->ways;
    const struct fabric_switch *switches = folding->map->switches;
    if ((a->to != FABRIC_NONE && switches[a->to].source != TOPOLOGY_TRACE) ||
        (b->to != FABRIC_NONE && switches[b->to].source != TOPOLOGY_TRACE))
        return false;
    return !(is_silent(a) || is_seen(folding, a->from, a->to, WAYS_SEND)) ||
           !(is_silent(b) || is_seen(folding, b->from, b->to, WAYS_SEND));
}

/* The one cable that both parts may be. It goes by the router that the way up leads to. */
static bool join_parts(const struct folding *folding, const struct fabric_part *a,
                       const struct fabric_part *b, struct fabric_part *joined)
{
    if (face_each_other(folding, a, b) || face_each_other(folding, b, a)) {
        bool turned = a->entry < b->entry;
        *joined = (struct fabric_part){PART_LINK, WAYS_BOTH, turned ? b->from : a->from,
                                       .to = turned ? a->from : b->from};
        return true;
    }
    if (!may_be_one_cable(folding, a, b))
        return false;
    *joined = is_silent(a) || (b->ways == WAYS_SEND && !is_silent(b)) ? *b : *a;
    joined->ways = a->ways | b->ways;
    return true;
}

static bool are_alike(const struct fabric_finding *a, const struct fabric_finding *b)
{
    return reason_is_blocked(a->reason) == reason_is_blocked(b->reason);
}

/* A part that loses much blocks some tests, and spoils others. A leaf's uplinks may have been found
 * once for each way. */
static bool fold_same_part(const struct folding *folding, struct fabric_finding *kept,
                           const struct fabric_finding *other)
{
    (void)folding;
    const struct fabric_part *a = kept->parts;
    const struct fabric_part *b = other->parts;
    bool links = fabric_part_is_link(a) && fabric_part_is_link(b);
    if ((are_alike(kept, other) && a->kind != PART_UPLINKS) || (a->kind != b->kind && !links) ||
        a->from != b->from || a->to != b->to ||
        (a->kind == b->kind && a->entry != b->entry && a->ways == b->ways))
        return false;
    kept->parts[0].ways |= b->ways;
    if (a->kind == PART_UPLINKS && a->ways == WAYS_BOTH && are_alike(kept, other) &&
        !other->ambiguous)
        kept->part_count = 1;
    return true;
}

/* Only the cables that account for both findings are kept. */
static bool fold_cable(const struct folding *folding, struct fabric_finding *kept,
                       const struct fabric_finding *other)
{
    struct fabric_finding joined = *kept;
    joined.part_count = 0;
    for (uint32_t i = 0; i < kept->part_count && are_alike(kept, other) &&
                         kept->scope == SCOPE_UPLINK && other->scope == SCOPE_UPLINK;
         i++)
        for (uint32_t j = 0; j < other->part_count; j++) {
            struct fabric_part part;
            if (join_parts(folding, &kept->parts[i], &other->parts[j], &part))
                fabric_finding_add_part(&joined, &part);
        }
    if (joined.part_count > 1 && joined.parts[0].to == joined.parts[1].to &&
        !is_silent(joined.parts))
        fabric_finding_add_part(
            &joined, &(struct fabric_part){PART_SWITCH, WAYS_BOTH, .from = joined.parts[0].to});
    if (joined.part_count > 0)
        *kept = joined;
    return joined.part_count > 0;
}

static bool fold_silent_switch(const struct folding *folding, struct fabric_finding *kept,
                               const struct fabric_finding *other)
{
    const struct fabric_part *a = kept->parts;
    const struct fabric_part *b = other->parts;
    if (!is_silent(a) || !is_silent(b) || a->entry != b->entry ||
        fabric_map_network(folding->map, a->from) != fabric_map_network(folding->map, b->from))
        return false;
    if (kept->scope != SCOPE_SWITCH)
        kept->part_count = 1;
    kept->scope = SCOPE_SWITCH;
    fabric_finding_add_part(kept, b);
    return true;
}

/* The address among its parts that answers traces and forwards none, or NULL. */
static const struct fabric_part *dead_end_of(const struct fabric_map *map,
                                             const struct fabric_finding *finding)
{
    for (const struct fabric_part *part = finding->parts;
         reason_is_blocked(finding->reason) && part < finding->parts + finding->part_count; part++)
        if (part->kind == PART_SWITCH && map->switches[part->from].source == TOPOLOGY_TRACE &&
            !map->switches[part->from].forwards)
            return part;
    return NULL;
}

/* No route shows that the addresses of such a switch belong together. */
static bool fold_dead_switch(const struct folding *folding, struct fabric_finding *kept,
                             const struct fabric_finding *other)
{
    const struct fabric_map *map = folding->map;
    const struct fabric_part *a = dead_end_of(map, kept);
    const struct fabric_part *b = dead_end_of(map, other);
    if (!a || !b || map->switches[a->from].tier != map->switches[b->from].tier ||
        fabric_map_network(map, a->from) != fabric_map_network(map, b->from))
        return false;
    if (kept->scope != SCOPE_SWITCH) {
        kept->parts[0] = *a;
        kept->part_count = 1;
    }
    fabric_finding_add_part(kept, b);
    return true;
}

typedef bool fold_fn(const struct folding *folding, struct fabric_finding *kept,
                     const struct fabric_finding *other);

static void fold_all(const struct folding *folding, fold_fn *fold, struct fabric_finding *findings,
                     size_t count, uint32_t *into)
{
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t first = 0; first < i && into[i] == i; first++) {
            struct fabric_finding *kept = &findings[first];
            if (into[first] != first || kept->scope == SCOPE_PORT ||
                findings[i].scope == SCOPE_PORT || !fold(folding, kept, &findings[i]))
                continue;
            into[i] = first;
            kept->flows += findings[i].flows;
            kept->failed += findings[i].failed;
            kept->failures += findings[i].failures;
            fabric_finding_describe(folding->map, kept);
        }
}

bool fabric_fold(const struct fabric_map *map, struct fabric_finding *findings, size_t count,
                 uint32_t *into)
{
    static fold_fn *const folds[] = {fold_cable, fold_dead_switch, fold_silent_switch,
                                     fold_same_part};
    struct folding folding = {.map = map};
    bool needs_links = false;
    for (uint32_t i = 0; i < count; i++) {
        into[i] = i;
        needs_links |= findings[i].uplink_count > 0 && (count > 1 || is_silent(findings[i].parts));
    }
    bool listed = !needs_links || list_links(&folding);
    for (size_t i = 0; listed && i < count; i++)
        if (is_silent(findings[i].parts) && findings[i].scope == SCOPE_UPLINK) {
            name_silent_end(&folding, findings[i].parts);
            fabric_finding_describe(map, &findings[i]);
        }
    for (size_t i = 0; listed && i < ARRAY_LENGTH(folds); i++)
        fold_all(&folding, folds[i], findings, count, into);
    for (uint32_t i = 0; i < count; i++)
        into[i] = into[into[i]];
    part_set_free(&folding.seen);
    return listed;
}
