/* What the node check and the mesh read: the record of the ports, and what peers say of theirs. */
#include <stdlib.h>

#include "localize/mesh_blame.h"
#include "monitor/mesh_merge.h"
#include "monitor/mesh_message.h"
#include "monitor/port_poll.h"
#include "targets.h"

bool fuzz_port_record(char *text, size_t size)
{
    static struct port_record record;
    static struct port_record again;
    json_t *json = json_loadb(text, size, 0, NULL);
    bool taken = port_record_from_json(json, &record);
    json_decref(json);
    if (!taken)
        return false;
    json_t *written = port_record_to_json(&record);
    FUZZ_CHECK(port_record_from_json(written, &again));
    fuzz_check_same(written, port_record_to_json(&again));
    port_record_merge(&again, &record);
    FUZZ_CHECK(again.count == record.count && port_record_count_lost(&again) == 0);
    return true;
}

bool fuzz_port_poll(char *text, size_t size)
{
    struct polled_host host;
    json_t *json = json_loadb(text, size, 0, NULL);
    port_poll_read_reply(json, &host);
    json_decref(json);
    FUZZ_CHECK(host.answered || host.port_count == 0);
    for (size_t i = 0; i < host.port_count; i++)
        FUZZ_CHECK(host.ports[i].rail[0] && host.ports[i].rail_index >= 0);
    free(host.ports);
    return host.answered;
}

/* As a port of the same leaf would, to which the first of the flows go. */
static void judge_told_flows(const struct port_note *note)
{
    struct mesh_link link = {.live = true,
                             .told = note->flows,
                             .told_count = note->flow_count,
                             .told_ns = NS_PER_S,
                             .sent = {.to = 1, .place = note->place}};
    struct mesh_evidence port = {.links = &link, .key = note->flows->to, .place = {.id = "a"}};
    struct mesh_finding findings[MESH_MAX_FINDINGS];
    for (enum loss_kind kind = 0; kind < 2; kind++) {
        mesh_port_spread(&port, WAY_RECEIVE, kind, false, NS_PER_S);
        for (size_t count = mesh_blame(&port, NULL, kind, findings, NS_PER_S); count > 0; count--)
            FUZZ_CHECK(findings[count - 1].failed <= findings[count - 1].flows);
    }
}

bool fuzz_mesh_message(char *text, size_t size)
{
    struct mesh_message message = {0};
    json_t *json = json_loadb(text, size, 0, NULL);
    bool taken = mesh_message_read(json, &message);
    json_decref(json);
    for (size_t i = 0; taken && i < message.port_count; i++) {
        const struct port_note *own = &message.ports[i];
        const struct port_note *far = mesh_find_counterpart(&message, own, &message);
        FUZZ_CHECK(!far || mesh_find_counterpart(&message, far, &message) == own);
        if (own->flow_count)
            judge_told_flows(own);
        struct mesh_link link = {0};
        mesh_link_compare(&link, &(struct link_account){0}, &own->account, NS_PER_S, 2 * NS_PER_S);
        FUZZ_CHECK(!link.blocked_ns[WAY_SEND][PROBE_SMALL] &&
                   link.heard_ns[WAY_SEND][0] <= NS_PER_S);
    }
    codec_clear(mesh_message_members, &message);
    return taken;
}

bool fuzz_mesh_view(char *text, size_t size)
{
    struct mesh_view view = {0};
    json_t *json = json_loadb(text, size, 0, NULL);
    bool taken = codec_read(mesh_view_members, json, &view);
    json_decref(json);
    struct fleet_map *map = taken ? fleet_map_new(NULL, (const char *[]){"n1"}, &view, 1) : NULL;
    json_t *suspects = taken ? mesh_suspects_to_json(&view, 1, map) : NULL;
    FUZZ_CHECK(!taken || (suspects && json_array_size(suspects) <= view.suspect_count &&
                          !json_array_size(suspects) == !view.suspect_count));
    size_t count;
    if (map) {
        json_decref(fleet_map_document(map));
        free(fleet_map_find_miscabled(map, &count));
    }
    fleet_map_free(map);
    json_decref(suspects);
    codec_clear(mesh_view_members, &view);
    return taken;
}
