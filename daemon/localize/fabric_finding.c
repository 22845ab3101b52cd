#include "localize/fabric_finding.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* A switch stays beside its links, since a flow through another of them could still clear it. */
static bool makes_needless(const struct fabric_part *inner, const struct fabric_part *outer)
{
    if (outer->kind == PART_FABRIC)
        return inner->kind != PART_PORT;
    return (outer->kind != PART_SWITCH || inner->kind == PART_SWITCH) &&
           fabric_part_contains(outer, inner);
}

/* Joins the two directions of one part, where the flows cannot tell which is at fault. */
static bool join_ways(struct fabric_part *kept, const struct fabric_part *part)
{
    bool links = fabric_part_is_link(kept) && fabric_part_is_link(part);
    if ((kept->kind != part->kind && !links) || kept->from != part->from || kept->to != part->to ||
        kept->ways + part->ways != WAYS_BOTH)
        return false;
    if (links && (kept->kind != part->kind || kept->entry != part->entry))
        *kept = (struct fabric_part){PART_LINK, WAYS_BOTH, kept->from, .to = kept->to};
    kept->ways = WAYS_BOTH;
    return true;
}

void fabric_finding_add_part(struct fabric_finding *finding, const struct fabric_part *part)
{
    for (uint32_t i = 0; i < finding->part_count; i++)
        if (makes_needless(&finding->parts[i], part))
            return;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < finding->part_count; i++)
        if (!makes_needless(part, &finding->parts[i]))
            finding->parts[kept++] = finding->parts[i];
    if (kept < FINDING_MAX_PARTS)
        finding->parts[kept++] = *part;
    finding->part_count = kept;
}

/* Ports, then links from the lowest up and in the order in which a flow meets them. */
static int compare_parts(const void *left, const void *right, void *arg)
{
    const struct fabric_map *map = arg;
    const struct fabric_part *parts[] = {left, right};
    int64_t ranks[2];
    for (int i = 0; i < 2; i++) {
        const struct fabric_part *part = parts[i];
        int64_t kind = part->kind == PART_CABLE ? PART_LINK : part->kind;
        int64_t tier = part->kind == PART_PORT ? 0 : map->switches[part->from].tier;
        ranks[i] =
            kind << 56 | tier << 40 | (int64_t)(part->ways == WAYS_RECEIVE) << 32 | part->from;
    }
    return (ranks[0] > ranks[1]) - (ranks[0] < ranks[1]);
}

void fabric_finding_add_switch(struct fabric_finding *finding, uint32_t index)
{
    for (uint32_t i = 0; i < finding->switch_count; i++)
        if (finding->switches[i] == index)
            return;
    if (index != FABRIC_NONE && finding->switch_count < FINDING_MAX_SWITCHES)
        finding->switches[finding->switch_count++] = index;
}

/* A cable of a trace is known by the address at which it ends. */
static void name_ports(const struct fabric_map *map, const struct fabric_part *part,
                       struct fabric_uplink *uplink)
{
    const struct fabric_switch *first = &map->switches[uplink->switches[0]];
    if (first->source != TOPOLOGY_IBNETDISCOVER) {
        text_copy(uplink->ports[1], sizeof uplink->ports[1], map->switches[part->entry].name);
        return;
    }
    const struct topology_cable *cable = &map->topology->cables[part->entry];
    bool turned = cable->switches[0] != first->in_topology;
    for (int end = 0; end < 2; end++)
        text_copy(uplink->ports[end], sizeof uplink->ports[end], cable->ports[end != turned]);
}

static void add_uplink(const struct fabric_map *map, struct fabric_finding *finding,
                       const struct fabric_part *part)
{
    bool down = part->ways == WAYS_RECEIVE;
    if (finding->uplink_count == FINDING_MAX_UPLINKS)
        return;
    struct fabric_uplink *uplink = &finding->uplinks[finding->uplink_count++];
    *uplink = (struct fabric_uplink){
        .switches = {down ? part->to : part->from, down ? part->from : part->to}};
    if (part->kind == PART_CABLE)
        name_ports(map, part, uplink);
}

void fabric_finding_describe(const struct fabric_map *map, struct fabric_finding *finding)
{
    static const enum scope scopes[] = {
        [PART_PORT] = SCOPE_PORT,      [PART_CABLE] = SCOPE_UPLINK,  [PART_LINK] = SCOPE_UPLINK,
        [PART_UPLINKS] = SCOPE_UPLINK, [PART_SWITCH] = SCOPE_SWITCH, [PART_FABRIC] = SCOPE_GROUP,
    };
    const struct fabric_part *first = finding->parts;
    for (uint32_t i = 0; i < finding->part_count; i++)
        for (uint32_t later = i + 1; later < finding->part_count; later++)
            if (join_ways(&finding->parts[i], &finding->parts[later]))
                finding->parts[later] = finding->parts[--finding->part_count];
    qsort_r(finding->parts, finding->part_count, sizeof *first, compare_parts, (void *)map);
    bool silent_switch = finding->scope == SCOPE_SWITCH && first->to == FABRIC_NONE;
    finding->scope = silent_switch ? SCOPE_SWITCH : scopes[first->kind];
    finding->port = first->kind == PART_PORT ? first->from : FABRIC_NONE;
    finding->ways = silent_switch ? WAYS_BOTH : first->ways;
    finding->ambiguous = finding->part_count > 1 && !silent_switch;
    finding->switch_count = finding->uplink_count = 0;
    for (const struct fabric_part *part = first; part < first + finding->part_count; part++) {
        if (part->kind == PART_PORT || part->kind == PART_FABRIC || first->kind == PART_PORT)
            continue;
        if (!silent_switch)
            fabric_finding_add_switch(finding, part->from);
        if (!fabric_part_is_link(part))
            continue;
        fabric_finding_add_switch(finding, part->to);
        add_uplink(map, finding, part);
    }
}

/* Any flow between a network's leaves may pass a switch above them, unless a tree says otherwise.
 */
static bool may_pass(const struct fabric_map *map, const struct fabric_finding *finding,
                     const struct fabric_part *part, uint32_t leaf)
{
    if (fabric_map_is_under(map, leaf, part->from))
        return true;
    bool silent_switch = finding->scope == SCOPE_SWITCH && part->to == FABRIC_NONE;
    return (map->switches[part->from].tier > 0 || part->kind == PART_FABRIC || silent_switch) &&
           fabric_map_network(map, part->from) == fabric_map_network(map, leaf);
}

bool fabric_finding_is_near(const struct fabric_map *map, const struct fabric_finding *finding,
                            uint32_t port)
{
    uint32_t leaf = map->ports[port].leaf;
    for (const struct fabric_part *part = finding->parts;
         part < finding->parts + finding->part_count; part++)
        if (finding->scope == SCOPE_PORT
                ? part->kind == PART_PORT && part->from == port
                : leaf != FABRIC_NONE && may_pass(map, finding, part, leaf))
            return true;
    return false;
}

bool fabric_finding_may_affect(const struct fabric_map *map, const struct fabric_finding *finding,
                               const uint32_t ends[2])
{
    if (finding->scope == SCOPE_PORT || fabric_map_crosses(map, ends))
        return fabric_finding_is_near(map, finding, ends[0]) ||
               fabric_finding_is_near(map, finding, ends[1]);
    for (const struct fabric_part *part = finding->parts;
         finding->scope == SCOPE_SWITCH && part < finding->parts + finding->part_count; part++)
        if (part->kind == PART_SWITCH &&
            (part->from == map->ports[ends[0]].leaf || part->from == map->ports[ends[1]].leaf))
            return true;
    return false;
}

static const char *name_of(const struct fabric_map *map, uint32_t index)
{
    return index == FABRIC_NONE ? "" : map->switches[index].name;
}

struct finding_names fabric_finding_names(const struct fabric_map *map,
                                          const struct fabric_finding *finding)
{
    struct finding_names names = {.switch_count = finding->switch_count,
                                  .uplink_count = finding->uplink_count};
    for (uint32_t i = 0; i < finding->switch_count; i++)
        text_copy(names.switches[i], TOPOLOGY_NAME_BYTES, name_of(map, finding->switches[i]));
    for (uint32_t i = 0; i < finding->uplink_count; i++)
        for (int end = 0; end < 2; end++) {
            text_copy(names.uplinks[i].switches[end], TOPOLOGY_NAME_BYTES,
                      name_of(map, finding->uplinks[i].switches[end]));
            text_copy(names.uplinks[i].ports[end], INET6_ADDRSTRLEN,
                      finding->uplinks[i].ports[end]);
        }
    return names;
}

static void tell_uplink(const struct named_uplink *uplink, bool both, char *sentence, size_t size)
{
    static const char *const joints[2][2] = {{"from", "to"}, {"between", "and"}};
    for (int end = 0; end < 2; end++) {
        text_append(sentence, size, " %s %s", joints[both][end],
                    uplink->switches[end][0] ? uplink->switches[end]
                                             : "a router that answers no trace");
        if (uplink->ports[end][0] && strcmp(uplink->ports[end], uplink->switches[end]) != 0)
            text_append(sentence, size, " (port %s)", uplink->ports[end]);
    }
}

static void tell_silent_switch(const struct finding_names *names, char *sentence, size_t size)
{
    text_append(sentence, size, "A switch that answers no trace, next to");
    for (uint32_t i = 0; i < names->uplink_count; i++)
        text_append(sentence, size, " %s,", names->uplinks[i].switches[0]);
}

void fabric_finding_tell(const struct fabric_map *map, const struct fabric_finding *finding,
                         char *sentence, size_t size)
{
    static const char *const ways[] = {"", "out of", "into", "of"};
    struct finding_names names = fabric_finding_names(map, finding);
    if (finding->scope == SCOPE_GROUP) {
        text_append(sentence, size, "The fabric between the leaves");
        return;
    }
    if (names.switch_count == 0) {
        tell_silent_switch(&names, sentence, size);
        return;
    }
    uint32_t told = 0;
    for (uint32_t i = 0; i < finding->part_count && told < 4; i++) {
        const struct fabric_part *part = &finding->parts[i];
        if (part->kind == PART_SWITCH && finding->scope != SCOPE_SWITCH)
            continue;
        text_append(sentence, size, "%s", told++ ? ", or " : "");
        if (fabric_part_is_link(part)) {
            text_append(sentence, size, "%s uplink", told > 1 ? "the" : "The");
            tell_uplink(&names.uplinks[i], part->ways == WAYS_BOTH, sentence, size);
        } else if (part->kind == PART_UPLINKS) {
            text_append(sentence, size, "%s uplink %s %s", told > 1 ? "an" : "An", ways[part->ways],
                        name_of(map, part->from));
        } else {
            text_append(sentence, size, "%s switch %s", told > 1 ? "the" : "The",
                        name_of(map, part->from));
        }
    }
    text_append(sentence, size, "%s", told > 1 ? "," : "");
}
