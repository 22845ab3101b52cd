/* A suspect's life, from the judge's first verdict to its last, in the log and in the history. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/wire_values.h"
#include "monitor/mesh_internal.h"
#include "monitor/mesh_merge.h"
#include "store/suspects.h"

/* If the daemon is killed, the history knows to within this for how long the fault lasted. */
#define STORING_PERIOD_NS (60 * NS_PER_S)

#define ENDED_KEPT_MS 60000
#define MOST_ENDED 16

static struct mesh_sighting sighting_of(const struct mesh_suspect *suspect)
{
    struct mesh_sighting sighting = {
        .since_ms = suspect->since_ms, .until_ms = clock_wall_ms(), .marks = suspect->marks};
    memcpy(sighting.id, suspect->id, sizeof sighting.id);
    return sighting;
}

static void remember_ended(struct mesh *mesh, const struct mesh_suspect *suspect)
{
    if (!mesh->ended)
        mesh->ended = calloc(MOST_ENDED, sizeof *mesh->ended);
    if (mesh->ended && mesh->ended_count < MOST_ENDED)
        mesh->ended[mesh->ended_count++] = sighting_of(suspect);
}

void mesh_forget_ended(struct mesh *mesh)
{
    while (mesh->ended_count && clock_wall_ms() - mesh->ended->until_ms >= ENDED_KEPT_MS)
        memmove(mesh->ended, mesh->ended + 1, --mesh->ended_count * sizeof *mesh->ended);
}

/* `ending` is NULL while it lasts. */
static void store(struct mesh *mesh, struct open_suspect *open, const char *ending)
{
    int64_t now_ms = clock_wall_ms();
    json_t *document = mesh_suspect_to_json(&open->worst);
    struct mesh_sighting sighting = sighting_of(&open->worst);
    if (mesh_suspect_is_fabrics(&open->worst))
        json_object_set_new(document, MESH_SIGHTING_MEMBER,
                            codec_write(mesh_sighting_members, &sighting));
    if (json_object_update_new(document,
                               json_pack("{so so ss?}", "last_seen", wire_time(now_ms), "until",
                                         wire_time(ending ? now_ms : 0), "ended", ending)) == 0)
        store_put_suspect(mesh->services.store, document);
    json_decref(document);
    open->stored_ns = clock_now_ns();
}

void mesh_close_suspect(struct mesh *mesh, struct open_suspect **open, enum suspect_ending ending)
{
    static const char *const names[] = {"cleared", "superseded", "unknown"};
    if (!*open)
        return;
    const struct mesh_suspect *suspect = &(*open)->suspect;
    if (mesh_suspect_is_fabrics(suspect)) {
        log_info("mesh: suspect %s, %s in the fabric, has ended: %s", suspect->id,
                 link_reason_name(suspect->reason), names[ending]);
        remember_ended(mesh, suspect);
    } else {
        log_info("mesh: suspect %s, %s on %s port %d, has ended: %s", suspect->id,
                 link_reason_name(suspect->reason), suspect->ends->device, suspect->ends->port,
                 names[ending]);
    }
    store(mesh, *open, names[ending]);
    free(*open);
    *open = NULL;
}

/* While its reason and scope stay, it is one suspect. */
void mesh_keep_suspect(struct mesh *mesh, struct open_suspect **open, struct mesh_suspect *now)
{
    if (*open && ((*open)->suspect.reason != now->reason || (*open)->suspect.scope != now->scope))
        mesh_close_suspect(mesh, open, ENDED_SUPERSEDED);
    const struct mesh_suspect *before = *open ? &(*open)->suspect : NULL;
    if (before) {
        memcpy(now->id, before->id, sizeof now->id);
        now->since_ms = before->since_ms;
    } else if ((*open = calloc(1, sizeof **open))) {
        text_random_hex(now->id, sizeof now->id);
        log_warning("mesh: suspect %s: %s", now->id, now->detail);
    } else {
        return;
    }
    struct mesh_suspect *worst = &(*open)->worst;
    /* A finding in the fabric is replaced by a better one, and its directions with it. */
    unsigned ways = (mesh_suspect_is_fabrics(now) ? 0 : worst->ways) | now->ways;
    bool critical = worst->critical || now->critical;
    bool grows = ways != worst->ways || critical != worst->critical ||
                 now->names.uplink_count != worst->names.uplink_count;
    (*open)->suspect = *now;
    if (grows || (now->ways == ways && now->critical == critical))
        *worst = *now;
    worst->ways = ways;
    worst->critical = critical;
    if (grows || clock_now_ns() - (*open)->stored_ns >= STORING_PERIOD_NS)
        store(mesh, *open, NULL);
}

static enum suspect_ending ending_of_port(const struct mesh_port *port)
{
    unsigned reason = port->suspect->suspect.reason;
    bool by_probes =
        reason == REASON_LOSS || reason == FAULT_RDMA_PATH_BLOCKED || reason == FAULT_PATH_MTU;
    for (enum way way = 0; by_probes && way < 2; way++)
        for (enum loss_kind kind = 0; kind < 2; kind++)
            if (mesh_port_is_excused(&port->evidence, way, kind))
                return ENDED_SUPERSEDED;
    return by_probes && mesh_port_is_unproved(&port->evidence) ? ENDED_UNKNOWN : ENDED_CLEARED;
}

static enum suspect_ending ending_of_link(const struct mesh_port *port,
                                          const struct mesh_link *link)
{
    for (enum way way = 0; way < 2; way++) {
        if (port->suspect || mesh_link_is_explained(link, way) ||
            mesh_link_is_excused(link, way, LOSS_OF_BURSTS) ||
            mesh_link_is_excused(link, way, LOSS_SCATTERED))
            return ENDED_SUPERSEDED;
        if (link->faults[way].blocked.unproved || link->faults[way].loss.unproved)
            return ENDED_UNKNOWN;
    }
    return ENDED_CLEARED;
}

/* It has cleared only if the pair that showed it is still being measured. */
static enum suspect_ending ending_of_fabric(const struct mesh_port *port,
                                            const struct mesh_suspect *suspect)
{
    if (port->suspect || mesh_fabric_has_named(&port->evidence))
        return ENDED_SUPERSEDED;
    FOR_EACH_LIVE_LINK (link, port)
        for (int end = 0; end < 2; end++)
            if (strcmp(link->far.host, suspect->ends[end].host) == 0 && !link->judged.under_test)
                return ENDED_CLEARED;
    return ENDED_UNKNOWN;
}

static void name_fabric_suspects(struct mesh *mesh, struct mesh_port *port)
{
    struct mesh_suspect suspect;
    for (int i = 0; i < MESH_FABRIC_FAULTS; i++) {
        const struct fabric_fault *fault = port->evidence.fabric ? &port->evidence.fabric[i] : NULL;
        struct open_suspect **open = &port->fabric_suspects[i];
        if (!fault || !fault->named)
            mesh_close_suspect(mesh, open,
                               *open ? ending_of_fabric(port, &(*open)->suspect) : ENDED_UNKNOWN);
        else if (mesh_explain_fabric(port, fault, &suspect))
            mesh_keep_suspect(mesh, open, &suspect);
    }
}

void mesh_name_suspects(struct mesh *mesh, struct mesh_port *port)
{
    struct mesh_suspect suspect;
    if (mesh_explain_port(mesh, port, &suspect))
        mesh_keep_suspect(mesh, &port->suspect, &suspect);
    else if (port->suspect)
        mesh_close_suspect(mesh, &port->suspect, ending_of_port(port));
    FOR_EACH_LIVE_LINK (link, port)
        if (mesh_explain_link(port, link, &suspect))
            mesh_keep_suspect(mesh, &link->suspect, &suspect);
        else
            mesh_close_suspect(mesh, &link->suspect, ending_of_link(port, &link->judged));
    name_fabric_suspects(mesh, port);
}
