#include "monitor/mesh_message.h"

#include <string.h>

// clang-format off
static const struct codec_member count_members[] = {
    CODEC_VALUE(struct loss_count, probes), CODEC_VALUE(struct loss_count, lost),
    CODEC_VALUE(struct loss_count, scattered), {0},
};

static const struct codec_member way_members[] = {
    CODEC_ARRAY(struct summary_way, spans, CODEC_OF(count_members)),
    CODEC_VALUES(struct summary_way, passing), CODEC_VALUE(struct summary_way, is_faulty),
    CODEC_VALUES(struct summary_way, spared), CODEC_VALUE(struct summary_way, fabric_is_lossy),
    CODEC_VALUE(struct summary_way, leaf_is_lossy), CODEC_VALUE(struct summary_way, leaf_is_dead), {0},
};

static const struct codec_member port_summary_members[] = {
    CODEC_ARRAY(struct port_summary, ways, CODEC_OF(way_members)),
    CODEC_VALUE(struct port_summary, links), CODEC_VALUE(struct port_summary, damage), {0},
};

static const struct codec_member account_members[] = {
    CODEC_VALUES(struct link_account, heard_ago_ns), CODEC_VALUE(struct link_account, listened_ns),
    CODEC_VALUES(struct link_account, sent_ns), {0},
};

static const struct codec_member flows_members[] = {
    CODEC_BITS(struct link_flows, to),
    CODEC_LIST(struct link_flows, place, place_count, CODEC_OF(mesh_place_members)),
    CODEC_VALUES(struct link_flows, spared), CODEC_ENUM(struct link_flows, blocked, REASON_COUNT),
    CODEC_LIST(struct link_flows, records, record_count, .form = CODEC_FORM_BYTES),
    CODEC_LIST(struct link_flows, routes, route_count, .form = CODEC_FORM_BYTES), {0},
};

static const struct codec_member note_members[] = {
    CODEC_VALUE(struct port_note, device), CODEC_ENUM(struct port_note, port, 256),
    CODEC_VALUE(struct port_note, pci),
    CODEC_VALUE(struct port_note, rail), CODEC_VALUE(struct port_note, rail_index),
    CODEC_VALUE(struct port_note, by_index), CODEC_VALUE(struct port_note, in_use),
    CODEC_ENUM(struct port_note, fabric, FABRIC_EFA + 1),
    CODEC_ONE(struct port_note, address, CODEC_PING_ADDRESS), CODEC_VALUE(struct port_note, has_room),
    CODEC_BITS(struct port_note, partner), CODEC_VALUE(struct port_note, wants),
    CODEC_ONE(struct port_note, account, CODEC_OF(account_members)),
    CODEC_ONE(struct port_note, summary, CODEC_OF(port_summary_members)),
    CODEC_LIST(struct port_note, place, place_count, CODEC_OF(mesh_place_members)),
    CODEC_VALUE(struct port_note, is_troubled),
    CODEC_LIST(struct port_note, flows, flow_count, CODEC_OF(flows_members)), {0},
};

const struct codec_member mesh_message_members[] = {
    CODEC_VALUE(struct mesh_message, from), CODEC_VALUE(struct mesh_message, to),
    CODEC_VALUE(struct mesh_message, instance), CODEC_VALUE(struct mesh_message, made_ns),
    CODEC_LIST(struct mesh_message, ports, port_count, CODEC_OF(note_members)), {0},
};
// clang-format on

static bool has_few_flows(const struct mesh_message *message)
{
    for (size_t port = 0; port < message->port_count; port++) {
        const struct port_note *note = &message->ports[port];
        for (size_t i = 0; i < note->flow_count; i++)
            if (i >= MESH_MAX_LINKS || note->flows[i].record_count > PROBE_MOST_FLOWS ||
                note->flows[i].route_count > note->flows[i].record_count)
                return false;
    }
    return true;
}

bool mesh_message_read(const json_t *json, struct mesh_message *message)
{
    return codec_read(mesh_message_members, json, message) && message->instance[0] &&
           message->port_count <= MESH_MAX_PORTS && has_few_flows(message);
}

/* 0 for ports that are no pair. */
static int likeness(const struct port_note *a, const struct port_note *b)
{
    bool same_index = a->rail_index == b->rail_index;
    if (a->fabric != b->fabric)
        return 0;
    if (a->by_index || b->by_index)
        return same_index;
    return strcmp(a->rail, b->rail) == 0 ? 2 + same_index : 0;
}

static const struct port_note *find_likest(const struct port_note *port,
                                           const struct mesh_message *among)
{
    const struct port_note *best = NULL;
    int most = 0;
    for (size_t i = 0; i < among->port_count; i++) {
        int score = likeness(port, &among->ports[i]);
        best = score > most ? &among->ports[i] : best;
        most = score > most ? score : most;
    }
    return best;
}

const struct port_note *mesh_find_counterpart(const struct mesh_message *ours,
                                              const struct port_note *own,
                                              const struct mesh_message *theirs)
{
    const struct port_note *far = find_likest(own, theirs);
    return far && find_likest(far, ours) == own ? far : NULL;
}

bool mesh_pair_is_guessed(const struct mesh_message *ours, const struct port_note *own,
                          const struct mesh_message *theirs, const struct port_note *far)
{
    bool alike = ours->port_count == theirs->port_count && strcmp(own->pci, far->pci) == 0;
    for (size_t i = 0; alike && i < ours->port_count; i++)
        alike = mesh_find_counterpart(ours, &ours->ports[i], theirs);
    return !alike && (own->by_index || far->by_index);
}
