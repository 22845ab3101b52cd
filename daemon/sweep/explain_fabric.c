#include "sweep/explain_fabric.h"

#include "sweep/suspect_fabric.h"

#define HOSTS_TO_TELL 4

static bool is_on_side(const struct sweep *sweep, const struct suspect *suspect, uint32_t host,
                       unsigned side)
{
    for (uint32_t rail = 0; rail < sweep->matrix.rail_count; rail++)
        if (suspect->sides[port_matrix_port(&sweep->matrix, host, rail)] & side)
            return true;
    return false;
}

static void tell_side(char *sentence, const struct sweep *sweep, const struct suspect *suspect,
                      unsigned side)
{
    uint32_t count = 0;
    for (uint32_t host = 0; host < sweep->matrix.host_count; host++)
        if (is_on_side(sweep, suspect, host, side) && ++count <= HOSTS_TO_TELL)
            text_append(sentence, SENTENCE_BYTES, "%s%.80s", count > 1 ? ", " : "",
                        sweep->request.hosts.names[host]);
    if (count > HOSTS_TO_TELL)
        text_append(sentence, SENTENCE_BYTES, " and %u more", count - HOSTS_TO_TELL);
}

void explain_fabric_subject(char *sentence, const struct sweep *sweep,
                            const struct suspect *suspect)
{
    bool both = suspect->ways == WAYS_BOTH;
    if (suspect->finding) {
        fabric_finding_tell(sweep->planner->spec.map, suspect->finding, sentence, SENTENCE_BYTES);
        return;
    }
    text_append(sentence, SENTENCE_BYTES, "The way %s (", both ? "between" : "from");
    tell_side(sentence, sweep, suspect, SIDE_FROM);
    text_append(sentence, SENTENCE_BYTES, ") %s (", both ? "and" : "to");
    tell_side(sentence, sweep, suspect, SIDE_TO);
    text_append(sentence, SENTENCE_BYTES, ")");
}

void explain_fabric_evidence(char *sentence, const struct suspect *suspect)
{
    const struct fabric_finding *finding = suspect->finding;
    if (!finding) {
        text_append(sentence, SENTENCE_BYTES,
                    ". %u links across failed, and %u retests. Each group works within itself, so "
                    "look at the switches and links between them.",
                    suspect->links_failed, suspect->retests_failed);
        return;
    }
    text_append(sentence, SENTENCE_BYTES,
                ". Of the %u links that may cross it, %u failed. So did %u retests through it, "
                "with no other test on their leaves.",
                suspect->links, suspect->links_failed, suspect->retests_failed);
    if (finding->parts[0].kind == PART_UPLINKS || finding->parts[0].kind == PART_FABRIC)
        text_append(sentence, SENTENCE_BYTES,
                    " All the ways are bad alike, or the flows' routes cannot be known.");
    else if (finding->ambiguous)
        text_append(sentence, SENTENCE_BYTES,
                    " No route between these hosts narrows it down further.");
}

static const char *rail_of(const struct sweep *sweep, const struct cable_place *place)
{
    return place->rail < sweep->matrix.rail_count ? sweep->matrix.rails[place->rail].name : NULL;
}

void explain_fabric_places(char *sentence, const struct sweep *sweep,
                           const struct miscabled_port *miscabled)
{
    text_append(sentence, SENTENCE_BYTES, " is plugged into ");
    suspect_fabric_tell_place(&miscabled->found, rail_of(sweep, &miscabled->found), sentence,
                              SENTENCE_BYTES);
    text_append(sentence, SENTENCE_BYTES, ", and %s on ",
                miscabled->reason == REASON_AGAINST_PLAN ? "the plan has it" : "belongs");
    suspect_fabric_tell_place(&miscabled->expected, rail_of(sweep, &miscabled->expected), sentence,
                              SENTENCE_BYTES);
    text_append(sentence, SENTENCE_BYTES, ".");
}

static json_t *describe_side(const struct sweep *sweep, const struct suspect *suspect,
                             unsigned side)
{
    json_t *hosts = json_array();
    for (uint32_t host = 0; host < sweep->matrix.host_count; host++)
        if (is_on_side(sweep, suspect, host, side))
            json_array_append_new(hosts, json_string(sweep->request.hosts.names[host]));
    return hosts;
}

static json_t *describe_cabling(const struct sweep *sweep, const struct miscabled_port *miscabled)
{
    json_t *other = NULL;
    if (miscabled->swapped_with != FABRIC_NONE) {
        json_t *endpoint = link_writer_endpoint(sweep->writer, miscabled->swapped_with);
        other = json_pack("{sO sO sO}", "host", json_object_get(endpoint, "host"), "device",
                          json_object_get(endpoint, "device"), "port",
                          json_object_get(endpoint, "port"));
    }
    return json_pack(
        "{so so so?}", "found",
        suspect_fabric_place(&miscabled->found, rail_of(sweep, &miscabled->found)), "expected",
        suspect_fabric_place(&miscabled->expected, rail_of(sweep, &miscabled->expected)),
        "swapped_with", other);
}

/* A group's endpoints are only an example, and a rail's are too many. */
static struct finding_names leaves_of(const struct fabric_map *map, const struct suspect *suspect)
{
    struct fabric_finding leaves = {0};
    if (suspect->scope == SCOPE_GROUP || suspect->scope == SCOPE_RAIL)
        return (struct finding_names){0};
    for (uint32_t i = 0; map && i < suspect->port_count; i++)
        fabric_finding_add_switch(&leaves, map->ports[suspect->ports[i]].leaf);
    return fabric_finding_names(map, &leaves);
}

void explain_fabric_members(json_t *json, const struct sweep *sweep, const struct suspect *suspect)
{
    const struct fabric_map *map = sweep->planner->spec.map;
    struct finding_names names =
        suspect->finding ? fabric_finding_names(map, suspect->finding) : leaves_of(map, suspect);
    json_object_set_new(json, "switches", suspect_fabric_switches(&names));
    if (suspect->scope == SCOPE_UPLINK || names.uplink_count > 0)
        json_object_set_new(json, "uplinks", suspect_fabric_uplinks(&names));
    if (suspect->sides)
        json_object_set_new(json, "group",
                            json_pack("{so so}", "from", describe_side(sweep, suspect, SIDE_FROM),
                                      "to", describe_side(sweep, suspect, SIDE_TO)));
    if (suspect->cabling)
        json_object_set_new(json, "cabling", describe_cabling(sweep, suspect->cabling));
}
