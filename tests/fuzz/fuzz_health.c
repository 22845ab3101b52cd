/* What the node check and the mesh read: the record of the ports, and what peers say of theirs. */
#include <stdlib.h>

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
    json_t *suspects = taken ? mesh_suspects_to_json(&view, 1) : NULL;
    FUZZ_CHECK(!taken || (suspects && json_array_size(suspects) <= view.suspect_count &&
                          !json_array_size(suspects) == !view.suspect_count));
    json_decref(suspects);
    codec_clear(mesh_view_members, &view);
    return taken;
}
