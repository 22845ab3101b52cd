#include "sweep/suspect_fabric.h"

#include "base/text.h"

static const char *or_null(const char *text)
{
    return text[0] ? text : NULL;
}

json_t *suspect_fabric_switches(const struct finding_names *names)
{
    json_t *switches = json_array();
    for (uint32_t i = 0; i < names->switch_count; i++)
        json_array_append_new(switches, json_string(names->switches[i]));
    return switches;
}

json_t *suspect_fabric_uplinks(const struct finding_names *names)
{
    json_t *uplinks = json_array();
    for (const struct named_uplink *uplink = names->uplinks;
         uplink < names->uplinks + names->uplink_count; uplink++)
        json_array_append_new(
            uplinks, json_pack("{ss? ss? ss? ss?}", "from", or_null(uplink->switches[0]),
                               "from_port", or_null(uplink->ports[0]), "to",
                               or_null(uplink->switches[1]), "to_port", or_null(uplink->ports[1])));
    return uplinks;
}

json_t *suspect_fabric_place(const struct cable_place *place, const char *rail)
{
    return json_pack("{ss? ss? ss?}", "switch", or_null(place->leaf), "port", or_null(place->port),
                     "rail", rail);
}

void suspect_fabric_tell_place(const struct cable_place *place, const char *rail, char *sentence,
                               size_t size)
{
    text_append(sentence, size, "%s", place->leaf);
    if (place->leaf[0] && place->port[0])
        text_append(sentence, size, " port %s", place->port);
    if (rail)
        text_append(sentence, size, place->leaf[0] ? " (rail %s)" : "rail %s", rail);
    else if (!place->leaf[0])
        text_append(sentence, size, "another leaf");
}
