#include "monitor/mesh_view.h"

#include <string.h>

#include "base/wire_values.h"
#include "host/member.h"
#include "sweep/suspect_fabric.h"

// clang-format off
static const struct codec_member end_members[] = {
    CODEC_VALUE(struct mesh_end, host), CODEC_VALUE(struct mesh_end, device),
    CODEC_ENUM(struct mesh_end, port, 256), CODEC_VALUE(struct mesh_end, rail), {0},
};

static const struct codec_member uplink_members[] = {
    CODEC_VALUES(struct named_uplink, switches), CODEC_VALUES(struct named_uplink, ports), {0},
};

static const struct codec_member names_members[] = {
    CODEC_VALUES(struct finding_names, switches),
    CODEC_ENUM(struct finding_names, switch_count, FINDING_MAX_SWITCHES + 1),
    CODEC_ARRAY(struct finding_names, uplinks, CODEC_OF(uplink_members)),
    CODEC_ENUM(struct finding_names, uplink_count, FINDING_MAX_UPLINKS + 1), {0},
};

/* The history holds these. */
static const struct codec_member marks_members[] = {
    CODEC_ARRAY(struct fault_marks, is, .form = CODEC_FORM_BITS),
    CODEC_ARRAY(struct fault_marks, within, .form = CODEC_FORM_BITS),
    CODEC_BITS(struct fault_marks, takes_in),
    CODEC_VALUE(struct fault_marks, ambiguous), CODEC_VALUE(struct fault_marks, rank), {0},
};

const struct codec_member mesh_sighting_members[] = {
    CODEC_VALUE(struct mesh_sighting, id), CODEC_VALUE(struct mesh_sighting, since_ms),
    CODEC_VALUE(struct mesh_sighting, until_ms),
    CODEC_ONE(struct mesh_sighting, marks, CODEC_OF(marks_members)), {0},
};

static const struct codec_member cable_members[] = {
    CODEC_VALUE(struct cable_place, leaf), CODEC_VALUE(struct cable_place, port), {0},
};

static const struct codec_member socket_members[] = {
    CODEC_ONE(struct mesh_socket, place, CODEC_OF(cable_members)), CODEC_VALUE(struct mesh_socket, rail), {0},
};

const struct codec_member mesh_place_members[] = {
    CODEC_ENUM(struct place, source, TOPOLOGY_SOURCE_COUNT), CODEC_VALUE(struct place, id),
    CODEC_VALUE(struct place, name), CODEC_VALUE(struct place, port),
    CODEC_VALUE(struct place, in_topology), CODEC_ENUM(struct place, lid, UINT16_MAX + 1),
    CODEC_ARRAY(struct place, ids, .form = CODEC_FORM_BITS),
    CODEC_VALUE(struct place, planned_name), CODEC_VALUE(struct place, planned_port), {0},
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
    CODEC_VALUES(struct mesh_suspect, witnesses),
    CODEC_ONE(struct mesh_suspect, names, CODEC_OF(names_members)),
    CODEC_ONE(struct mesh_suspect, marks, CODEC_OF(marks_members)),
    CODEC_ARRAY(struct mesh_suspect, sockets, CODEC_OF(socket_members)), {0},
};

static const struct codec_member port_members[] = {
    CODEC_VALUE(struct mesh_port_view, device), CODEC_ENUM(struct mesh_port_view, port, 256),
    CODEC_VALUE(struct mesh_port_view, rail), CODEC_ENUM(struct mesh_port_view, status, MESH_STATUS_COUNT),
    CODEC_VALUE(struct mesh_port_view, detail), CODEC_VALUE(struct mesh_port_view, peers),
    CODEC_ARRAY(struct mesh_port_view, loss_ratios, .form = CODEC_FORM_FIGURE),
    CODEC_FIGURE(struct mesh_port_view, p50_ns),
    CODEC_LIST(struct mesh_port_view, place, place_count, CODEC_OF(mesh_place_members)),
    CODEC_VALUE(struct mesh_port_view, placed_ms), CODEC_VALUE(struct mesh_port_view, order),
    CODEC_VALUE(struct mesh_port_view, by_subnet), CODEC_VALUE(struct mesh_port_view, pci),
    CODEC_LIST(struct mesh_port_view, routes, route_count, .form = CODEC_FORM_BYTES), {0},
};

const struct codec_member mesh_view_members[] = {
    CODEC_ONE(struct mesh_view, status, .form = CODEC_FORM_UINT32, .limit = MESH_STATUS_COUNT, .required = true),
    CODEC_VALUE(struct mesh_view, detail),
    CODEC_LIST(struct mesh_view, ports, port_count, CODEC_OF(port_members)),
    CODEC_LIST(struct mesh_view, suspects, suspect_count, CODEC_OF(suspect_members)),
    CODEC_LIST(struct mesh_view, ended, ended_count, CODEC_OF(mesh_sighting_members)), {0},
};
// clang-format on

void mesh_suspect_add_switch(struct mesh_suspect *suspect, const char *name)
{
    struct finding_names *names = &suspect->names;
    for (uint32_t i = 0; i < names->switch_count; i++)
        if (strcmp(names->switches[i], name) == 0)
            return;
    if (name[0] && names->switch_count < FINDING_MAX_SWITCHES)
        text_copy(names->switches[names->switch_count++], sizeof *names->switches, name);
}

void mesh_suspect_say_port(struct mesh_suspect *suspect, const struct mesh_end *end)
{
    text_append(suspect->detail, sizeof suspect->detail, "%s %s port %d", end->host, end->device,
                end->port);
}

json_t *mesh_end_to_json(const struct mesh_end *end)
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

static json_t *socket_to_json(const struct mesh_socket *socket)
{
    return suspect_fabric_place(&socket->place, socket->rail[0] ? socket->rail : NULL);
}

static json_t *cabling_to_json(const struct mesh_suspect *suspect)
{
    const struct mesh_end *other = &suspect->ends[1];
    return json_pack("{so so so}", "found", socket_to_json(&suspect->sockets[0]), "expected",
                     socket_to_json(&suspect->sockets[1]), "swapped_with",
                     other->host[0] ? json_pack("{ss ss si}", "host", other->host, "device",
                                                other->device, "port", other->port)
                                    : json_null());
}

json_t *mesh_suspect_to_json(const struct mesh_suspect *suspect)
{
    json_t *ends = json_pack("[o]", mesh_end_to_json(suspect->ends));
    if (suspect->ends[1].host[0])
        json_array_append_new(ends, mesh_end_to_json(&suspect->ends[1]));
    json_t *group =
        suspect->scope == SCOPE_GROUP
            ? json_pack("{s[s] s[s]}", "from", suspect->ends[0].host, "to", suspect->ends[1].host)
            : NULL;
    json_t *counter = suspect->counter_rise ? json_pack("{ss sI}", "name", suspect->counter,
                                                        "delta", (json_int_t)suspect->counter_rise)
                                            : json_null();
    // clang-format off
    return json_pack("{ss ss so so so* so* so* ss? ss? ss so s{ss sI sI si sn sn so sI sn s[] so sb} so}",
        "id", suspect->id,
        "scope", suspect_scope_name(suspect->scope),
        "endpoints", ends,
        "switches", suspect_fabric_switches(&suspect->names),
        "uplinks", suspect->scope == SCOPE_UPLINK || suspect->names.uplink_count ? suspect_fabric_uplinks(&suspect->names) : NULL,
        "group", group,
        "cabling", suspect->scope == SCOPE_CABLING ? cabling_to_json(suspect) : NULL,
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
